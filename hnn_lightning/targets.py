"""Instantiate objects from plain configs in which `_target_` names a class, as in Hydra.

Hydra's `instantiate` is not used, because weights must load without importing Hydra.
"""

import functools
import inspect
import pkgutil
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from hnn_lightning.errors import UserError
from hnn_lightning.validation import SettingError, translate_setting_errors

TARGET = "_target_"
MISSING = "???"  # placeholder for an argument that could not be serialised
RESERVED_KEYS = (TARGET, "_partial_", "_args_", "_recursive_", "_convert_")  # defined by Hydra


def import_target(target: str) -> Any:
    """Import and return the class or function at the dotted path `target`."""
    try:
        return pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise UserError(f"cannot load {target}: {error}") from error


def instantiate_config(config: Any, *leading_arguments: Any, **defaults: Any) -> Any:
    """Call every `_target_` in nested dicts and lists, innermost first.

    Args:
        config: A mapping, a list or a plain value.
        leading_arguments: Positional arguments of the outermost target. If there are any, it is
            called even if the config sets `_partial_`.
        defaults: Keyword arguments of the outermost target. Each is passed only if the target has
            that parameter and the config omits it or sets it to None.
    """
    if isinstance(config, list):
        return [instantiate_config(item) for item in config]
    if not isinstance(config, Mapping):
        return config
    is_recursive = config.get("_recursive_", True)
    arguments = {}
    for key, value in config.items():
        if key not in RESERVED_KEYS:
            with translate_setting_errors(str(key)):
                arguments[key] = instantiate_config(value) if is_recursive else value
    if TARGET not in config:
        return arguments
    factory = import_target(config[TARGET])
    positional = (*leading_arguments, *instantiate_config(config.get("_args_", [])))
    parameters = get_parameters(factory)
    for key, value in defaults.items():
        if key in parameters and arguments.get(key) is None:
            arguments[key] = value
    is_partial = config.get("_partial_") and not leading_arguments
    check_arguments(factory, arguments, None if is_partial else len(positional))
    call = functools.partial(factory, *positional, **arguments)
    return call if is_partial else call()


def get_parameters(factory: Any) -> dict[str, inspect.Parameter]:
    """Return the parameters of a function or of a class's constructor, by name."""
    has_python_init = isinstance(factory, type) and inspect.isfunction(factory.__init__)  # type: ignore[misc]
    try:
        signature = inspect.signature(factory.__init__ if has_python_init else factory)
    except ValueError:  # a built-in without a signature, which validates its arguments itself
        return {"any": inspect.Parameter("any", inspect.Parameter.VAR_KEYWORD)}
    parameters = list(signature.parameters.items())
    return dict(parameters[1:] if has_python_init else parameters)  # without `self`


def accepts_any_keyword(factory: Any) -> bool:
    """Return whether a class or a function has a `**` parameter."""
    parameters = get_parameters(factory).values()
    return any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters)


def check_arguments(
    factory: Any, arguments: Mapping[str, Any], positional_count: int | None = 0
) -> None:
    """Raise a SettingError for an unknown or a missing keyword argument of `factory`.

    The first `positional_count` parameters count as supplied. None allows any to be missing.
    """
    parameters = get_parameters(factory)
    # Lightning's classes forward unknown keywords and fail much later, so typos are caught here.
    is_lightning_class = getattr(factory, "__module__", "").startswith("pytorch_lightning")
    for key in arguments:
        if key in parameters:
            continue
        is_typo = is_lightning_class and get_close_matches(key, parameters, n=1, cutoff=0.8)
        if is_typo or not accepts_any_keyword(factory):
            raise SettingError(key, known=parameters)
    if positional_count is None:
        return
    for key, parameter in list(parameters.items())[positional_count:]:
        is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if parameter.default is parameter.empty and not is_variadic and key not in arguments:
            raise SettingError(key, f" is missing, and {factory.__name__} needs it")


def iter_targets(config: Any) -> Iterator[str]:
    """Yield every `_target_` in nested dicts and lists."""
    if isinstance(config, Mapping):
        if config.get(TARGET):
            yield config[TARGET]
        config = list(config.values())
    if isinstance(config, list | tuple):
        for item in config:
            yield from iter_targets(item)


def iter_import_paths(config: Any) -> Iterator[str]:
    """Yield every string that may name code: a `_target_`, or the `path` of Hydra's `get_class`."""
    if isinstance(config, str) and "." in config and all(map(str.isidentifier, config.split("."))):
        yield config
    elif isinstance(config, Mapping | list | tuple):
        for item in config.values() if isinstance(config, Mapping) else config:
            yield from iter_import_paths(item)
