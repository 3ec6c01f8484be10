"""A search's size and cost, worked out without running it."""

import itertools
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from tune_ssl.cluster.resources import Cluster, TrialResources
from tune_ssl.corpus.dataset import Dataset
from tune_ssl.stages.arms import stages_of
from tune_ssl.stages.cache import StageCache, file_names
from tune_ssl.stages.costs import likely_epochs, memory_bytes, usual_epoch_seconds
from tune_ssl.stages.stage import Stage
from tune_ssl.stages.trials import RUNG_FACTOR, TrialGroup
from tune_ssl.tuning.request import Request
from tune_ssl.tuning.state import SearchState

FEWEST, LIKELY, MOST = range(3)
START_SECONDS = 12
"""Starting Ray and its workers."""
STAGE_SECONDS = 0.05
"""Building a network, and storing its result."""


@dataclass(frozen=True)
class PendingGroup:
    """A group to run, with the stages that neither the cache nor an earlier group has."""

    group: TrialGroup
    dataset: Dataset
    epochs_done: dict[Stage, int] = field(default_factory=dict)
    """Each of those stages, with the epochs that an earlier rung trains of it."""
    prunable: set[Stage] = field(default_factory=set)
    """The stages past the first rung, which pruning may spare."""


Work = list[PendingGroup]


@dataclass(frozen=True)
class Plan:
    space: str
    algorithm: str
    data: str
    quick: bool
    configurations: int
    trials: int
    """Distinct trials."""
    named_trials: int
    """With a trial counted once for each design of the space that names it."""
    trials_to_run: int
    """Those that the study lacks."""
    left_out: dict[str, int]
    """For each reason, how many configurations make no sense. Of a sampled space, only those that were drawn."""
    changed: list[str]
    """Own classes, weights or text that have changed since trials of the study used them. Those trials run again."""
    stages: int
    """Distinct stages of all trials, where no trial is pruned."""
    cached_stages: int
    seconds: float
    """A guess within `seconds_range`."""
    seconds_range: tuple[float, float]
    """The time to run what is missing, from the soonest that `patience` and ASHA are likely to end it to the latest."""
    hardware: str
    device: str
    precision: str


def pending_work(state: SearchState, cluster: Cluster) -> Work:
    hardware, files = state.hardware(cluster.hardware), set(StageCache(state.request.cache_folder).files())
    work: Work = []
    for group in (state.group(configuration, hardware) for configuration in state.unfinished):
        work.append(pending := PendingGroup(group, state.datasets.for_settings(group.settings)))
        for seed, (earlier, level) in itertools.product(group.seeds, itertools.pairwise([0, *group.levels])):
            for last in group.arms(seed, pending.dataset, level).values():
                for stage in _to_train(last, group.artifacts, files):
                    goes_on = stage.name == "pretrain" and not stage.config.scheduled_epochs
                    pending.epochs_done[stage] = group.rungs.get(earlier, 0) if goes_on else 0
                    if earlier:
                        pending.prunable.add(stage)
    return work


def _to_train(stage: Stage, artifacts: Collection[str], files: set[str]) -> Iterator[Stage]:
    """The stages of an arm that the cache's `files` lack, which are then counted among them."""
    is_missing = not files.issuperset(needed := file_names(stage.key, stage.own(artifacts)))
    files.update(needed)
    if stage.parent:
        yield from _to_train(stage.parent, stage.asks_of_parent(artifacts, is_missing), files)
    if is_missing:
        yield stage


def size_trials(request: Request, cluster: Cluster, work: Work) -> TrialResources:
    """Each configuration's part of the cluster. A stage that fits on no node is refused."""
    stages = [(stage, each.dataset) for each in work for stage in each.epochs_done]
    for stage, dataset in stages:
        cluster.check_fits(stage, dataset)
    largest = max((memory_bytes(stage, dataset) for stage, dataset in stages), default=0)
    seeds = max((len(each.group.seeds) for each in work), default=1)
    return cluster.divide(max(1, len(work)), largest, request.cpus_per_trial, request.gpus_per_trial, seeds)


