"""Lazy imports, so that commands start quickly and optional dependencies may be absent."""

import importlib
import importlib.util
import time
from collections.abc import Callable
from typing import Any

from hnn_lightning.errors import UserError

IMPORTED_AT = time.time()  # Unix time of the package's import, which precedes its submodules'


def make_lazy_getattr(package: str, **submodules: str) -> Callable[[str], Any]:
    """Return a `__getattr__` for `package`. `submodules` maps each exported name to its module."""

    def import_attribute(name: str) -> Any:
        if name not in submodules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{submodules[name]}"), name)

    return import_attribute


def check_installed(library: str, extra: str) -> None:
    """Raise a UserError that names the extra to install, if `library` is not installed."""
    if importlib.util.find_spec(library) is None:
        raise UserError(
            f"this feature needs {library}: in the hnn-lightning source directory, "
            f'run pip install ".[{extra}]"'
        )


def import_extra(library: str, extra: str) -> Any:
    """Import and return a library that one of this package's extras installs."""
    check_installed(library, extra)
    return importlib.import_module(library)
