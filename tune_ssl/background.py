"""Work in a thread that is given up when its caller leaves."""

import contextlib
import threading
from collections.abc import Callable, Iterator

PARTING_SECONDS = 2
_own = threading.local()


class _Abandoned(Exception):
    pass


@contextlib.contextmanager
def in_background(work: Callable[[], object]) -> Iterator[threading.Thread]:
    """Start the work. On leaving, it ends at its next `end_if_abandoned`, which is waited for only briefly."""
    abandoned = threading.Event()

    def run() -> None:
        _own.abandoned = abandoned
        with contextlib.suppress(_Abandoned):
            work()

    (thread := threading.Thread(target=run, daemon=True)).start()
    try:
        yield thread
    finally:
        abandoned.set()
        thread.join(PARTING_SECONDS)


def end_if_abandoned() -> None:
    """Call it before a write, and before torch: Python aborts if it exits while another thread is in there."""
    if hasattr(_own, "abandoned") and _own.abandoned.is_set():
        raise _Abandoned