def make_plan(
    state: SearchState, cluster: Cluster, work: Work, resources: TrialResources, untimed_seconds: float = 0
) -> tuple[Plan, dict[str, float]]:
    """The plan, and the likely seconds of each configuration by its id.

    Timing steps takes seconds itself, so a search that seems shorter than `untimed_seconds` goes by typical speeds.
    """
    datasets = {stage: each.dataset for each in work for stage in each.epochs_done}
    seconds = _group_seconds(work, {stage: usual_epoch_seconds(stage, each) for stage, each in datasets.items()})
    if _elapsed(work, seconds[LIKELY], cluster, resources) > untimed_seconds:
        from tune_ssl.stages.timing import epoch_seconds

        seconds = _group_seconds(work, (cluster.time_on_worker or epoch_seconds)(datasets))
    soonest, likely, latest = (_elapsed(work, case, cluster, resources) for case in seconds)

    request, hardware = state.request, work[0].group.hardware if work else cluster.hardware
    groups = (replace(state.group(each, hardware), seeds=each.seeds) for each in state.configurations)
    every = {key for group in groups for key in _stage_keys(group, state.datasets.for_settings(group.settings))}
    files, trials = StageCache(request.cache_folder).files(), sum(len(each.seeds) for each in state.configurations)
    plan = Plan(
        space=state.space.name,
        algorithm=request.chosen_algorithm + (" with ASHA" if request.asha else ""),
        data=state.corpus.name,
        quick=state.description["quick"],
        configurations=len(state.configurations),
        trials=trials,
        named_trials=state.space.named_trials() if request.chosen_algorithm == "grid" else trials,
        trials_to_run=sum(len(each.group.seeds) for each in work),
        left_out={reason: len(names) for reason, names in state.left_out.items()},
        changed=state.changed,
        stages=len(every),
        cached_stages=sum(file_names(key)[0] in files for key in every),
        seconds=likely,
        seconds_range=(soonest, latest),
        hardware=str(cluster),
        device=hardware.device,
        precision=hardware.precision,
    )
    return plan, {each.group.id: its for each, its in zip(work, seconds[LIKELY], strict=True)}


def _stage_keys(group: TrialGroup, dataset: Dataset) -> Iterator[str]:
    arms = (group.arms(seed, dataset, level) for seed in group.seeds for level in group.levels)
    return (stage.key for each in arms for stage in stages_of(each).values())


def _group_seconds(work: Work, epoch_seconds: dict[Stage, float]) -> list[list[float]]:
    """Each group's seconds of training, in three lists: at `FEWEST`, `LIKELY` and `MOST`."""

    def seconds(pending: PendingGroup, stage: Stage, case: int) -> float:
        odds = {FEWEST: 0, LIKELY: 1 / RUNG_FACTOR, MOST: 1}[case] if stage in pending.prunable else 1
        epochs = max(0, likely_epochs(stage)[case] - pending.epochs_done[stage])
        return odds * (STAGE_SECONDS + epochs * epoch_seconds[stage])

    cases = FEWEST, LIKELY, MOST
    return [[sum(seconds(each, stage, case) for stage in each.epochs_done) for each in work] for case in cases]


def _elapsed(work: Work, group_seconds: list[float], cluster: Cluster, resources: TrialResources) -> float:
    """The time on the clock, with stages side by side."""
    if not work:
        return 0.0
    seeds = [len(each.group.seeds) for each in work]
    at_once = cluster.nodes * cluster.gpus or min(2 * sum(seeds), resources.concurrency * resources.parallel_stages)
    # No number of cores shortens a pretraining and its fine-tune, which are most of a trial.
    longest_arm = max(0.8 * seconds / count for seconds, count in zip(group_seconds, seeds, strict=True))
    return round(START_SECONDS + max(sum(group_seconds) / at_once, longest_arm), 1)
