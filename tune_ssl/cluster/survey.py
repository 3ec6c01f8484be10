"""Finding out what a Ray cluster's workers are, and whether they run the same code as the driver."""

import functools
import importlib.metadata
import json
import platform
import time
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tune_ssl.cluster.resources import SURVEY_GPUS, Cluster
from tune_ssl.cluster.session import is_connected
from tune_ssl.errors import InputError
from tune_ssl.hashing import digest
from tune_ssl.wording import count

LAUNCH_CONFIG = Path("~/ray_bootstrap_config.yaml")
"""`ray up` leaves it on the head, as JSON, with each node type's resources filled in."""
NOTE_SECONDS = 30


def connected_to_a_cluster(device: str) -> bool:
    """Whether this process is connected to a Ray that is anything but the whole of this machine."""
    if not is_connected():
        return False
    import ray

    here, resources = Cluster.local("auto", device), ray.cluster_resources()
    return len(_nodes()) > 1 or resources.get("CPU", 0) < here.cpus or resources.get("GPU", 0) < here.gpus


def versions() -> dict[str, str]:
    """The versions that have to be the same on the driver and on every worker."""
    found = {name: importlib.metadata.version(name).partition("+")[0] for name in ("torch", "numpy", "pydantic")}
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    code = digest(*(source.read_bytes() for source in sources))[:8]
    return found | {"python": platform.python_version().rpartition(".")[0], "tune-ssl's code": code}


def check_versions(driver: Mapping[str, str], worker: Mapping[str, str], node: str) -> None:
    if differing := [
        f"{name} {worker.get(name)} there and {ours} here" for name, ours in driver.items() if worker.get(name) != ours
    ]:
        raise InputError(
            f"The worker {node} differs from this machine: {'; '.join(differing)}. Install the same versions on every "
            "node; `ray up` does that again."
        )


def survey_cluster(
    precision: str, device: str, note: Callable[[str], None], should_stop: Callable[[], bool]
) -> Cluster:
    """Ask each worker what it is. With none up, asking makes the autoscaler start one."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    from tune_ssl.stages.timing import epoch_seconds

    promised = _promised_workers()
    has_gpus = any(resources.get("GPU") for resources in [*promised, *(node["Resources"] for node in _nodes())])
    if device == "cuda" and not has_gpus:
        raise InputError("--device cuda needs a GPU, and no node of this cluster has one. Leave the option out.")
    wants_gpus = has_gpus and device != "cpu"
    needed = "GPU" if wants_gpus else "CPU"
    promised = [resources for resources in promised if resources.get("GPU") or not wants_gpus]
    note(describe_cluster() + (f" It may grow to {count(len(promised), 'worker')}." if promised else ""))

    wait = functools.partial(_wait_for, needed=needed, note=note, should_stop=should_stop)
    # A small share of a GPU makes one visible, and fits beside the trials of other studies.
    on_a_worker: dict[str, Any] = {"num_cpus": 0, "num_gpus": SURVEY_GPUS if wants_gpus else 0, "max_calls": 1}
    if not _nodes(needed):
        if not promised:
            raise InputError("No node of this cluster has a CPU or GPU for trials, and it can't grow. Add a worker.")
        wait([ray.remote(num_cpus=int(not wants_gpus), num_gpus=SURVEY_GPUS * wants_gpus)(versions).remote()])
    workers = _nodes(needed)
    placements = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in workers]
    ask_versions, ours = ray.remote(num_cpus=0)(versions), versions()
    answers = wait([ask_versions.options(scheduling_strategy=each).remote() for each in placements])
    for node, theirs in zip(workers, answers, strict=True):
        check_versions(ours, theirs, node["NodeManagerAddress"])

    # One worker of each kind stands for the others.
    kinds = {_kind(node): placement for node, placement in zip(workers, placements, strict=True)}
    probe = ray.remote(**on_a_worker)(lambda: Cluster.local(precision, device))
    machines = wait([probe.options(scheduling_strategy=placement).remote() for placement in kinds.values()])
    timer = ray.remote(**on_a_worker)(epoch_seconds).options(
        scheduling_strategy=NodeAffinitySchedulingStrategy(workers[0]["NodeID"], soft=True)
    )
    amounts = [node["Resources"][needed] for node in workers]
    return Cluster(
        cpus=max(1, int(min(node["Resources"].get("CPU", 0) for node in workers))),
        memory=min(each.memory for each in machines),
        gpus=int(min(amounts)) if wants_gpus else 0,
        gpu_memory=min(each.gpu_memory or each.memory for each in machines),
        nodes=max(len(promised), int(sum(amounts) // min(amounts))),
        # bf16 only if every kind has it, since a study's stages share one precision.
        hardware=max((each.hardware for each in machines), key=lambda each: each.precision == "fp32"),
        time_on_worker=lambda stages: wait([timer.remote(stages)])[0],
    )


def _wait_for(
    references: list[Any], needed: str, note: Callable[[str], None], should_stop: Callable[[], bool]
) -> list[Any]:
    import ray

    next_note = time.monotonic() + 5
    while ray.wait(references, num_returns=len(references), timeout=0.5)[1]:
        if should_stop():
            raise KeyboardInterrupt
        if time.monotonic() > next_note:
            hint = "" if _nodes(needed) else " None is up yet; `ray status` on the head shows what is starting."
            note(f"Waiting for a {needed} worker, to time its steps.{hint}")
            next_note = time.monotonic() + NOTE_SECONDS
    try:
        return ray.get(references)
    except InputError as error:
        raise InputError(f"On a worker, {getattr(error, 'cause', error)}") from error
    except ray.exceptions.RayError as error:
        cause = str(error).strip().splitlines()[-1]
        raise InputError(f"A worker can't run tune-ssl: {cause}. Install this checkout on every node.") from error


def describe_cluster() -> str:
    kinds = Counter(
        count(cpus, "CPU core") + (f", {count(gpus, f'{card} GPU'.strip())}" if gpus else "")
        if cpus or gpus
        else "no trials"
        for cpus, gpus, card in map(_kind, _nodes())
    )
    return "The cluster has " + "; ".join(f"{count(nodes, 'node')} with {kind}" for kind, nodes in kinds.items()) + "."


def _kind(node: Mapping[str, Any]) -> tuple[int, int, str]:
    resources = node["Resources"]
    cards = [name.partition(":")[2] for name in resources if name.startswith("accelerator_type:")]
    return int(resources.get("CPU", 0)), int(resources.get("GPU", 0)), " ".join(cards)


def _nodes(with_resource: str | None = None) -> list[dict[str, Any]]:
    import ray

    return [
        node for node in ray.nodes() if node["Alive"] and (not with_resource or node["Resources"].get(with_resource))
    ]


def _promised_workers() -> list[Mapping[str, float]]:
    """The resources of each worker that the autoscaler may start."""
    if not LAUNCH_CONFIG.expanduser().exists():
        return []
    config = json.loads(LAUNCH_CONFIG.expanduser().read_bytes())
    types = config.get("available_node_types", {}).values()
    workers = [kind.get("resources", {}) for kind in types for _ in range(kind.get("max_workers", 0))]
    return sorted(workers, key=lambda resources: -resources.get("GPU", 0))[: config.get("max_workers")]
