"""A private Ray on this machine that listens on loopback only and contacts nobody.

Left alone, Ray listens on every interface, and its API server queries the metadata addresses of three clouds even
with usage reports off.
"""

import contextlib
import logging
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

_SAFE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Loopback only, on Linux too.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}

_TUNE = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    # The study's folder is the truth, so Tune's own snapshots, which grow with every trial, are of no use.
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),
}

WORKER_ENVIRONMENT = {
    # glibc gives large blocks back to the kernel after every step, and faulting them in again is slow.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**33),
    "MALLOC_ARENA_MAX": "1",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}

# Ray reads its token once in a process, so every start there has to use the same one.
_TOKEN = secrets.token_hex(32)

MAX_TEMP_PATH = 43
"""Ray appends up to 64 bytes to make the path of a socket, which may have 107."""


@contextlib.contextmanager
def ray_session(cpus: int, gpus: int) -> Iterator[Path]:
    """Start a private Ray, unless this process is connected to one, and yield a scratch folder."""
    short_enough = len(os.fsencode(tempfile.gettempdir())) + len("/tune-ssl-12345678") <= MAX_TEMP_PATH
    with (
        tempfile.TemporaryDirectory(
            prefix="tune-ssl-", dir=None if short_enough else "/tmp", ignore_cleanup_errors=True
        ) as scratch,
        mock.patch.dict(os.environ, _TUNE),
        contextlib.nullcontext() if _connected() else _private_ray(cpus, gpus, scratch),
    ):
        yield Path(scratch)


def _connected() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


@contextlib.contextmanager
def _private_ray(cpus: int, gpus: int, scratch: str) -> Iterator[None]:
    tuned = {name: value for name, value in WORKER_ENVIRONMENT.items() if name not in os.environ}
    with mock.patch.dict(os.environ, {**_SAFE, **tuned, "RAY_AUTH_TOKEN": _TOKEN}):
        import ray
        from ray._private import node, ray_constants

        with (
            # The variable comes too late if Ray was imported before.
            mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
            mock.patch.object(node.Node, "start_api_server", lambda self, **options: None),
        ):
            try:
                ray.init(
                    address="local",
                    num_cpus=cpus,
                    num_gpus=gpus,
                    include_dashboard=False,
                    logging_level=logging.WARNING,
                    _temp_dir=scratch,
                )
                yield
            finally:
                ray.shutdown()
