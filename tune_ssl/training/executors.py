"""Where a stage's steps run, beside those of other stages: on a thread of a CPU, or on a stream of a GPU."""

import contextlib
import logging
import os
import sys
import time
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent import futures
from typing import ClassVar, Protocol

import torch
from torch import Tensor

from tune_ssl.training.hardware import is_out_of_memory

Step = Callable[[], None]

log = logging.getLogger(__name__)


class CaptureError(RuntimeError):
    """Capturing a CUDA graph failed. That can corrupt torch's allocator, so the process has to end."""


class Executor(Protocol):
    device: torch.device
    fixed_shapes: bool

    @property
    def seconds(self) -> float:
        """The time that the latest steps took, once they are done."""

    def prepare(self, step: Step, generator: torch.Generator, changed: Sequence[Tensor]) -> Step:
        """The quickest way to repeat a step that draws from `generator`.

        It may run the step twice, and the tensors in `changed` keep their values.
        """

    def submit(self, steps: Iterable[Step]) -> None:
        """Start the steps, in order, without waiting for them."""

    def wait(self, seconds: float) -> bool:
        """Wait at most that long, and say whether the submitted steps are done. Their error is raised here."""

    def close(self) -> None:
        """Drop the steps that have not begun, where that is possible, and wait for the rest."""


def open_executor(device: str, urgent: bool = True) -> Executor:
    return GraphExecutor() if device == "cuda" else ThreadExecutor(urgent)


@contextlib.contextmanager
def restoring_threads() -> Iterator[None]:
    """Give torch its number of threads back afterwards, since a `ThreadExecutor` sets it to one for the process."""
    threads = torch.get_num_threads()
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class ThreadExecutor:
    """Runs steps eagerly on one core. That scales better than splitting a step, and keeps results repeatable."""

    device = torch.device("cpu")
    fixed_shapes = False
    NICENESS = 4

    def __init__(self, urgent: bool = True) -> None:
        """Where executors outnumber cores, the urgent ones get more of them."""

        def set_up() -> None:
            torch.set_num_threads(1)
            if not urgent and sys.platform == "linux":  # Elsewhere a thread has no niceness of its own.
                os.nice(self.NICENESS)

        self._thread = futures.ThreadPoolExecutor(1, initializer=set_up)
        self._closed = False
        self.seconds = 0.0

    def prepare(self, step: Step, generator: torch.Generator, changed: Sequence[Tensor]) -> Step:
        return step

    def submit(self, steps: Iterable[Step]) -> None:
        def run() -> None:
            # The thread's own time, which doesn't grow when it has to share its core.
            started = time.thread_time()
            for step in steps:
                if self._closed:
                    return
                step()
            self.seconds = time.thread_time() - started

        self._running = self._thread.submit(run)

    def wait(self, seconds: float) -> bool:
        if done := bool(futures.wait([self._running], seconds).done):
            self._running.result()
        return done

    def close(self) -> None:
        self._closed = True
        self._thread.shutdown()


class GraphExecutor:
    """Each step is one CUDA graph, replayed on the stage's own stream so that small kernels of stages overlap."""

    fixed_shapes = True
    POLL_SECONDS = 0.0005
    _open: ClassVar["weakref.WeakSet[GraphExecutor]"] = weakref.WeakSet()

    def __init__(self) -> None:
        self.device = torch.device("cuda")
        # torch hands its 32 streams out in turn. Two executors on one would share cuBLAS's workspace, and one free it.
        taken = [executor._stream for executor in self._open]
        self._stream: torch.cuda.Stream = next(
            stream for stream in iter(torch.cuda.Stream, None) if stream not in taken
        )
        self._open.add(self)
        self._began, self._ended = (torch.cuda.Event(enable_timing=True) for _ in range(2))

    @property
    def seconds(self) -> float:
        return self._began.elapsed_time(self._ended) / 1000

    def prepare(self, step: Step, generator: torch.Generator, changed: Sequence[Tensor]) -> Step:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            before = [tensor.detach().clone() for tensor in changed]
            step()  # Libraries set themselves up during a first real step, which a graph can't hold.
            obstacle = _host_read(step)
            for tensor, value in zip(changed, before, strict=True):
                tensor.detach().copy_(value)
            before.clear()
        if obstacle:
            log.warning("A step runs eagerly, since a CUDA graph can't wait for the host as it does in %s", obstacle)
            return step
        graph = torch.cuda.CUDAGraph()
        graph.register_generator_state(generator)
        try:
            with torch.cuda.graph(graph, stream=self._stream):
                step()
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            cause = str(error.__context__ or error).partition("\n")[0]
            raise CaptureError(f"A step can't be a CUDA graph; it may not read values on the host: {cause}") from error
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


def _host_read(step: Step) -> str | None:
    """Run a step, and name the line where it makes the host wait for the GPU, if it does.

    Trying the capture would tell too, but a failed one leaves torch's allocator and generators in the middle of it.
    """
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            step()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    reads = (each for each in caught if "called a synchronizing" in str(each.message))
    return next((f"line {each.lineno} of {each.filename}" for each in reads), None)
