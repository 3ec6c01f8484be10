"""One writer to a study: by a file lock in a folder, and by a lease at a URI, where there are no locks."""

import contextlib
import secrets
import threading
import time
from collections.abc import Callable, Iterator

from filelock import FileLock, Timeout

from tune_ssl.errors import InputError, StorageError
from tune_ssl.paths import PARTIAL_SUFFIX, StoragePath
from tune_ssl.storage.schema import LOCK_FILE, PREDICTIONS_FOLDER

RENEWAL_SECONDS = 3.0
MISSED_RENEWALS = 5
"""A lease that stays unchanged through this many renewals belongs to a writer that died."""
_looking = threading.Lock()
"""Looking takes the lock for an instant, which another thread that looks would take for a search."""


def is_locked(study: StoragePath) -> bool:
    lock = study / LOCK_FILE
    if not lock.exists():
        return False
    if not lock.local:
        # Generous, as two machines' clocks are compared. A writer goes by whether the lease changes.
        return time.time() - lock.info().mtime.timestamp() < 4 * MISSED_RENEWALS * RENEWAL_SECONDS
    try:
        with _looking, FileLock(lock.local, timeout=0):
            return False
    except Timeout:
        return True
    except OSError:
        return False  # Nobody searches in a folder that can't be written.


@contextlib.contextmanager
def locked(study: StoragePath) -> Iterator[Callable[[], None]]:
    """Lock a study. Yield a check to call before each write, which raises if another writer has taken over."""
    with (_file_lock if study.local else _lease)(study) as check:
        for folder in study, study / PREDICTIONS_FOLDER:
            for name in folder.files():
                if name.startswith(".") and name.endswith(PARTIAL_SUFFIX):
                    (folder / name).delete()
        yield check


def _taken(study: StoragePath) -> InputError:
    return InputError(
        f"Another search is writing to {study}. Follow it with `tune-ssl status {study}`, "
        "or choose another folder with --study."
    )


@contextlib.contextmanager
def _file_lock(study: StoragePath) -> Iterator[Callable[[], None]]:
    """Hold the study's lock file. The system releases it if this process dies."""
    lock = FileLock((study / LOCK_FILE).path)
    try:
        study.system.create_dir(study.path)
        lock.acquire(timeout=0.5)  # `status` holds it for an instant.
    except Timeout:
        raise _taken(study) from None
    except OSError as error:
        raise InputError(f"Can't make a study at {study}: {error}. Choose another folder with --study.") from error
    try:
        yield lambda: None
    finally:
        lock.release()


@contextlib.contextmanager
def _lease(study: StoragePath) -> Iterator[Callable[[], None]]:
    lease = study / LOCK_FILE
    if earlier := lease.read():
        for _ in range(MISSED_RENEWALS):
            time.sleep(RENEWAL_SECONDS)
            if (now := lease.read()) is None:
                break
            if now != earlier:
                raise _taken(study)
    # Of two writers that start together, the one that writes last stays.
    lease.write(mine := secrets.token_hex(16).encode())
    time.sleep(RENEWAL_SECONDS / 3)
    if lease.read() != mine:
        raise _taken(study)

    def check() -> None:
        if not (lease.read() or b"").startswith(mine):
            raise StorageError(f"Another search took over {study} while this one was out of touch, so this one stops.")

    def renew() -> None:
        while not ended.wait(RENEWAL_SECONDS):
            with contextlib.suppress(StorageError):  # The search's own next write reports it.
                check()
                lease.write(mine + secrets.token_hex(8).encode())

    ended, renewing = threading.Event(), threading.Thread(target=renew, daemon=True)
    renewing.start()
    try:
        yield check
    finally:
        ended.set()
        renewing.join()
        with contextlib.suppress(StorageError):
            check()
            lease.delete()
