"""Joining a cluster, or starting a private Ray that listens on loopback only and contacts nobody.

Left alone, Ray listens on every interface, and its API server queries the metadata addresses of three clouds even
with usage reports off.
"""

import contextlib
import logging
import os
import secrets
import socket
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from tune_ssl.cluster import ray_internals
from tune_ssl.errors import InputError, StorageError
from tune_ssl.patching import environment, replaced
from tune_ssl.paths import StoragePath

_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",  # Only a trial's results at rungs and at its end have scores.
    # The study's folder is the truth, so Tune's own snapshots, which grow with every trial, are of no use.
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),
}

_PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Loopback only, on Linux too.
    "RAY_AUTH_MODE": "token",
    # Tune's workers have an environment of their own, so those that Ray starts in advance would never be used.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    # Ray reads its token once in a process, so every start there has to use the same one.
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
}

WORKER_ENVIRONMENT = {
    # glibc gives large blocks back to the kernel after every step, and faulting them in again is slow.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**33),
    "MALLOC_ARENA_MAX": "1",
    # Small blocks that linger between the large ones would make that heap grow to gigabytes. They are those in
    # glibc's own caches, and the kernels that oneDNN compiles for every shape of a product in bf16.
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0",
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "256",
    "LRU_CACHE_CAPACITY": "16",
}

MAX_TEMP_PATH = 43
"""Ray appends up to 64 bytes to make the path of a socket, which may have 107."""
REACH_SECONDS = 3


def is_connected() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def find_cluster(given: str | None) -> str | None:
    """The cluster to join: the given one, or the one that this machine heads. None means a private Ray."""
    address = given or os.environ.get("RAY_ADDRESS") or None
    if address == "local" or is_connected():
        return None
    if address in (None, "auto"):
        headed = ray_internals.head_address()
        if headed and _answers(headed):
            return headed
        if address:
            raise InputError("--address auto: this machine runs no Ray cluster. Leave the option out to search here.")
        return None
    if "://" in address:
        raise InputError(
            f"{address} is the address of a cluster's Jobs API or client server. "
            "Hand it a search with `tune-ssl submit`, or pass --address local to search on this machine."
        )
    if not _answers(address):
        raise InputError(f"No Ray cluster answers at {address}. Give its head as HOST:PORT, or pass --address local.")
    return address


def _answers(address: str) -> bool:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), REACH_SECONDS).close()
    except (OSError, ValueError, OverflowError):
        return False
    return True


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    short_enough = len(os.fsencode(tempfile.gettempdir())) + len("/tune-ssl-12345678") <= MAX_TEMP_PATH
    with tempfile.TemporaryDirectory("", "tune-ssl-", None if short_enough else "/tmp", True) as scratch:
        yield Path(scratch)


@contextlib.contextmanager
def ray_session(address: str | None = None, cpus: int = 0, gpus: int = 0) -> Iterator[None]:
    """Use the Ray that this process is connected to; or else join `address`; or else start a private one."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(environment(_QUIET))
        if is_connected():
            yield
            return
        if not address:
            tuned = {name: value for name, value in WORKER_ENVIRONMENT.items() if name not in os.environ}
            stack.enter_context(environment(_PRIVATE | tuned))
        import ray

        stack.enter_context(ray_internals.quiet_start())
        stack.callback((logger := logging.getLogger(ray.__name__)).setLevel, logger.level)
        if address:
            options: dict[str, Any] = {"address": address}
        else:
            stack.enter_context(ray_internals.loopback_only())
            stack.enter_context(ray_internals.no_autoscaler())
            stack.enter_context(ray_internals.quick_end())
            options = {"address": "local", "num_cpus": cpus, "num_gpus": gpus, "include_dashboard": False}
            options["_temp_dir"] = str(stack.enter_context(scratch_folder()))
        stack.callback(_shut_down, options.get("_temp_dir"))
        try:
            ray.init(logging_level=logging.WARNING, **options)
        except (ray.exceptions.AuthenticationError, ConnectionError, RuntimeError) as error:
            if not address:
                raise
            raise InputError(f"The cluster at {address} can't be joined: {error}") from error
        yield


@contextlib.contextmanager
def logging_to(log: StoragePath) -> Iterator[None]:
    """Send what Ray, its workers and tune-ssl log to a file. At a URI, that is added to when the search ends."""
    import ray  # On import it gives its logger a handler that holds on to standard error.

    with contextlib.ExitStack() as stack:
        if not (path := log.local):
            path = stack.enter_context(scratch_folder()) / log.name
            stack.callback(_append, path, log)
        elif path.is_symlink():  # In someone else's study, it could point at any file of the user's.
            path.unlink()
        file = stack.enter_context(path.open("a", encoding="utf-8", buffering=1))
        stack.enter_context(ray_internals.worker_output_to(file))
        for logger in map(logging.getLogger, (ray.__name__, "tune_ssl")):
            stack.enter_context(replaced(logger, "handlers", [logging.StreamHandler(file)]))
            stack.enter_context(replaced(logger, "propagate", False))
        # It warns that the result files are missing which `_QUIET` turns off.
        stack.enter_context(replaced(logging.getLogger("ray.tune.analysis.experiment_analysis"), "disabled", True))
        yield


def _append(path: Path, log: StoragePath) -> None:
    with contextlib.suppress(StorageError):
        log.write((log.read() or b"") + path.read_bytes())


def _shut_down(folder: str | None) -> None:
    """Leave Ray. A private one in `folder` only signals its workers, so those that are starting or stuck are killed."""
    import ray

    family: list[psutil.Process] = []
    for child in psutil.Process().children() if folder else ():
        with contextlib.suppress(psutil.Error):
            if any(str(folder) in word for word in child.cmdline()):
                family += [child, *child.children(recursive=True)]
    ray.shutdown()
    for process in family:
        with contextlib.suppress(psutil.Error):
            process.kill()
