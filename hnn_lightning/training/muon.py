"""Muon (Jordan et al., 2024) for weight matrices, and Adam for all other parameters.

Muon steps along the orthogonalised momentum. torch.optim.Muon orthogonalises one matrix at a
time in bfloat16, which on a CPU takes longer than these small networks' gradients.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.optim.adam import adam

from hnn_lightning.migrations.checkpoints import add_optimizer_defaults

MOMENTUM = 0.9
MIN_MATRIX_SIZE = 4  # rows and columns; smaller matrices use Adam
MAX_PADDING = 128  # columns; matrices whose widths differ by more are not batched together
ADAM_STEP_SIZE = 0.2  # Adam's typical RMS update, so that one learning rate serves both
MUON_STATE = ("momentum",)
ADAM_STATE = ("mean", "square", "step")


def orthogonalise_matrices(matrices: list[Tensor]) -> list[Tensor]:
    """Run five Newton-Schulz iterations on wide matrices of equal height, as one batch."""
    x = torch.nn.utils.rnn.pad_sequence([matrix.T for matrix in matrices], batch_first=True).mT
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        x = torch.baddbmm(x, polynomial, x, beta=3.4445)
    return [padded[:, : matrix.shape[1]] for padded, matrix in zip(x, matrices, strict=True)]


class ParameterBatch(NamedTuple):
    """Parameters that are updated together, with their gradients and their state."""

    parameters: list[Tensor]
    gradients: list[Tensor]
    state: list[list[Tensor]]  # for each name of MUON_STATE or ADAM_STATE


@torch.no_grad()
def update_parameters(
    matrix_batches: list[ParameterBatch],
    others: ParameterBatch,
    learning_rate: Any,
    weight_decay: float,
    momentum: float,
) -> None:
    """Take a step of Muon on each batch of matrices, and of Adam on `others`.

    When this function is compiled, `learning_rate` is a tensor, so that it may change.
    """
    for matrices, gradients, (momenta,) in matrix_batches:
        torch._foreach_lerp_(momenta, gradients, 1 - momentum)
        nesterov_updates = torch._foreach_lerp(gradients, momenta, momentum)
        directions = orthogonalise_matrices([_as_wide(update) for update in nesterov_updates])
        torch._foreach_mul_(matrices, 1 - learning_rate * weight_decay)
        for matrix, direction in zip(map(_as_wide, matrices), directions, strict=True):
            matrix.sub_(direction * (learning_rate * ADAM_STEP_SIZE * matrix.shape[1] ** 0.5))
    means, squares, steps = others.state
    adam(
        others.parameters,
        others.gradients,
        exp_avgs=means,
        exp_avg_sqs=squares,
        max_exp_avg_sqs=[],
        state_steps=steps,
        lr=learning_rate,
        beta1=momentum,
        beta2=0.99,
        eps=1e-8,
        weight_decay=0,
        foreach=True,
        capturable=isinstance(learning_rate, Tensor),
        amsgrad=False,
        maximize=False,
    )


class Muon(torch.optim.Optimizer):
    """Muon for matrices of at least 4 x 4, and Adam without weight decay for other parameters."""

    compiled_update: Callable[..., None] | None = None  # replaces `update_parameters`

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay, "momentum": MOMENTUM})

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore the state, of this checkpoint format or an earlier one."""
        super().load_state_dict(add_optimizer_defaults(state_dict, self.defaults))

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters, and return the closure's loss."""
        loss = closure() if closure else None
        for group in self.param_groups:
            matrices_by_shape: dict[tuple[int, int], list[Tensor]] = defaultdict(list)
            adam_parameters: list[Tensor] = []
            for parameter in group["params"]:
                if parameter.grad is None:
                    continue
                if parameter.dim() == 2 and min(parameter.shape) >= MIN_MATRIX_SIZE:
                    height, width = sorted(parameter.shape)
                    matrices_by_shape[height, width // MAX_PADDING].append(parameter)
                else:
                    adam_parameters.append(parameter)
            learning_rate = group["lr"]
            if self.compiled_update:
                learning_rate = torch.full((), learning_rate, device=group["params"][0].device)
            (self.compiled_update or update_parameters)(
                [self._make_batch(batch, MUON_STATE) for batch in matrices_by_shape.values()],
                self._make_batch(adam_parameters, ADAM_STATE),
                learning_rate,
                group["weight_decay"],
                group["momentum"],
            )
        return loss

    def _make_batch(self, parameters: list[Any], names: Sequence[str]) -> ParameterBatch:
        states = [self.state[parameter] for parameter in parameters]
        for parameter, state in zip(parameters, states, strict=True):
            for name in names:
                if name not in state:
                    state[name] = torch.zeros(()) if name == "step" else torch.zeros_like(parameter)
                # A CUDA graph can update only tensors on its device that keep their address.
                if self.compiled_update:
                    state[name] = state[name].to(parameter.device)
                    torch._dynamo.mark_static_address(state[name])
        gradients = [parameter.grad for parameter in parameters]
        return ParameterBatch(parameters, gradients, [[s[name] for s in states] for name in names])


def _as_wide(matrix: Tensor) -> Tensor:
    """Return a view with no more rows than columns."""
    return matrix if matrix.shape[0] <= matrix.shape[1] else matrix.T
