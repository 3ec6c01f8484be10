"""How a machine is shared out among trials."""

import os
from dataclasses import dataclass, replace

from tune_ssl.corpus.dataset import Dataset
from tune_ssl.errors import InputError
from tune_ssl.trial.stages import Stage
from tune_ssl.tuning.request import Request
from tune_ssl.wording import count, size

MAX_GPU_LANES = 8
TRIALS_A_GPU = 2
"""Processes only take turns on a GPU, but one can train while the other builds and captures its graphs."""
USABLE_MEMORY = 0.7
PROCESS_BYTES = 2**29
"""What a worker takes before it trains anything."""


@dataclass(frozen=True)
class Machine:
    cpus: int
    memory: int
    gpus: int = 0
    gpu_memory: int = 0
    """Of the smallest GPU."""
    nodes: int = 1
    """A cluster counts as this many of its smallest worker."""

    @classmethod
    def here(cls) -> "Machine":
        import torch
        from ray._common.utils import get_system_memory
        from ray._private.utils import get_num_cpus

        # Ray's own counts heed a container's limits, but not an affinity mask.
        allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        cpus = max(1, min(allowed, int(get_num_cpus(override_docker_cpu_warning=True))))
        cards = [torch.cuda.get_device_properties(number).total_memory for number in range(torch.cuda.device_count())]
        return cls(cpus, get_system_memory(), len(cards), min(cards, default=0))

    def __str__(self) -> str:
        return count(self.nodes * (self.gpus or self.cpus), "GPU" if self.gpus else "CPU core")


@dataclass(frozen=True)
class Share:
    """What each running configuration holds."""

    cpus: float
    gpus: float
    lanes: int
    """Stages that it trains at once."""
    slots: int
    """Configurations that run at once."""
    spare_lanes: int = 0
    """On a CPU, the lanes that the last running configurations may divide among them."""


def check_fits(stage: Stage, dataset: Dataset, machine: Machine) -> None:
    """A GPU that runs out says so, and there only the weights decide. On a CPU the system would kill the process."""
    needed = stage.weight_bytes(dataset) if machine.gpus else stage.memory(dataset)
    if needed > (there := machine.gpu_memory if machine.gpus else machine.memory):
        network = stage.network
        raise InputError(
            f"Training model={network.model} with embedding_size={network.embedding_size}, "
            f"hidden_size={network.hidden_size}, layers={network.layers} and batches of {stage.schedule.batch_size} "
            f"needs about {size(needed)}, and {'the GPU' if machine.gpus else 'the machine'} has {size(there)}. "
            "Lower one of those, or max_length."
        )


def share_out(machine: Machine, request: Request, jobs: int, stage_bytes: int) -> Share:
    """`stage_bytes` is the memory that the largest stage needs."""
    on_a_node = _share_node(machine, request, -(-jobs // machine.nodes), stage_bytes)
    return replace(on_a_node, slots=min(jobs, on_a_node.slots * machine.nodes))


def _share_node(machine: Machine, request: Request, jobs: int, stage_bytes: int) -> Share:
    cpus, gpus = request.cpus_per_trial, request.gpus_per_trial
    if (cpus or 0) > machine.cpus or (gpus and not machine.gpus):
        asked = f"--cpus-per-trial {cpus}" if (cpus or 0) > machine.cpus else f"--gpus-per-trial {gpus}"
        raise InputError(
            f"No trial could ever start: {asked} is more than the {machine.cpus} CPU cores and {machine.gpus} GPUs "
            "of a node. Leave the option out, and trials are sized to fit."
        )
    if machine.gpus:
        fitting = max(1, int(USABLE_MEMORY * machine.gpu_memory // (stage_bytes + PROCESS_BYTES)))
        gpus = gpus or 1 / min(TRIALS_A_GPU, fitting, -(-jobs // machine.gpus))
        slots = min(jobs, machine.gpus * int(1 / gpus), machine.cpus // cpus if cpus else jobs)
        lanes = min(max(1, int(fitting * gpus)), MAX_GPU_LANES)
        return Share(cpus or min(1, machine.cpus * 100 // slots / 100), gpus, lanes, slots)

    fitting = max(1, int(USABLE_MEMORY * machine.memory // (stage_bytes + PROCESS_BYTES)))
    usable = min(machine.cpus, fitting)
    lanes = cpus or max(1, usable // jobs)
    # Twice the cores: when all that is left runs at once, the system evens it out and no core ends early.
    return Share(lanes, 0, lanes, min(jobs, max(1, usable // lanes)), 0 if cpus else min(2 * machine.cpus, fitting))
