"""Resolve a method name, a weights file or an object to a Matcher.

Implementations are imported on first use, so that a solver does not load torch.
"""

import os
from pathlib import Path
from typing import Any

from hnn_lightning.core.inputs import MAX_POINTS, MIN_POINTS
from hnn_lightning.core.matcher import Matcher
from hnn_lightning.errors import UserError
from hnn_lightning.matchers.pretrained.bundled import BundledMatcher

SOLVERS = ("hgm", "sm", "tm", "ipfp", "rrwhm", "bcagm", "bcagm3", "adgm1", "adgm2")
TARGETS = {name: f"hnn_lightning.solvers.{name}.{name.upper()}" for name in SOLVERS}
TARGETS["rrwm"] = "hnn_lightning.matchers.external.rrwm.RRWM"
METHODS = ("pretrained", *TARGETS)  # those that take point sets
TARGETS["faq"] = "hnn_lightning.solvers.faq.FAQ"

Method = str | os.PathLike[str] | Matcher


def get_matcher(method: Method, device: str | None = None, **options: Any) -> Matcher:
    """Return the matcher for `method`.

    Args:
        method: "pretrained", a name in TARGETS, a weights file, a Matcher or a MatchingModule.
        device: The torch device to load a network on; by default the CPU.
        options: Arguments of the matcher's constructor.
    """
    if not isinstance(method, Matcher):
        method = getattr(method, "network", method)  # unwraps a MatchingModule
    if isinstance(method, Matcher):
        if options:
            raise UserError(f"{min(options)} cannot be set when method is a Matcher instance")
        return method
    if not isinstance(method, str | os.PathLike):
        raise UserError(f"method must be a name, a path or a Matcher, got {method!r}")
    device = device or "cpu"
    if method == "pretrained" and not options:
        return BundledMatcher(device)
    # These import pydantic, which is slow and which the default method does not need.
    from hnn_lightning.core.description import Description
    from hnn_lightning.validation import translate_setting_errors

    with translate_setting_errors(owner=str(method)):
        if method == "pretrained":
            matcher = BundledMatcher(device, **options)
            matcher.get_network(2)  # validates the options
            return matcher
        if method in TARGETS:
            return Description(str(method), TARGETS[str(method)], options).build()
        if not Path(method).is_file():
            raise UserError(
                f"unknown method {str(method)!r}: expected pretrained, {', '.join(TARGETS)}, "
                "or the path of trained weights"
            )
        from hnn_lightning.models.weights import load_network

        return load_network(Path(method), device, **options)


def check_size(matcher: Matcher, name: str, n: int, m: int) -> None:
    """Raise a UserError, which lists alternative methods, if n x m points are unsupported."""
    sizes = sorted((n, m))
    reason = matcher.size_error(*sizes)
    if not reason:
        return
    alternatives = [solver for solver in SOLVERS if not get_matcher(solver).size_error(*sizes)]
    if min(n, m) >= MIN_POINTS and max(n, m) <= MAX_POINTS:
        alternatives.insert(0, "pretrained")
    suffix = f"; methods that support this size: {', '.join(alternatives)}" if alternatives else ""
    raise UserError(f"{n} x {m} points: {name} {reason}{suffix}")
