"""The verbs that talk to a running cluster. `address` is its Jobs API, by default `ray dashboard`'s tunnel."""

import base64
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tune_ssl.analysis.standings import status_of
from tune_ssl.api.reading import report
from tune_ssl.api.searching import SpaceSource
from tune_ssl.cluster.session import scratch_folder
from tune_ssl.errors import InputError
from tune_ssl.paths import StoragePath
from tune_ssl.service.copying import archive, unpack
from tune_ssl.service.jobs import Jobs
from tune_ssl.service.submitting import head_command, on_the_head, pack
from tune_ssl.storage.reader import Results
from tune_ssl.study import Study
from tune_ssl.tuning.request import Request


def submit(space: SpaceSource, **options: Any) -> str:
    """Hand a search to a cluster, with `search`'s options, and return the name that its study has there."""
    request = Request.of(space, options)
    with scratch_folder() as folder:
        study, command = pack(request, folder)
        jobs = Jobs(request.address)
        if jobs.studies().get(study, {}).get("running"):
            raise InputError(f"{study} is running on this cluster. Stop it first, or choose another name with --study.")
        jobs.start(command, folder if any(folder.iterdir()) else None, study)
    return study


def studies(address: str | None = None) -> dict[str, dict[str, Any]]:
    """The studies submitted to a cluster, with the state of each one's latest job."""
    return Jobs(address).studies()


def logs(study: str, *, follow: bool = False, address: str | None = None) -> Iterator[str]:
    """What a submitted search has printed, in pieces; with `follow`, until it ends."""
    jobs = Jobs(address)
    return jobs.log(jobs.job_of(study), follow)


def stop(study: str, *, address: str | None = None) -> None:
    """Stop a submitted search, and wait until it has saved its results. Submitting it again resumes it."""
    jobs = Jobs(address)
    jobs.stop(jobs.job_of(study))


def status(study: str | Path, *, address: str | None = None) -> dict[str, Any]:
    """A study's progress and its best configuration so far, also while it runs. With `address`, ask that cluster."""
    if address:
        return json.loads(Jobs(address).answer(head_command("status --json", on_the_head(str(study)))))
    return status_of(Results.open(study))


def fetch(study: str, folder: str | Path | None = None, *, address: str | None = None) -> Study:
    """Copy a study from a cluster, or straight from its URI, to a folder here, and write its report."""
    if "://" in study and not address:
        content = archive(StoragePath.of(study))
    else:
        content = base64.b64decode(Jobs(address).answer(head_command("archive", on_the_head(study))))
    target = StoragePath.of(folder or Path("studies", Path(study.partition("?")[0]).name))
    unpack(content, target)
    report(fetched := Study.open(target))
    return fetched
