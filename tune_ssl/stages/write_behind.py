"""Writing to the stage cache, and reading weights from it, while training goes on."""

from collections.abc import Callable, Collection, Generator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace

from tune_ssl.stages.cache import StageCache, StageResult

QUICK_SECONDS = 0.1
"""A read that takes no longer is waited for, so that stages start in their usual order."""


class WriteBehind:
    """A cache whose writes return at once, and happen in order. A bucket takes seconds for a network's weights."""

    def __init__(self, cache: StageCache):
        self._cache, self._writer = cache, ThreadPoolExecutor(1)
        self._reader, self.is_reading = ThreadPoolExecutor(1), False
        self._pending: dict[Future[None], str] = {}
        self.try_lock, self.release = cache.try_lock, cache.release

    def read(self, key: str, artifacts: Collection[str] = ()) -> StageResult | None:
        self._wait(key)
        return self._cache.read(key, artifacts)

    def reading(self, key: str, artifacts: Collection[str]) -> Generator[None, None, StageResult | None]:
        """As `read`, but it yields while a slow store answers."""
        self._wait(key)
        wait([read := self._reader.submit(self._cache.read, key, artifacts)], QUICK_SECONDS)
        self.is_reading = True
        try:
            while not read.done():
                yield
        finally:
            self.is_reading = False
        return read.result()

    def read_checkpoint(self, key: str) -> StageResult | None:
        self._wait(key)
        return self._cache.read_checkpoint(key)

    def write(self, key: str, result: StageResult) -> None:
        self._start(self._cache.write, key, result)

    def write_checkpoint(self, key: str, state: StageResult) -> None:
        self._wait(key)  # Or a store that is slower than the checkpoints would leave them all in memory.
        history = replace(state.history, epochs=list(state.history.epochs))
        self._start(self._cache.write_checkpoint, key, replace(state, history=history))

    def drop_checkpoint(self, key: str) -> None:
        self._start(self._cache.drop_checkpoint, key)

    @property
    def is_writing(self) -> bool:
        return not all(write.done() for write in self._pending)

    def finish(self) -> None:
        """Wait for all writes, and raise the error of one that failed."""
        for key in set(self._pending.values()):
            self._wait(key)

    def _start(self, write: Callable[..., None], key: str, *content: StageResult) -> None:
        self._wait(None)
        self._pending[self._writer.submit(write, key, *content)] = key

    def _wait(self, key: str | None) -> None:
        """For that key's writes. The error of any that has failed is raised too."""
        for write in [write for write, its in self._pending.items() if its == key or write.done()]:
            del self._pending[write]
            write.result()
