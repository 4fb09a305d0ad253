"""The base class of matchers that have trainable weights."""

import contextlib
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import torch
from lightning_utilities.core.apply_func import apply_to_collection
from torch import Tensor, nn

from hnn_lightning.core.description import Description, from_json, to_json
from hnn_lightning.core.matcher import CPU_BATCH_BYTES, Matcher
from hnn_lightning.hypergraph.padding import Sizes
from hnn_lightning.targets import MISSING, get_parameters

GPU_BATCH_BYTES = 2e9  # the memory of an evaluation batch on a GPU
RESERVED_METRIC_NAMES = ("loss", "accuracy", "precision", "f1")  # logged for every network

Criterion = Callable[[Tensor, Tensor, Tensor], Tensor]  # (logits, truth, mask) -> scalar loss


class LoggedScalars(NamedTuple):
    """The scalars that a network reported for one batch, by name."""

    metrics: dict[str, list[Tensor]]
    losses: dict[str, list[Tensor]]

    def reduce_values(self) -> dict[str, Tensor]:
        """Return each metric's mean and each loss's sum, without gradients."""
        means = {name: torch.stack(values).mean() for name, values in self.metrics.items()}
        sums = {name: torch.stack(values).sum().detach() for name, values in self.losses.items()}
        return means | sums


