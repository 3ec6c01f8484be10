"""The hardware that a search has, and each running configuration's part of it."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from tune_ssl.cluster.ray_internals import cpus_and_memory
from tune_ssl.corpus.dataset import Dataset
from tune_ssl.errors import InputError
from tune_ssl.stages.costs import memory_bytes, weight_bytes
from tune_ssl.stages.stage import Stage
from tune_ssl.training.config import PLAIN_CPU, Hardware
from tune_ssl.wording import count, size

MAX_GPU_STAGES = 8
"""Of one process."""
PROCESSES_A_GPU = 2
"""Processes only take turns on a GPU, but one can train while the other builds and captures its graphs."""
MOST_GROUPS_A_GPU = 8
SURVEY_GPUS = 0.01
"""The share of a GPU that surveying a worker takes. Trials on a cluster leave room for it."""
USABLE_MEMORY = 0.7
PROCESS_BYTES = 2**29
"""What a worker takes before it trains anything."""


@dataclass(frozen=True)
class TrialResources:
    """What each running configuration gets."""

    cpus: float
    gpus: float
    parallel_stages: int
    concurrency: int
    """Configurations that run at once."""
    spare_stages: int = 0
    """On a CPU, the most stages at once on the machine. The last running configurations divide these among them."""
    shares_process: bool = False
    """Whether a GPU's configurations train in `PROCESSES_A_GPU` processes, and not each in its own."""


@dataclass(frozen=True)
class Cluster:
    """Where trials run: this machine, or a Ray cluster, taken as `nodes` copies of its smallest worker."""

    cpus: int
    memory: int
    gpus: int = 0
    gpu_memory: int = 0
    """Of the smallest GPU."""
    nodes: int = 1
    hardware: Hardware = PLAIN_CPU
    time_on_worker: Callable[[Mapping[Stage, Dataset]], dict[Stage, float]] | None = None
    """On a Ray cluster, measures the seconds of each stage's epoch."""

    @classmethod
    def local(cls, precision: str = "auto", device: str = "auto") -> "Cluster":
        from tune_ssl.training.hardware import detect, gpu_memories

        cpus, memory = cpus_and_memory()
        allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else cpus  # Ray ignores this mask.
        cards, hardware = gpu_memories(device), detect(precision, device)
        return cls(max(1, min(allowed, cpus)), memory, len(cards), min(cards, default=0), hardware=hardware)

    def __str__(self) -> str:
        return count(self.nodes * (self.gpus or self.cpus), "GPU" if self.gpus else "CPU core")

    @property
    def is_remote(self) -> bool:
        return self.time_on_worker is not None

    def check_fits(self, stage: Stage, dataset: Dataset) -> None:
        """Refuse a stage that is too large. A GPU that runs out says so, so there only the weights decide."""
        needed = weight_bytes(stage, dataset) if self.gpus else memory_bytes(stage, dataset)
        if needed > (there := self.gpu_memory if self.gpus else self.memory):
            network = stage.network
            raise InputError(
                f"Training model={network.model} with embedding_size={network.embedding_size}, "
                f"hidden_size={network.hidden_size}, layers={network.layers} and batches of {stage.config.batch_size} "
                f"needs about {size(needed)}, and {'the GPU' if self.gpus else 'the machine'} has {size(there)}. "
                f"Lower one of those, or max_length{', or --folds' * (stage.folds > 1)}."
            )

    def divide(
        self,
        groups: int,
        stage_bytes: int,
        cpus: int | None = None,
        gpus: float | None = None,
        seeds: int = MAX_GPU_STAGES,
    ) -> TrialResources:
        """Size so many configurations, whose largest stage needs `stage_bytes`. The user may fix `cpus` and `gpus`."""
        if (cpus or 0) > self.cpus or (gpus and not self.gpus):
            asked = f"--cpus-per-trial {cpus}" if (cpus or 0) > self.cpus else f"--gpus-per-trial {gpus}"
            raise InputError(
                f"No trial could ever start: {asked} is more than the {self.cpus} CPU cores and {self.gpus} GPUs "
                "of a node. Leave the option out, and trials are sized to fit."
            )
        on_a_node, memory = -(-groups // self.nodes), self.gpu_memory if self.gpus else self.memory
        fitting = max(1, int(USABLE_MEMORY * memory // (stage_bytes + PROCESS_BYTES)))
        if self.gpus:
            # Enough configurations that their arms, two a seed, fill each process.
            filling = PROCESSES_A_GPU * max(1, min(MAX_GPU_STAGES, fitting // PROCESSES_A_GPU) // (2 * seeds))
            on_a_gpu = min(filling, MOST_GROUPS_A_GPU, fitting, -(-on_a_node // self.gpus))
            shares_process, gpus = not gpus and on_a_gpu > PROCESSES_A_GPU, gpus or 10_000 // on_a_gpu / 10_000
            at_once = min(on_a_node, self.gpus * int(1 / gpus), self.cpus // cpus if cpus else on_a_node)
            cores = cpus or min(1, self.cpus * 100 // at_once / 100)
            stages = min(max(1, int(fitting * gpus + 0.01)), 2 * seeds if shares_process else MAX_GPU_STAGES)
            concurrency = min(groups, at_once * self.nodes)
            return TrialResources(cores, self._minus_survey_share(gpus), stages, concurrency, 0, shares_process)
        usable = min(self.cpus, fitting)
        stages = cpus or max(1, usable // on_a_node)
        # Twice the cores: when all that is left runs at once, the system evens it out and no core ends early. On a
        # cluster, other studies may hold the cores that look spare.
        spare = 0 if cpus or self.is_remote else min(2 * self.cpus, fitting)
        return TrialResources(stages, 0, stages, min(groups, max(1, usable // stages) * self.nodes), spare)

    def whole_gpu(self, usual: TrialResources) -> TrialResources:
        """The resources for a trial that ran out of memory: one stage at a time, alone on a GPU."""
        gpus, concurrency = usual.gpus and self._minus_survey_share(1), max(1, self.nodes * self.gpus)
        return replace(
            usual, gpus=gpus, parallel_stages=1, concurrency=concurrency, spare_stages=0, shares_process=False
        )

    def _minus_survey_share(self, gpus: float) -> float:
        return round(gpus * (1 - 2 * SURVEY_GPUS), 4) if self.is_remote else gpus
