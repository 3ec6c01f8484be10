"""Finished stages on disk, by key, shared between studies."""

import contextlib
import io
import json
import os
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path

from tune_ssl.files import PARTIAL_SUFFIX, write_atomically
from tune_ssl.training.record import Epoch, History

FINISHED, UNFINISHED = ".stage", ".checkpoint"
_KEY = "[0-9a-f]" * 32
_ABANDONED_SECONDS = 3600


@dataclass(frozen=True)
class Entry:
    history: History
    parameters: int
    tensors: bytes = b""
    """As safetensors: the encoder of a finished pretraining, or the whole state in a checkpoint."""


class StageCache:
    """A folder with one zip file for each entry. Zip's checksums show damage, and a damaged entry counts as absent."""

    def __init__(self, folder: Path):
        self.folder = folder

    def has(self, key: str) -> bool:
        return (self.folder / (key + FINISHED)).exists()

    def read(self, key: str, kind: str = FINISHED) -> Entry | None:
        path = self.folder / (key + kind)
        try:
            with zipfile.ZipFile(path) as archive:
                result, tensors = json.loads(archive.read("result.json")), archive.read("tensors.safetensors")
            history = History([Epoch(*epoch) for epoch in result["epochs"]], result["seconds"])
            entry = Entry(history, result["parameters"], tensors) if result["key"] == key else None
        except Exception:  # Damage shows as any of a dozen errors, depending on the byte.
            return None
        with contextlib.suppress(OSError):
            os.utime(path)  # Pruning goes by last use.
        return entry

    def write(self, key: str, entry: Entry, kind: str = FINISHED) -> None:
        history, content = entry.history, io.BytesIO()
        result = {"key": key, "epochs": history.epochs, "seconds": history.seconds, "parameters": entry.parameters}
        with zipfile.ZipFile(content, "w") as archive:
            archive.writestr("result.json", json.dumps(result))
            archive.writestr("tensors.safetensors", entry.tensors)
        write_atomically(self.folder / (key + kind), content.getvalue())

    def drop_checkpoint(self, key: str) -> None:
        (self.folder / (key + UNFINISHED)).unlink(missing_ok=True)

    def usage(self) -> dict[str, int]:
        files = self._files()
        counts = {kind: sum(path.suffix == kind for path in files) for kind in (FINISHED, UNFINISHED)}
        size = sum(status.st_size for status in files.values())
        return {"stages": counts[FINISHED], "checkpoints": counts[UNFINISHED], "bytes": size}

    def prune(self, keep_bytes: int) -> int:
        """Delete entries until the rest fit in `keep_bytes`, and return the bytes freed.

        Weights go first, least recently used first: the results of labeled stages save as much time in far less room.
        """
        files = self._files()
        excess = sum(status.st_size for status in files.values()) - keep_bytes
        freed = 0
        for path, status in sorted(files.items(), key=lambda item: (item[1].st_size < 100_000, item[1].st_mtime)):
            if freed < excess or path.suffix == PARTIAL_SUFFIX:
                path.unlink(missing_ok=True)
                freed += status.st_size
        return freed

    def _files(self) -> dict[Path, os.stat_result]:
        """The cache's own files, and no others that the folder may hold. A search may be changing them."""
        files = {}
        for pattern in _KEY + FINISHED, _KEY + UNFINISHED, f".{_KEY}.*{PARTIAL_SUFFIX}":
            for path in self.folder.glob(pattern):
                with contextlib.suppress(FileNotFoundError):
                    status = path.stat()
                    if path.suffix != PARTIAL_SUFFIX or time.time() - status.st_mtime > _ABANDONED_SECONDS:
                        files[path] = status
        return files
