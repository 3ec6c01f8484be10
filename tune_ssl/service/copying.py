"""A study's folder as one archive, to bring it from a cluster or a URI to this machine."""

import io
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path

from tune_ssl.cluster.session import scratch_folder
from tune_ssl.errors import InputError
from tune_ssl.paths import StoragePath
from tune_ssl.storage.locking import locked
from tune_ssl.storage.reader import Results
from tune_ssl.storage.schema import DESCRIPTION_FILE, PROGRESS_FILE, REPORT_FILE, TRIAL_TABLES
from tune_ssl.storage.writer import check_is_free


def archive(study: StoragePath) -> bytes:
    """All but the page, which is drawn again from the tables."""
    opened = Results.open(study)
    copied = json.dumps(opened.progress | {"copied": True}) if opened.running else None
    # The reverse of the order of writing, as in reading a study that runs.
    last = {f"{name}.parquet": place for place, name in enumerate(reversed(TRIAL_TABLES), start=1)}

    def names() -> Iterator[str]:
        others = (name for name in study.files(recursive=True) if "predictions.parquet" not in name)
        yield from sorted(others, key=lambda name: last.get(Path(name).name, 0))
        yield from (name for name in study.files(recursive=True) if "predictions.parquet" in name)

    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as packed:
        for name in names():
            if (
                not Path(name).name.startswith(".")
                and name != REPORT_FILE
                and (file := (study / name).read()) is not None
            ):
                packed.writestr(name, copied if copied and name == PROGRESS_FILE else file)
    return content.getvalue()


def unpack(content: bytes, target: StoragePath) -> None:
    """An earlier copy is brought up to date. A folder with results that the archive lacks is left alone."""
    with scratch_folder() as scratch, zipfile.ZipFile(io.BytesIO(content)) as packed:
        packed.extractall(scratch)
        fetched = Results.open(scratch)
        if (target / DESCRIPTION_FILE).exists():
            here = Results.open(target)
            same_data = here.description["data"]["fingerprints"] == fetched.description["data"]["fingerprints"]
            if not (same_data and here.trials.trial_id.isin(fetched.trials.trial_id).all()):
                raise InputError(
                    f"{target} holds results that the fetched study lacks. Name another folder to fetch into."
                )
        else:
            check_is_free(target)
        with locked(target):
            for name in reversed(packed.namelist()):
                if (scratch / name).resolve().is_relative_to(scratch.resolve()):
                    (target / name).write((scratch / name).read_bytes())
