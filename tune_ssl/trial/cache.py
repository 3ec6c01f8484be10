"""Finished stages on disk, by key, shared between studies."""

import contextlib
import io
import json
import os
import re
import time
import zipfile
from dataclasses import dataclass

from pyarrow import fs

from tune_ssl.places import PARTIAL_SUFFIX, Place
from tune_ssl.training.record import Epoch, History

FINISHED, UNFINISHED = ".stage", ".checkpoint"
_OWN_NAME = re.compile(rf"\.?[0-9a-f]{{32}}({FINISHED}|{UNFINISHED})(\.\w+{PARTIAL_SUFFIX})?")
_ABANDONED_SECONDS = 3600


@dataclass(frozen=True)
class Entry:
    history: History
    parameters: int
    tensors: bytes = b""
    """As safetensors: the weights that a finished stage keeps, or the whole state in a checkpoint."""


class StageCache:
    """A folder with one zip file for each entry. Zip's checksums show damage, and a damaged entry counts as absent."""

    def __init__(self, folder: str | os.PathLike[str] | Place):
        self.folder = Place.of(folder)

    def finished_keys(self) -> set[str]:
        return {name.removesuffix(FINISHED) for name in self._files() if name.endswith(FINISHED)}

    def read(self, key: str, kind: str = FINISHED) -> Entry | None:
        file = self.folder / (key + kind)
        if (content := file.read()) is None:
            return None
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                result, tensors = json.loads(archive.read("result.json")), archive.read("tensors.safetensors")
            history = History([Epoch(*epoch) for epoch in result["epochs"]], result["seconds"])
            entry = Entry(history, result["parameters"], tensors) if result["key"] == key else None
        except Exception:  # Damage shows as any of a dozen errors, depending on the byte.
            return None
        if file.local:
            with contextlib.suppress(OSError):
                os.utime(file.local)  # Pruning goes by last use.
        return entry

    def write(self, key: str, entry: Entry, kind: str = FINISHED) -> None:
        history, content = entry.history, io.BytesIO()
        result = {"key": key, "epochs": history.epochs, "seconds": history.seconds, "parameters": entry.parameters}
        with zipfile.ZipFile(content, "w") as archive:
            archive.writestr("result.json", json.dumps(result))
            archive.writestr("tensors.safetensors", entry.tensors)
        (self.folder / (key + kind)).write(content.getvalue())

    def drop_checkpoint(self, key: str) -> None:
        (self.folder / (key + UNFINISHED)).delete()

    def usage(self) -> dict[str, int]:
        files = self._files()
        counts = {kind: sum(name.endswith(kind) for name in files) for kind in (FINISHED, UNFINISHED)}
        size = sum(info.size for info in files.values())
        return {"stages": counts[FINISHED], "checkpoints": counts[UNFINISHED], "bytes": size}

    def prune(self, keep_bytes: int) -> int:
        """Delete entries until the rest fit in `keep_bytes`, and return the bytes freed.

        Weights go first, least recently used first: the results of labeled stages save as much time in far less room.
        """
        files = self._files()
        excess = sum(info.size for info in files.values()) - keep_bytes
        freed = 0
        for name, info in sorted(files.items(), key=lambda item: (item[1].size < 100_000, item[1].mtime_ns)):
            if freed < excess or name.endswith(PARTIAL_SUFFIX):
                (self.folder / name).delete()
                freed += info.size
        return freed

    def _files(self) -> dict[str, fs.FileInfo]:
        """The cache's own files, and no others that the folder may hold, nor one that is being written."""
        return {
            name: info
            for name, info in self.folder.files().items()
            if _OWN_NAME.fullmatch(name)
            and (not name.endswith(PARTIAL_SUFFIX) or time.time() - info.mtime_ns / 1e9 > _ABANDONED_SECONDS)
        }
