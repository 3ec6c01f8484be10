"""torch's fused Adam, on state that exists from the start."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    """Stands in for `torch.optim.Adam`, which makes its state in the first step and takes seconds to load.

    State that is there from the start can be saved, restored in place and captured in a graph like any weight.
    """

    def __init__(self, parameters: Sequence[Tensor]):
        self._means = {parameter: torch.zeros_like(parameter) for parameter in parameters}
        self._squares = {parameter: torch.zeros_like(parameter) for parameter in parameters}
        self._steps = {parameter: parameter.new_zeros(()) for parameter in parameters}

    @property
    def state(self) -> list[Tensor]:
        return [*self._means.values(), *self._squares.values(), *self._steps.values()]

    def minimize(self, loss: Tensor, rates: Mapping[Tensor, float]) -> None:
        """One step of the parameters that have a learning rate. The others, and their state, stay as they are."""
        gradients = dict(zip(rates, torch.autograd.grad(loss, list(rates), materialize_grads=True), strict=True))
        for rate in dict.fromkeys(rates.values()):
            group = [parameter for parameter, own in rates.items() if own == rate]
            with torch.no_grad():
                adam(
                    group,
                    [gradients[parameter].contiguous() for parameter in group],
                    [self._means[parameter] for parameter in group],
                    [self._squares[parameter] for parameter in group],
                    [],
                    [self._steps[parameter] for parameter in group],
                    fused=True,
                    amsgrad=False,
                    beta1=0.9,
                    beta2=0.999,
                    lr=rate,
                    weight_decay=0.0,
                    eps=1e-8,
                    maximize=False,
                )
