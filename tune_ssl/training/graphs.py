"""Steps as CUDA graphs, each used only after it has given the results of the step itself."""

import contextlib
import logging
import time
import warnings
import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor

from tune_ssl.models import fused
from tune_ssl.training.hardware import is_out_of_memory

Step = Callable[[], None]
TOLERANCE = 0.01
"""On the norm of the difference, as a share."""

log = logging.getLogger(__name__)


class CaptureError(RuntimeError):
    """A step can't be replayed, for the reason in the message."""


def proven_replay(
    step: Step,
    capture: Callable[[Step], Step],
    generator: torch.Generator,
    changed: Sequence[Tensor],
    watched: Callable[[Step], None] = lambda step: step(),
) -> Step:
    """The step's capture if two of its runs leave in `changed[0]` what two of the step's do, and else the step.

    A capture repeats none of the step's Python, so one that counts or draws there would silently learn something else.
    """
    live = [tensor.detach() for tensor in changed]
    before, draws = [tensor.clone() for tensor in live], generator.get_state()

    def rewind() -> Tensor:
        results = live[0].nan_to_num(0, 0, 0)
        torch._foreach_copy_(live, before)
        generator.set_state(draws)
        return results

    try:
        step()  # Libraries set themselves up during a first real step, which a graph can't hold.
        watched(step)
        expected, replay = rewind(), capture(step)
        rewind()
        replay()
        replay()
        if (gap := (rewind() - expected).norm() / expected.norm()) > TOLERANCE:
            raise CaptureError(f"its results differ by {gap:.0%} when its Python runs only once")
    except CaptureError as error:
        log.warning("A step runs eagerly and not as a CUDA graph: %s", error)
        rewind()
        return step
    return replay


class GraphExecutor:
    """Each step is one CUDA graph, replayed on the stage's own stream so that small kernels of stages overlap."""

    fixed_shapes = True
    POLL_SECONDS = 0.0005
    _open: ClassVar["weakref.WeakSet[GraphExecutor]"] = weakref.WeakSet()
    _failed: ClassVar[list[torch.cuda.CUDAGraph]] = []
    """torch's allocator of pinned memory goes on pointing at these."""

    def __init__(self) -> None:
        self.device, self.paths = torch.device("cuda"), set[str]()
        # torch hands its 32 streams out in turn. Two executors on one would share cuBLAS's workspace, and one free it.
        taken = [executor._stream for executor in self._open]
        self._stream: torch.cuda.Stream = next(
            stream for stream in iter(torch.cuda.Stream, None) if stream not in taken
        )
        self._open.add(self)
        self._graphs = weakref.WeakSet[torch.cuda.CUDAGraph]()
        self._unused: list[torch.cuda.CUDAGraph] = []
        """The end of a graph frees its stream's cuBLAS workspace, which the others still need."""
        self._began, self._ended = (torch.cuda.Event(enable_timing=True) for _ in range(2))

    @property
    def seconds(self) -> float:
        return self._began.elapsed_time(self._ended) / 1000

    def prepare(self, step: Step, generator: torch.Generator, changed: Sequence[Tensor]) -> Step:
        graph = torch.cuda.CUDAGraph()
        self._stream.wait_stream(torch.cuda.current_stream())
        fused.used.clear()
        with torch.cuda.stream(self._stream):
            prepared = proven_replay(step, partial(self._capture, graph, generator), generator, changed, _watched)
        torch.cuda.current_stream().wait_stream(self._stream)  # A checkpoint is restored there.
        self._unused += [graph] * (prepared is step)
        self.paths |= {"eager" if prepared is step else "graph", *fused.used}
        return prepared

    def _capture(self, graph: torch.cuda.CUDAGraph, generator: torch.Generator, step: Step) -> Step:
        # `torch.cuda.graph` empties the cache every time, and so waits for every other stage.
        free, total = torch.cuda.mem_get_info()
        if free < total / 2:
            torch.cuda.empty_cache()
        # One runs at a time and leaves nothing in its own memory, so they share that.
        pool = next((each.pool() for each in self._graphs), None) or torch.cuda.graph_pool_handle()
        try:
            _record(graph, step, generator, pool)
        except RuntimeError as error:
            # A capture that breaks off leaves the allocator and the generators in the middle of it.
            self._failed.append(graph)
            with contextlib.suppress(RuntimeError):
                torch._C._cuda_endAllocateToPool(torch.cuda.current_device(), pool)
            self._unused.append(torch.cuda.CUDAGraph())
            _record(self._unused[-1], lambda: torch.ones(1, device=self.device), generator, None)
            if is_out_of_memory(error):
                raise
            raise CaptureError(str(error.__context__ or error).partition("\n")[0]) from error
        self._graphs.add(graph)
        return graph.replay

    def submit(self, steps: Iterable[Step]) -> None:
        # Weights are loaded and copied on the default stream, between epochs.
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            self._began.record()
            for step in steps:
                step()
            self._ended.record()

    def wait(self, seconds: float) -> bool:
        # Briefly, whatever the caller allows: an epoch takes milliseconds, and another stream may be idle by now.
        if seconds and not self._stream.query():
            time.sleep(min(seconds, self.POLL_SECONDS))
        return self._stream.query()

    def close(self) -> None:
        self._stream.synchronize()
        self._open.discard(self)
        self._unused.clear()


def _record(graph: torch.cuda.CUDAGraph, step: Callable[[], object], generator: torch.Generator, pool: object) -> None:
    graph.register_generator_state(generator)
    graph.capture_begin(pool, capture_error_mode="thread_local")  # type: ignore[arg-type]
    try:
        step()
    finally:
        graph.capture_end()


def _watched(step: Step) -> None:
    """Run a step, and name the line where it makes the host wait for the GPU, if it does."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            step()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    for each in caught:
        if "called a synchronizing" in str(each.message):
            raise CaptureError(f"the host waits for the GPU in line {each.lineno} of {each.filename}")
