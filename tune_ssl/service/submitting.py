"""A search as a job: its command on the head, and the local files that travel with it."""

import shlex
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

import yaml

from tune_ssl.corpus.options import DataOptions
from tune_ssl.corpus.thesis import FOLDER_FILES
from tune_ssl.errors import InputError
from tune_ssl.imported.checkpoint import checkpoint_files, in_a_job, locate
from tune_ssl.imported.parts import Imports
from tune_ssl.paths import STUDIES_VARIABLE, local_path, without_secrets
from tune_ssl.spec.settings import is_import_path
from tune_ssl.spec.space import Space
from tune_ssl.spec.space_files import built_in_spaces, find_space
from tune_ssl.tables.files import visible_files
from tune_ssl.tuning.request import Request

MAX_SHIPPED_BYTES = 500 * 2**20
"""Ray takes no larger package."""


def on_the_head(place: str) -> str:
    """A study or cache as a word for the head's shell. A bare name goes with its studies, where it lasts."""
    if without_secrets(place) != place:
        raise InputError(
            "A job's command is visible to the cluster's users. Leave the key out of the URI, and give the head a role."
        )
    if "://" in place or place.startswith("/"):
        return shlex.quote(place)
    return f'"${{{STUDIES_VARIABLE}:-$HOME/studies}}"/{shlex.quote(place)}'


def head_command(*words: str) -> str:
    return " ".join(["python -m tune_ssl", *words])


def _imported_files(space: Space) -> Iterator[tuple[Path, Path]]:
    """Own classes, and weights at a path here, each with its path from the job's folder."""
    imports = Imports([space.folder] if space.folder else [])
    for name in "model", "pretext", "pretrained", "vectors":
        for value in {str(each) for design in space.designs for each in design.values_of(name) if each}:
            if name in ("model", "pretext"):
                code = imports.code(value) if is_import_path(value) else None
                yield from ((code.root / file, Path(file)) for file in code.files) if code else ()
            elif found := locate(value, imports.folders):
                files = checkpoint_files(found) if found.is_dir() else [found]
                yield from ((file, in_a_job(value) / file.relative_to(found)) for file in files)


def pack(request: Request, folder: Path) -> tuple[str, str]:
    """Copy the request's local files into `folder`. Return the study's name, and the command that uses them."""
    if request.hooks:
        raise InputError(f"{request.hooks[0]}= can't be submitted. Call search on the cluster's head, or leave it out.")
    copies: list[tuple[Path, Path]] = []

    def shipped(source: object, name: str) -> str:
        if not isinstance(source, str | Path):
            raise InputError("A table in memory can't be submitted. Save it as Parquet, and give its path.")
        path = local_path(source)
        if not path.exists():
            return str(source)  # A Hub id, or a path on the head.
        target = Path(name, path.resolve().name)
        if path.is_dir():
            files = (
                [path / file for file in FOLDER_FILES if (path / file).is_file()]
                if name == "data"
                else visible_files(path)
            )
            copies.extend((file, target / file.relative_to(path)) for file in files)
        else:
            copies.append((path, target))
        return str(target)

    space = request.space
    if isinstance(space, Mapping):
        (folder / (space := "custom.yaml")).write_text(yaml.safe_dump(dict(request.space)), "utf-8")  # type: ignore[arg-type]
    elif str(space) not in built_in_spaces():
        space = shipped(find_space(space), "space")
    data: DataOptions = request.data.map_sources(shipped)
    copies += _imported_files(request.resolved_space)
    if (size := sum(file.stat().st_size for file, _ in copies)) > MAX_SHIPPED_BYTES:
        raise InputError(
            f"The data is {size / 2**20:,.0f} MiB, and a job can carry {MAX_SHIPPED_BYTES // 2**20}. "
            "Copy it to the head with `ray rsync-up`, and give its path there."
        )
    for source, target in copies:
        (folder / target).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / target)

    study = str(request.study or request.resolved_space.name)
    places = ["--study", on_the_head(study), *(["--cache", on_the_head(str(request.cache))] if request.cache else [])]
    words = request.words(space=space, data=data, study=None, cache=None, address=None)
    return study, head_command(shlex.join(words), *places)
