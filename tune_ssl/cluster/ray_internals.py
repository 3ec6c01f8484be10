"""Every use of Ray's private parts. They are why its version is pinned exactly, and the manual lists each."""

import contextlib
from collections.abc import Iterator
from typing import IO

from tune_ssl.patching import replaced


@contextlib.contextmanager
def quiet_start() -> Iterator[None]:
    """Keep `ray.init` from taking over SIGTERM, and from building a runtime environment under `uv run`."""
    from ray._private import ray_constants, utils

    with (
        # Its handler would exit in the middle of the start, past the search's own orderly stop.
        replaced(utils, "set_sigterm_handler", lambda handler: None),
        replaced(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
    ):
        yield


@contextlib.contextmanager
def loopback_only() -> Iterator[None]:
    """Keep a new Ray on loopback, and without the API server that queries cloud metadata addresses."""
    from ray._private import node, ray_constants

    with (
        # Ray reads the variable for this when it is imported, which may have been before.
        replaced(ray_constants, "ENABLE_RAY_CLUSTER", False),
        replaced(node.Node, "start_api_server", lambda self, **options: None),
    ):
        yield


def no_autoscaler() -> contextlib.AbstractContextManager[None]:
    """Start a private Ray without that process, which has nothing to scale and delays the others."""
    from ray._private.node import Node

    return replaced(Node, "start_monitor", lambda self: None)


def quick_end() -> contextlib.AbstractContextManager[None]:
    """Have `ray.shutdown` kill a private Ray's processes. They have nothing to save, and take a second to end."""
    from ray._private.node import Node

    kill = Node.kill_all_processes
    return replaced(Node, "kill_all_processes", lambda self, **given: kill(self, **given | {"allow_graceful": False}))


def no_callback_tags() -> contextlib.AbstractContextManager[None]:
    """Keep Tune from importing MLflow and W&B, which takes seconds, for a usage report that is never sent."""
    from ray.air._internal import usage

    return replaced(usage, "tag_callbacks", lambda callbacks: None)


def worker_output_to(file: IO[str]) -> contextlib.AbstractContextManager[None]:
    """Send what workers print to a file, and not to this process's standard streams."""
    from ray._private import worker

    print_logs = worker.print_worker_logs
    return replaced(worker, "print_worker_logs", lambda lines, _, *options: print_logs(lines, file, *options))


def head_address() -> str | None:
    """The address that `ray start` left on this machine. It outlives a crash."""
    from ray._private.utils import read_ray_address

    return read_ray_address()


def cpus_and_memory() -> tuple[int, int]:
    """This machine's cores and bytes, within a container's limits."""
    from ray._common.utils import get_system_memory
    from ray._private.utils import get_num_cpus

    return int(get_num_cpus(override_docker_cpu_warning=True)), get_system_memory()
