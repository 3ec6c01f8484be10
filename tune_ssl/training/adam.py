"""torch's fused Adam, on state that exists from the start."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    """`torch.optim.Adam` makes its state during the first step and loads torch's compiler, which takes seconds.

    State that is there from the start can be saved, restored in place and captured in a graph like any weight.
    """

    def __init__(self, parameters: Sequence[Tensor], lr: float):
        self.parameters, self.lr = list(parameters), lr
        self.means = [torch.zeros_like(parameter) for parameter in parameters]
        self.squares = [torch.zeros_like(parameter) for parameter in parameters]
        self.steps = [parameter.new_zeros(()) for parameter in parameters]

    @property
    def state(self) -> list[Tensor]:
        return [*self.means, *self.squares, *self.steps]

    def minimize(self, loss: Tensor) -> None:
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        with torch.no_grad():
            adam(
                self.parameters,
                [gradient.contiguous() for gradient in gradients],
                self.means,
                self.squares,
                [],
                self.steps,
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=self.lr,
                weight_decay=0.0,
                eps=1e-8,
                maximize=False,
            )
