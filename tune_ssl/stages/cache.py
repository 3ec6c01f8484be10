"""The results of stages on disk, by key, shared between studies."""

import contextlib
import io
import json
import os
import re
import threading
import time
import zipfile
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from pyarrow import fs

from tune_ssl.paths import PARTIAL_SUFFIX, StoragePath
from tune_ssl.stages.stage import PREDICTIONS
from tune_ssl.training.config import Epoch, History

HISTORY, CHECKPOINT = ".stage", ".checkpoint"
_OWN_NAME = re.compile(rf"\.?[0-9a-f]{{32}}({HISTORY}|{CHECKPOINT}|\.\w+\.artifact)(\.\w+{PARTIAL_SUFFIX})?")
_ABANDONED_SECONDS = 3600


@dataclass(frozen=True)
class StageResult:
    history: History
    parameters: int
    artifacts: dict[str, bytes] = field(default_factory=dict)
    """By name, as safetensors. A stage that diverged has none."""


def file_names(key: str, artifacts: Collection[str] = ()) -> list[str]:
    """The files of a stage's history and of these artifacts. Each can be dropped alone."""
    return [key + HISTORY, *(f"{key}.{name}.artifact" for name in artifacts)]


class StageCache:
    """A folder of zip files, whose checksums show damage. A damaged file counts as absent.

    It also holds the locks that keep a search from training a stage twice. A search has one `StageCache`, which
    any thread may call.
    """

    def __init__(self, folder: str | os.PathLike[str] | StoragePath):
        self.folder = StoragePath.of(folder)
        self._owners: dict[str, str] = {}
        self._changing = threading.Lock()

    def read(self, key: str, artifacts: Collection[str] = ()) -> StageResult | None:
        """A finished stage with these artifacts, or None if it has to run for one of them."""
        history_file, *artifact_files = file_names(key, artifacts)
        if not (result := self._read_file(history_file)) or result.history.diverged:
            return result
        for file in artifact_files:
            if not (part := self._read_file(file)):
                return None
            result.artifacts.update(part.artifacts)
        return result

    def write(self, key: str, result: StageResult) -> None:
        history_file, *artifact_files = file_names(key, result.artifacts)
        for file, (name, content) in zip(artifact_files, result.artifacts.items(), strict=True):
            self._write_file(file, replace(result, artifacts={name: content}))
        self._write_file(history_file, replace(result, artifacts={}))
        self.release(key)

    def try_lock(self, key: str, owner: str) -> bool:
        """Whether `owner` now holds the stage's lock. While another does, it doesn't."""
        with self._changing:
            if is_free := key not in self._owners:
                self._owners[key] = owner
        return is_free

    def release(self, key: str) -> None:
        with self._changing:
            self._owners.pop(key, None)

    def release_all(self, owner: str) -> None:
        """Release the locks of an owner that has ended or died. Whoever waits for one of them takes it over."""
        with self._changing:
            self._owners = {key: holder for key, holder in self._owners.items() if holder != owner}

    def read_checkpoint(self, key: str) -> StageResult | None:
        return self._read_file(key + CHECKPOINT)

    def write_checkpoint(self, key: str, state: StageResult) -> None:
        self._write_file(key + CHECKPOINT, state)

    def drop_checkpoint(self, key: str) -> None:
        (self.folder / (key + CHECKPOINT)).delete()

    def usage(self) -> dict[str, int]:
        files = self.files()
        stages, checkpoints = (sum(name.endswith(suffix) for name in files) for suffix in (HISTORY, CHECKPOINT))
        return {"stages": stages, "checkpoints": checkpoints, "bytes": sum(info.size for info in files.values())}

    def prune(self, keep_bytes: int) -> int:
        """Delete files until the rest fit in `keep_bytes`, and return the bytes freed.

        The least recently used go first, and histories and predictions last: they save as much time in less room.
        """
        files, freed = self.files(), 0
        excess = sum(info.size for info in files.values()) - keep_bytes
        for name, info in sorted(files.items(), key=lambda item: (_is_result(*item), item[1].mtime_ns)):
            if freed < excess or name.endswith(PARTIAL_SUFFIX):
                (self.folder / name).delete()
                freed += info.size
        return freed

    def files(self) -> dict[str, fs.FileInfo]:
        """The cache's own files, and no others that the folder may hold, nor one that is being written."""
        return {
            name: info
            for name, info in self.folder.files().items()
            if _OWN_NAME.fullmatch(name)
            and (not name.endswith(PARTIAL_SUFFIX) or time.time() - info.mtime_ns / 1e9 > _ABANDONED_SECONDS)
        }

    def _read_file(self, name: str) -> StageResult | None:
        if (content := (file := self.folder / name).read()) is None:
            return None
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                members = {member: archive.read(member) for member in archive.namelist()}
            header = json.loads(members.pop("result.json"))
            history = History(
                [Epoch(*epoch) for epoch in header["epochs"]], header["seconds"], header.get("gpu_paths", [])
            )
            is_whole = header["file"] == name and header["artifacts"] == list(members)
        except Exception:  # Damage shows as any of a dozen errors, depending on the byte.
            return None
        if file.local:
            with contextlib.suppress(OSError):
                os.utime(file.local)  # Pruning goes by last use.
        return StageResult(history, header["parameters"], members) if is_whole else None

    def _write_file(self, name: str, result: StageResult) -> None:
        header = {"file": name, "parameters": result.parameters, "artifacts": list(result.artifacts)}
        with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
            archive.writestr("result.json", json.dumps(header | vars(result.history)))
            for member, tensors in result.artifacts.items():
                archive.writestr(member, tensors)
        (self.folder / name).write(content.getvalue())


def _is_result(name: str, info: fs.FileInfo) -> bool:
    return (name.endswith(HISTORY) and info.size < 100_000) or name.endswith(f".{PREDICTIONS}.artifact")
