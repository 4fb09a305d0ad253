"""Just-in-time compilation with numba, cached on disk."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from numba import njit

from hnn_lightning.files import hash_files


def compile_kernel[F: Callable[..., Any]](
    helpers: Iterable[Path] = (), **options: Any
) -> Callable[[F], F]:
    """Return a `numba.njit` decorator that caches beside the source, or in the user's cache.

    Args:
        helpers: Other source files that the kernel calls into. numba invalidates its cache only
            when the kernel's file changes, so their hash becomes part of the cache key.
        options: Passed to `numba.njit`.
    """
    suffix = "_" + hash_files(helpers)[:8]

    def decorate_kernel(function: F) -> F:
        function.__qualname__ += suffix
        try:
            return njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # neither cache directory is writable
            return njit(nogil=True, **options)(function)

    return decorate_kernel
