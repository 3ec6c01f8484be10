"""A cluster's Jobs API, in terms of studies."""

import contextlib
import logging
import os
import secrets
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from tune_ssl.errors import InputError
from tune_ssl.patching import environment

DEFAULT_ADDRESS = "http://127.0.0.1:8265"
"""Where `ray dashboard cluster.yaml` brings the head's Jobs API."""
POLL_SECONDS = 1.0
STOP_SECONDS = 60
"""What a search gets to save its results after `stop`, before it is killed."""

_STUDY = "tune-ssl study"


class Jobs:
    def __init__(self, address: str | None):
        self.address = address or os.environ.get("RAY_API_SERVER_ADDRESS") or DEFAULT_ADDRESS
        if not self.address.startswith(("http://", "https://")):
            raise InputError(
                f"--address takes the URL of a cluster's Jobs API, such as {DEFAULT_ADDRESS}, not '{address}'."
            )
        os.environ.setdefault("RAY_AUTH_MODE", "token")
        try:
            from ray.job_submission import JobSubmissionClient

            logging.getLogger("ray").setLevel(logging.ERROR)
            # Ray would let these variables overrule the address that it is given.
            with (
                self._explained(),
                environment({"RAY_ADDRESS": self.address, "RAY_API_SERVER_ADDRESS": self.address}),
            ):
                self._client = JobSubmissionClient(self.address)
        except ImportError as error:
            raise InputError("This needs the cluster extra. In the checkout, run: pip install '.[cluster]'") from error

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        from ray.exceptions import AuthenticationError

        try:
            yield
        except AuthenticationError as error:
            raise InputError(
                f"The cluster at {self.address} refused this client's token, or it has none. Copy ~/.ray/auth_token "
                "from the machine that ran `ray up`, or set RAY_AUTH_TOKEN to its content."
            ) from error
        except OSError as error:
            raise InputError(
                f"No Jobs API answers at {self.address}. Keep `ray dashboard cluster.yaml` running in another "
                "terminal: it opens the tunnel to the head."
            ) from error
        except RuntimeError as error:
            raise InputError(f"The cluster at {self.address} turned the request down: {error}") from error

    def start(self, command: str, files: Path | None = None, study: str | None = None) -> str:
        """Run a shell command on the head, in a copy of `files`, and return its job's id."""
        environment: dict[str, Any] = {"env_vars": {"RAY_JOB_STOP_WAIT_TIME_S": str(STOP_SECONDS)}}
        with self._explained():
            return self._client.submit_job(
                entrypoint=command,
                submission_id=f"tune-ssl-{secrets.token_hex(6)}",
                runtime_env=environment | ({"working_dir": str(files)} if files else {}),
                metadata={_STUDY: study} if study else {},
            )

    def studies(self) -> dict[str, dict[str, Any]]:
        """The latest job of each submitted study."""
        with self._explained():
            jobs = sorted(self._client.list_jobs(), key=lambda job: job.start_time or 0)
        return {
            job.metadata[_STUDY]: {
                "job": job.submission_id,
                "state": job.status.lower(),
                "running": not job.status.is_terminal(),
                "submitted": datetime.fromtimestamp((job.start_time or 0) / 1000, UTC).isoformat(" ", "seconds"),
            }
            for job in jobs
            if job.metadata and _STUDY in job.metadata
        }

    def job_of(self, study: str) -> str:
        studies = self.studies()
        if study not in studies:
            raise InputError(
                f"No study '{study}' was submitted to this cluster. It has: {', '.join(studies) or 'none'}."
            )
        return studies[study]["job"]

    def log(self, job: str, follow: bool) -> Iterator[str]:
        """The job's output so far; with `follow`, also what it adds until it ends."""
        shown = 0
        while True:
            with self._explained():
                ended, text = self._client.get_job_status(job).is_terminal(), self._client.get_job_logs(job)
            yield text[shown:]
            shown = len(text)
            if ended or not follow:
                return
            time.sleep(POLL_SECONDS)

    def stop(self, job: str) -> None:
        with self._explained():
            self._client.stop_job(job)
        for _ in self.log(job, follow=True):
            pass

    def answer(self, command: str) -> str:
        """Run a command on the head, and return the last line that it prints."""
        job = self.start(command)
        lines = "".join(self.log(job, follow=True)).strip().splitlines() or [""]
        with self._explained():
            succeeded = self._client.get_job_status(job) == "SUCCEEDED"
            self._client.delete_job(job)
        if not succeeded:
            raise InputError(f"On the cluster's head: {lines[-1].removeprefix('Error: ')}")
        return lines[-1]
