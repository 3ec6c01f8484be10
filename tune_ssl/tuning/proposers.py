"""Which configuration runs next."""

from collections import deque
from collections.abc import Iterable

from tune_ssl.trial.events import Job


class Proposer:
    """Hands out a list of jobs, as grid and random search do."""

    def __init__(self, jobs: Iterable[Job]):
        self._waiting = deque(jobs)

    @property
    def journal(self) -> bytes | None:
        """Its history for other tools, if it keeps one."""
        return None

    @property
    def exhausted(self) -> bool:
        return not self._waiting

    def propose(self) -> Job | None:
        return self._waiting.popleft() if self._waiting else None

    def learn(self, job: Job) -> None:
        """Called when a job has ended and the ledger has its rows."""