class LearnedMatcher(nn.Module, Matcher):
    """A matcher that can be trained. Most derive from `Network`, which implements `loss`."""

    needs_double = False  # whether some operation uses float64, whatever the weights' dtype
    _constructor_arguments: tuple[tuple[Any, ...], dict[str, Any]]
    _description: Description | None = None
    _logged_scalars: LoggedScalars | None = None

    def __new__(cls, *positional: Any, **keywords: Any) -> Self:
        """Store the constructor's arguments, so that a checkpoint can describe its network."""
        matcher = super().__new__(cls)
        vars(matcher)["_constructor_arguments"] = positional, keywords
        return matcher

    @abstractmethod
    def loss(self, inputs: Any, truth: Tensor, mask: Tensor, criterion: Criterion) -> Tensor:
        """Return the scalar loss of a batch.

        Args:
            inputs: The result of `prepare` with `training=True`.
            truth: (pairs, n) target indices; -1 for unmatched points and in the padding.
            mask: (pairs, n, m), False in the padding and for points of unknown identity.
            criterion: The configured loss, a function of logits (steps, pairs, n, m), truth and
                mask.
        """

    def measure_inputs(self, inputs: Any) -> Sizes | None:
        """Return the lengths of the axes of `inputs` that vary, other than n and m, by name.

        None says that `pad_inputs` is unavailable, so that `compile` needs dynamic shapes.
        """
        return None

    def pad_inputs(self, inputs: Any, sizes: Sizes) -> Any:
        """Pad the result of `prepare` to `sizes`: "n", "m" and the keys of `measure_inputs`."""
        raise NotImplementedError

    def log(self, name: str, value: Tensor | float) -> None:
        """Report a scalar for this batch. It is logged as train/NAME, val/NAME or test/NAME."""
        if self._logged_scalars:
            scalar = self._to_scalar(name, value).detach()
            self._logged_scalars.metrics.setdefault(name, []).append(scalar)

    def add_loss(self, name: str, value: Tensor) -> None:
        """Add a scalar, already weighted, to this batch's training loss, and log it."""
        if self._logged_scalars:
            self._logged_scalars.losses.setdefault(name, []).append(self._to_scalar(name, value))

    def _to_scalar(self, name: str, value: Tensor | float) -> Tensor:
        if name in RESERVED_METRIC_NAMES:
            raise ValueError(f"{name} is logged for every network: choose another name")
        value = torch.as_tensor(value, device=self.device).float()
        if value.numel() != 1:
            raise ValueError(f"{name}: expected a scalar, got shape {tuple(value.shape)}")
        return value.reshape(())

    @contextlib.contextmanager
    def collect_scalars(self) -> Iterator[LoggedScalars]:
        """Collect the values of `log` and `add_loss`, also those of nested networks.

        Both methods do nothing outside this context.
        """
        scalars = LoggedScalars({}, {})
        matchers = [module for module in self.modules() if isinstance(module, LearnedMatcher)]
        for matcher in matchers:
            matcher._logged_scalars = scalars
        try:
            yield scalars
        finally:
            for matcher in matchers:
                matcher._logged_scalars = None

    @property
    def description(self) -> Description:
        """The class and the arguments that rebuild this network, and what it was trained on.

        Until one is assigned, it is derived from the constructor's arguments.
        """
        return self._description or self._describe_constructor_call()

    @description.setter
    def description(self, description: Description) -> None:
        self._description = description

    def _describe_constructor_call(self) -> Description:
        cls = type(self)
        positional, keywords = self._constructor_arguments
        parameters = get_parameters(cls)
        positional_names = [
            name
            for name, parameter in parameters.items()
            if parameter.kind == parameter.POSITIONAL_OR_KEYWORD
        ]
        if len(positional) > len(positional_names):  # the constructor takes *args
            passed = {"_args_": positional} | keywords
            for name in positional_names:
                del parameters[name]
        else:
            passed = dict(zip(positional_names, positional, strict=False)) | keywords
        defaults = {name: _to_plain(parameter.default) for name, parameter in parameters.items()}
        arguments = {name: value for name, value in defaults.items() if value != MISSING}
        arguments |= {name: _to_plain(value) for name, value in passed.items()}
        return Description(cls.__name__, f"{cls.__module__}.{cls.__qualname__}", arguments)

    @staticmethod
    def from_description(description: Description) -> "LearnedMatcher":
        """Build a network with new weights. It keeps `description`, nested targets included."""
        matcher = description.build(LearnedMatcher)
        matcher.description = description
        return matcher

    def get_batch_fraction(self, n: int, m: int) -> float:
        """Return the fraction of an evaluation batch's memory on this device that a pair takes."""
        on_cpu = self.device.type == "cpu"
        return self.memory(n, m, False, on_cpu) / (CPU_BATCH_BYTES if on_cpu else GPU_BATCH_BYTES)

    @contextlib.contextmanager
    def use_evaluation_mode(self) -> Iterator[None]:
        """Use evaluation mode, with autocast disabled, within this context."""
        training_modules = []
        if self.training:
            training_modules = [module for module in self.modules() if module.training]
            self.eval()
        try:
            with torch.autocast(self.device.type, enabled=False):
                yield
        finally:
            for module in training_modules:
                module.training = True

    def assign_resources(self, device: str | None, threads: int) -> None:
        """Move the weights to `device`. `threads` is ignored in favour of torch's thread count."""
        if device and device.startswith("mps") and self.needs_double:
            warnings.warn(
                "this network needs float64, which mps lacks, so it runs on the CPU", stacklevel=1
            )
        elif device:
            self.to(device)

    @property
    def device(self) -> torch.device:
        """The device of the weights."""
        return next(self.parameters()).device

    def move_to_device(self, inputs: Any) -> Any:
        """Move all tensors in `inputs` to the weights' device, and floats to their dtype."""
        weight = next(self.parameters())
        is_float32 = weight.dtype == torch.get_default_dtype() == torch.float32
        if weight.is_cpu and is_float32:
            return inputs

        def move_tensor(tensor: Tensor) -> Tensor:
            dtype = weight.dtype if tensor.is_floating_point() and not is_float32 else None
            return tensor.to(weight.device, dtype, non_blocking=True)

        return apply_to_collection(inputs, Tensor, move_tensor)


def _to_plain(value: Any) -> Any:
    """Return `value` after a JSON round trip, or MISSING if it cannot be serialised."""
    try:
        return from_json(to_json(value))
    except (AttributeError, TypeError, ValueError, RuntimeError):
        return MISSING
