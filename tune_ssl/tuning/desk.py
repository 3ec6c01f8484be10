"""The actor that workers call on the driver's node, so that they need no shared disk."""

import contextlib
import functools
import secrets
from collections.abc import Iterator
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tune_ssl.errors import StorageError
from tune_ssl.places import Place
from tune_ssl.trial.cache import StageCache
from tune_ssl.trial.claims import Claims


class Desk(Claims):
    """The cache's claims, and a board where the driver leaves what a trial needs to know."""

    def __init__(self, cache: Place):
        super().__init__(StageCache(cache))
        self._board: dict[str, Any] = {}

    def post(self, name: str, value: Any) -> None:
        self._board[name] = value

    def look_up(self, name: str) -> Any:
        return self._board.get(name)


class DeskClient:
    """A `Desk` elsewhere, whose methods are called as if it were here."""

    def __init__(self, name: str, actor: Any = None):
        self.name, self._actor = name, actor or ray.get_actor(name)

    @classmethod
    @contextlib.contextmanager
    def open(cls, cache: Place) -> Iterator["DeskClient"]:
        """Run a desk. Left to itself, it would live until the garbage collector finds its last client."""
        name = f"tune-ssl-desk-{secrets.token_hex(8)}"
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        actor: Any = ray.remote(Desk).options(name=name, num_cpus=0, scheduling_strategy=here).remote(cache)
        try:
            yield cls(name, actor)
        finally:
            ray.kill(actor)

    def __getattr__(self, method: str) -> Any:
        return functools.partial(self._call, method)

    def _call(self, method: str, *arguments: Any) -> Any:
        try:
            return ray.get(getattr(self._actor, method).remote(*arguments))
        except StorageError as error:
            raise StorageError(str(getattr(error, "cause", error))) from None
