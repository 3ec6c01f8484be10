"""Using a fused kernel on a GPU, once it has given the plain operation's results there."""

import logging
import pkgutil
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Operation = Callable[..., Tensor]
TOLERANCE = 0.05
"""On the norm of the difference, as a share. Rounding to bf16 makes about 0.01, and a wrong formula about 1."""
SLOWER = 1.5
"""A kernel is dropped if it takes so many times as long. Other stages' work disturbs the timing."""
WAIT_CYCLES = 10**7

used: set[str] = set()
"""The names of the kernels that have run since it was last cleared."""

log = logging.getLogger(__name__)


class Fused:
    """An operation that runs `plain`, or on a GPU in bf16 the autograd function of that `name` in `kernels`.

    Triton may be missing, lack a compiler or not know the card. So the first call of each width runs both forms on a
    `sample` of its arguments, and the plain one stays if the kernel fails, differs or is slower.
    """

    def __init__(self, plain: Operation, name: str, sample: Callable[..., tuple[Any, ...]]):
        self.plain, self.name, self._sample = plain, name, sample
        self.chosen: dict[tuple[int, ...], Operation] = {}
        """By the widths of the arguments."""

    def __call__(self, first: Tensor, *others: Any) -> Tensor:
        if not first.is_cuda or first.dtype != torch.bfloat16:
            return self.plain(first, *others)
        widths = tuple(each.shape[-1] for each in (first, *others) if isinstance(each, Tensor))
        if widths not in self.chosen:
            self.chosen[widths] = self.choose(first, *others)
        if self.chosen[widths] is not self.plain:
            used.add(self.name)
        return self.chosen[widths](first, *others)

    def choose(self, *arguments: Any) -> Operation:
        sample = self._sample(*arguments)
        try:
            kernel = pkgutil.resolve_name(f"tune_ssl.models.kernels:{self.name}.apply")
            for ours, plain in zip(_results(kernel, sample), _results(self.plain, sample), strict=True):
                if not (gap := (ours - plain).norm()) <= TOLERANCE * plain.norm():
                    raise ArithmeticError(f"its results differ by {gap / plain.norm():.0%}")
            if (ratio := _seconds(kernel, sample) / _seconds(self.plain, sample)) > SLOWER:
                raise TimeoutError(f"it takes {ratio:.1f} times as long")
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            log.warning("The kernel %s is not used, and its plain form is: %s", self.name, error)
            return self.plain
        return kernel


@torch.enable_grad()
def _results(operation: Operation, arguments: tuple[Any, ...]) -> list[Tensor]:
    """The output, and the gradients of a fixed mix of it. The operation gets copies, which it may overwrite."""
    copies = [
        each.detach().clone().requires_grad_(each.is_floating_point()) if isinstance(each, Tensor) else each
        for each in arguments
    ]
    output = operation(*copies)
    mix = torch.arange(output.numel(), device=output.device).sin().add(0.5).view_as(output).to(output.dtype)
    inputs = [each for each in copies if isinstance(each, Tensor) and each.requires_grad]
    return [each.detach().float() for each in (output, *torch.autograd.grad(output, inputs, mix))]


def _seconds(operation: Operation, arguments: tuple[Any, ...]) -> float:
    """The GPU's own time, as in a graph: it is kept busy until the host has queued every kernel."""
    pairs = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(5)]
    for began, ended in pairs:
        torch.cuda._sleep(WAIT_CYCLES)
        began.record()
        _results(operation, arguments)
        ended.record()
        ended.synchronize()
    return min(began.elapsed_time(ended) for began, ended in pairs) / 1000
