"""torch's fused AdamW, on state that exists from the start."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.nn.utils import get_total_norm
from torch.optim.adam import adam


class Adam:
    """Stands in for `torch.optim.Adam`, which makes its state in the first step and takes seconds to load.

    State that is there from the start can be saved, restored in place and captured in a graph like any weight.
    """

    def __init__(self, parameters: Sequence[Tensor], weight_decay: float = 0.0, clip_norm: float | None = None):
        self._weight_decay, self._clip_norm = weight_decay, clip_norm
        self._means = {parameter: torch.zeros_like(parameter) for parameter in parameters}
        self._squares = {parameter: torch.zeros_like(parameter) for parameter in parameters}
        self._steps = {parameter: parameter.new_zeros(()) for parameter in parameters}

    @property
    def state(self) -> list[Tensor]:
        return [*self._means.values(), *self._squares.values(), *self._steps.values()]

    def minimize(self, loss: Tensor, rates: Mapping[Tensor, float], factor: Tensor | None = None) -> None:
        """One step of the parameters that have a learning rate, times `factor`. The others stay as they are."""
        found = list(torch.autograd.grad(loss, list(rates), materialize_grads=True))
        if self._clip_norm:
            found = list(torch._foreach_mul(found, (self._clip_norm / (get_total_norm(found) + 1e-6)).clamp(max=1)))
        gradients, groups = dict(zip(rates, found, strict=True)), defaultdict[tuple[float, float], list[Tensor]](list)
        for parameter, rate in rates.items():
            groups[rate, self._weight_decay if parameter.dim() > 1 else 0.0].append(parameter)
        for (rate, weight_decay), group in groups.items():
            with torch.no_grad():
                adam(
                    group,
                    [gradients[parameter].contiguous() for parameter in group],
                    [self._means[parameter] for parameter in group],
                    [self._squares[parameter] for parameter in group],
                    [],
                    [self._steps[parameter] for parameter in group],
                    fused=True,
                    decoupled_weight_decay=bool(weight_decay),
                    amsgrad=False,
                    beta1=0.9,
                    beta2=0.999,
                    lr=rate if factor is None else rate * factor,
                    weight_decay=weight_decay,
                    eps=1e-8,
                    maximize=False,
                )
