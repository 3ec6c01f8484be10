"""A process that trains several configurations' stages on one GPU.

Kernels of one process overlap, while processes only take turns. A configuration with few seeds has too few stages to
fill a GPU, so its Tune worker hands it to this actor and passes the results on.
"""

import os
import threading
import time
import traceback
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import ray

from tune_ssl.errors import InputError, StorageError
from tune_ssl.stages.trials import TrialGroup
from tune_ssl.training.config import History

if TYPE_CHECKING:
    from tune_ssl.stages.runner import TrialRunner

POLL_SECONDS = 0.001


class GpuActor:
    """Each configuration's calls come on a thread of their own. One runs at a time, since a capture allows no other."""

    def __init__(self, visible_gpu: str, cache_name: str):
        os.environ["CUDA_VISIBLE_DEVICES"] = visible_gpu  # Its Tune workers hold the GPU's shares.
        self._cache_name, self._turn = cache_name, threading.Lock()
        self._running: dict[str, tuple[TrialRunner, Generator[Any, None, None]]] = {}

    def start(self, owner: str, group: TrialGroup, dataset: list[Any], parallel_stages: int) -> None:
        """`dataset` holds a reference in Ray's object store."""
        with self._turn:
            from tune_ssl.stages.runner import TrialRunner
            from tune_ssl.tuning.cache_actor import connect

            cache = connect(self._cache_name)
            runner = TrialRunner(group, ray.get(dataset[0]), cache, owner, parallel_stages, self._let_others_run)
            self._running[owner] = runner, runner.events()

    def next_event(self, owner: str, with_curves: bool) -> tuple[Any, dict[tuple[str, int], History]]:
        """The runner's next event, or None after its last."""
        with self._turn:
            runner, events = self._running[owner]
            try:
                return next(events, None), runner.curves if with_curves else {}
            except (InputError, StorageError) as error:
                return error, {}
            except Exception:  # The runner lets through only what has ruined the process. Ray starts another.
                traceback.print_exc()
                os._exit(1)

    def stop(self, owner: str) -> None:
        while True:
            with self._turn:
                if owner not in self._running:
                    return
                if not self._running[owner][1].gi_running:  # type: ignore[attr-defined]
                    self._running.pop(owner)[1].close()
                    if not self._running:
                        import torch

                        torch.cuda.empty_cache()  # For a trial that is tried again with the whole GPU.
                    return
            time.sleep(POLL_SECONDS)

    def _let_others_run(self) -> None:
        self._turn.release()
        time.sleep(POLL_SECONDS)
        self._turn.acquire()
