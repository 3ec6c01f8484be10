"""Where a stage's steps run, beside those of other stages: on a thread of a CPU, or on a stream of a GPU."""

import contextlib
import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent import futures
from typing import Protocol

import torch
from torch import Tensor

from tune_ssl.training.graphs import GraphExecutor, Step


class Executor(Protocol):
    device: torch.device
    fixed_shapes: bool
    paths: set[str]
    """On a GPU, how its steps run: `graph`, `eager`, and the names of fused kernels."""

    @property
    def seconds(self) -> float:
        """The time that the latest steps took, once they are done."""

    def prepare(self, step: Step, generator: torch.Generator, changed: Sequence[Tensor]) -> Step:
        """The quickest way to repeat a step that draws from `generator`.

        `changed` lists all that the step writes to, its results first. It may run twice in a row, and they keep their
        values.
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
        self.seconds, self.paths = 0.0, set[str]()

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
