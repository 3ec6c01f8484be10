"""The stage cache as a Ray actor on the driver's node, so that workers need no shared disk."""

import contextlib
import functools
import secrets
from collections import Counter
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple, cast

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tune_ssl.cluster.resources import MOST_GROUPS_A_GPU, PROCESSES_A_GPU
from tune_ssl.errors import StorageError
from tune_ssl.paths import StoragePath
from tune_ssl.stages.cache import StageCache
from tune_ssl.stages.trials import TrialGroup
from tune_ssl.tuning.gpu_actor import GpuActor

CALLS_AT_ONCE = 64
"""So that a slow transfer of weights holds up no other worker."""


class Assignment(NamedTuple):
    """What the driver leaves in the cache actor for a group's worker. It is here so that the actor loads no Tune."""

    group: TrialGroup
    dataset: Any
    """A reference in Ray's object store."""
    expected_versions: dict[str, str] | None
    reports_epochs: bool
    may_get_more_cores: bool
    shares_process: bool = False
    """Whether it trains in a `GpuActor`."""


class CacheActor(StageCache):
    """The cache, and a key-value store through which the driver gives each worker its group and dataset.

    It also owns the search's GPU actors, which so end with it.
    """

    def __init__(self, folder: StoragePath, name: str = ""):
        super().__init__(folder)
        self._name, self._workers = name, Counter[tuple[str, str]]()
        self._gpu_actors: dict[tuple[str, str, int], Any] = {}
        self._values: dict[str, Any] = {}

    def put(self, name: str, value: Any) -> None:
        self._values[name] = value

    def get(self, name: str) -> Any:
        return self._values[name]

    def gpu_actor(self, node: str, visible_gpu: str) -> Any:
        """The actor for a new worker on that GPU. Its workers get the GPU's actors in turn."""
        with self._changing:
            self._workers[node, visible_gpu] += 1
            key = node, visible_gpu, self._workers[node, visible_gpu] % PROCESSES_A_GPU
            if key not in self._gpu_actors:
                there = NodeAffinitySchedulingStrategy(node, soft=False)
                options = {"num_cpus": 0, "max_concurrency": 4 * MOST_GROUPS_A_GPU, "max_restarts": -1}
                actor: Any = ray.remote(GpuActor).options(**options, scheduling_strategy=there)
                self._gpu_actors[key] = actor.remote(visible_gpu, self._name)
        return self._gpu_actors[key]

    def release_all(self, owner: str) -> None:
        super().release_all(owner)
        for actor in list(self._gpu_actors.values()):
            actor.stop.remote(owner)


@contextlib.contextmanager
def running_cache_actor(folder: StoragePath) -> Iterator[str]:
    """Start the actor, give its name, and kill it afterwards. Ray would wait for the garbage collector."""
    name = f"tune-ssl-cache-{secrets.token_hex(8)}"
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    options: dict[str, Any] = {"num_cpus": 0, "max_concurrency": CALLS_AT_ONCE, "scheduling_strategy": here}
    actor: Any = ray.remote(CacheActor).options(name=name, **options).remote(folder, name)
    try:
        yield name
    finally:
        ray.kill(actor)


@functools.lru_cache(1)
def connect(name: str) -> CacheActor:
    """The actor of that name, with methods that are called as if it were in this process."""
    actor = ray.get_actor(name)

    def call(method: str, *arguments: Any) -> Any:
        try:
            return ray.get(getattr(actor, method).remote(*arguments))
        except StorageError as error:
            raise StorageError(str(getattr(error, "cause", error))) from None

    return cast(CacheActor, SimpleNamespace(**{method: functools.partial(call, method) for method in dir(CacheActor)}))
