"""Writing a file so that a reader, or a crash, sees all of it or none."""

import contextlib
import os
import secrets
from pathlib import Path

from tune_ssl.errors import StorageError

PARTIAL_SUFFIX = ".partial"


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise StorageError(
            f"Could not write {path}: {error.strerror}. Results written so far are whole. Free some space "
            "(`tune-ssl cache --prune` can) or make the folder writable, then run the same command again."
        ) from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
