"""The stage cache as a Ray actor on the driver's node, so that workers need no shared disk."""

import contextlib
import functools
import secrets
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, cast

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tune_ssl.errors import StorageError
from tune_ssl.paths import StoragePath
from tune_ssl.stages.cache import StageCache


class CacheActor(StageCache):
    """The cache, and a key-value store through which the driver gives each worker its group and dataset."""

    def __init__(self, folder: StoragePath):
        super().__init__(folder)
        self._values: dict[str, Any] = {}

    def put(self, name: str, value: Any) -> None:
        self._values[name] = value

    def get(self, name: str) -> Any:
        return self._values[name]


@contextlib.contextmanager
def running_cache_actor(folder: StoragePath) -> Iterator[str]:
    """Start the actor, give its name, and kill it afterwards. Ray would wait for the garbage collector."""
    name = f"tune-ssl-cache-{secrets.token_hex(8)}"
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    actor: Any = ray.remote(CacheActor).options(name=name, num_cpus=0, scheduling_strategy=here).remote(folder)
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
