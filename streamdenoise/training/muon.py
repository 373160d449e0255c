"""The Muon optimiser (Keller Jordan and others), which here needs about half the steps of Adam.

Torch has one only from 2.9, for plain matrices and in bfloat16, which many processors lack.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

from streamdenoise.devices import fastest_precision

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
# Gives updates the size of Adam's, so that both can share a learning rate.
ADAM_UPDATE_SIZE = 0.2


class Muon(torch.optim.Optimizer):
    def __init__(self, kernels: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(kernels, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for kernel in group["params"]:
                velocity = self.state[kernel].setdefault("velocity", torch.zeros_like(kernel))
                velocity.lerp_(kernel.grad, 1 - MOMENTUM)
                ahead = kernel.grad.lerp(velocity, MOMENTUM).flatten(1)
                update = _orthogonalised(ahead.to(fastest_precision(ahead.device, wide_range=True)))
                size = ADAM_UPDATE_SIZE * max(update.shape) ** 0.5
                kernel.mul_(1 - group["lr"] * group["weight_decay"])
                kernel.sub_(update.reshape(kernel.shape), alpha=group["lr"] * size)


def _orthogonalised(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    a, b, c = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
