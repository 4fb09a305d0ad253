"""Find the source files that a job runs, hash them, and copy them to a snapshot."""

import ast
import contextlib
import functools
import hashlib
import sys
import sysconfig
import tempfile
import uuid
from collections.abc import Collection, Iterable, Iterator
from importlib.machinery import PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import NamedTuple

import hnn_lightning
from hnn_lightning.lazy import IMPORTED_AT

PACKAGE_DIRECTORY = Path(hnn_lightning.__file__).parent
LIBRARY_DIRECTORIES = {Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")}
DIGEST_LENGTH = 12  # hexadecimal digits

# A random suffix for the digest of each loaded module whose file may have changed since its import.
_stale_module_salts: dict[str, str] = {}


class _ParsedModule(NamedTuple):
    digest: str
    imported_names: list[str]


def find_imported_files(
    entries: Iterable[str], dependencies: Iterable[str] = (), excluded: Collection[str] = ()
) -> dict[str, Path]:
    """Return the source files of modules and of their transitive imports, by module name.

    Args:
        entries: Dotted names of modules or of their attributes. An installed library is followed
            only if it contains one of them.
        dependencies: Further names, which are ignored if they are in any other library.
        excluded: Modules and packages to omit, with everything that only they import.
    """
    pending = list(entries)
    entry_packages = {name.partition(".")[0] for name in pending}
    pending += dependencies
    files: dict[str, Path] = {}
    visited = set()
    while pending:
        name = pending.pop()
        package = name.partition(".")[0]
        if name in visited or (package not in entry_packages and _is_library(package)):
            continue
        visited.add(name)
        if any(f"{name}.".startswith(f"{module}.") for module in excluded):
            continue
        parent, _, attribute = name.rpartition(".")
        if path := _find_source_file(name):
            files[name] = path
            pending += _parse_module(name, path).imported_names
        elif hasattr(sys.modules.get(parent), "__getattr__"):  # a lazily imported attribute
            value = getattr(sys.modules[parent], attribute, None)
            if defining_module := getattr(value, "__module__", None):
                pending.append(defining_module)
        if parent:
            pending.append(parent)
    return files


def hash_imported_files(
    entries: Iterable[str], dependencies: Iterable[str], excluded: Collection[str]
) -> dict[str, str]:
    """Return a digest for each of `find_imported_files`, except this package's `__init__` files.

    Comments, docstrings, formatting and the messages of exceptions do not affect a digest.
    """
    return {
        module: _parse_module(module, path).digest + _stale_module_salts.get(module, "")
        for module, path in sorted(find_imported_files(entries, dependencies, excluded).items())
        if not (path.stem == "__init__" and PACKAGE_DIRECTORY in path.parents)
    }


def find_imported_names(modules: Iterable[str]) -> Iterator[str]:
    """Yield the dotted names that the source files of `modules` import, at any nesting level."""
    for module in modules:
        if path := _find_source_file(module):
            yield from _parse_module(module, path).imported_names


def has_source(target: str) -> bool:
    """Return whether `target` is defined in a file, rather than in a notebook or at a prompt."""
    return not target.startswith("__main__.") or bool(_find_source_file("__main__"))


def reset_source_cache() -> None:
    """Clear the caches, in a process that may have imported files before they were edited.

    The loaded code of such a file is unknown, so it gets a unique digest.
    """
    for function in _is_library, _find_module, _read_file, _parse_module:
        function.cache_clear()
    for name, module in list(sys.modules.items()):
        with contextlib.suppress(OSError, KeyError, TypeError):
            if Path(vars(module)["__file__"]).stat().st_mtime > IMPORTED_AT:
                _stale_module_salts[name] = uuid.uuid4().hex


def create_snapshot(entries: Iterable[str], dependencies: Iterable[str], parent: Path) -> Path:
    """Copy this package and the `find_imported_files`, and return the directory for PYTHONPATH.

    It is a subdirectory of `parent` that is named by the digest of its content.
    """
    files = {
        path.relative_to(PACKAGE_DIRECTORY.parent): path
        for path in PACKAGE_DIRECTORY.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    for module, path in find_imported_files(entries, dependencies).items():
        depth = len(module.split(".")) + (path.stem == "__init__")
        files[Path(*path.parts[-depth:])] = path
    contents = {relative_path: _read_file(path) for relative_path, path in sorted(files.items())}
    directory = parent / _hash_text(str(contents))
    if not directory.is_dir():
        # numba's cache spares each job the compilation. numba checks it against source and CPU.
        for path in PACKAGE_DIRECTORY.rglob("*.nb[ci]"):
            contents[path.relative_to(PACKAGE_DIRECTORY.parent)] = path.read_bytes()
        _write_directory_atomically(directory, contents)
    return directory


def _write_directory_atomically(directory: Path, contents: dict[Path, bytes]) -> None:
    directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory.parent, prefix=".") as temporary_directory:
        staging_directory = Path(temporary_directory, "code")
        for relative_path, content in contents.items():
            path = staging_directory / relative_path
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        try:
            staging_directory.rename(directory)
        except OSError:
            if not directory.is_dir():  # otherwise a concurrent command has created it
                raise


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:DIGEST_LENGTH]


@functools.cache
def _is_library(package: str) -> bool:
    if package == hnn_lightning.__name__:
        return False
    file, directories = _find_module(package)
    paths = [Path(path) for path in (file, *directories) if path]
    return package in sys.stdlib_module_names or all(
        "site-packages" in path.parts or LIBRARY_DIRECTORIES & set(path.parents) for path in paths
    )


def _find_source_file(module: str) -> Path | None:
    """Return None if `module` is not a module, or has no Python source."""
    file, _ = _find_module(module)
    return Path(file) if file and file.endswith(".py") else None


@functools.cache
def _find_module(module: str) -> tuple[str | None, list[str]]:
    """Return a module's file and, for a package, its search path, without importing anything."""
    if loaded := sys.modules.get(module):
        return getattr(loaded, "__file__", None), list(getattr(loaded, "__path__", []))
    parent, _, name = module.rpartition(".")
    spec = PathFinder.find_spec(name, _find_module(parent)[1]) if parent else find_spec(name)
    return (spec.origin, list(spec.submodule_search_locations or [])) if spec else (None, [])


@functools.cache
def _read_file(path: Path) -> bytes:
    """Cached so that digests and snapshots agree, even if the file is edited between them."""
    return path.read_bytes()


@functools.cache
def _parse_module(module: str, path: Path) -> _ParsedModule:
    tree = ast.parse(_read_file(path), str(path))
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [statement for statement in node.body if not _is_no_op(statement)]
        elif isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
            node.exc.args = []
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    names = [name for node in ast.walk(tree) for name in _iter_imported_names(node, package)]
    return _ParsedModule(_hash_text(ast.unparse(tree)), names)


def _iter_imported_names(node: ast.AST, package: str) -> Iterator[str]:
    match node:
        case ast.Import(aliases):
            yield from (alias.name for alias in aliases)
        case ast.ImportFrom(module, aliases, level):
            base = resolve_name("." * level + (module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in aliases)
        case ast.Call(
            ast.Attribute(attr="import_module")
            | ast.Name("import_module" | "import_extra" | "__import__"),
            [ast.Constant(str(name)), *_],
        ):
            yield resolve_name(name, package)


def _is_no_op(statement: ast.stmt) -> bool:
    """Return whether `statement` is a docstring or an `if TYPE_CHECKING` block without else."""
    match statement:
        case ast.Expr(ast.Constant()) | ast.If(ast.Name("TYPE_CHECKING"), _, []):
            return True
    return False
