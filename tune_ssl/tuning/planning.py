"""A search's size and cost, worked out without running it."""

from dataclasses import dataclass, replace

from tune_ssl.config import Settings
from tune_ssl.corpus.dataset import Dataset
from tune_ssl.trial.cache import StageCache
from tune_ssl.trial.events import RUNG_FACTOR, Job, rung_epochs
from tune_ssl.trial.stages import Stage
from tune_ssl.tuning.agenda import Agenda
from tune_ssl.tuning.shares import Share, check_fits, share_out
from tune_ssl.tuning.site import Site, beside_a_survey

START_SECONDS = 12
"""Starting Ray and its workers."""
STAGE_SECONDS = 0.05
"""Building a network, and storing its result."""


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


class Planner:
    def __init__(self, agenda: Agenda, site: Site):
        self._agenda, self.machine = agenda, site.machine
        self.site = replace(site, hardware=agenda.hardware(site.hardware))
        self._cached = StageCache(agenda.request.cache_folder).finished_keys()
        self.jobs = [self.job(planned.settings, agenda.ledger.missing_seeds(planned)) for planned in agenda.unfinished]
        self._to_train: list[dict[Stage, int]] = []
        """For each job, the stages that neither the cache nor an earlier job has, with their epochs."""
        self._datasets: dict[Stage, Dataset] = {}
        for job in self.jobs:
            fresh = {stage: epochs for stage, epochs in self._stages(job).items() if stage not in self._datasets}
            self._to_train.append({stage: epochs for stage, epochs in fresh.items() if stage.key not in self._cached})
            self._datasets |= dict.fromkeys(fresh, agenda.datasets.for_settings(job.settings))
        for stage in (stage for stages in self._to_train for stage in stages):
            check_fits(stage, self._datasets[stage], self.machine)
        largest = max((stage.memory(dataset) for stage, dataset in self._datasets.items()), default=0)
        self.share: Share = share_out(self.machine, agenda.request, max(1, len(self.jobs)), largest)
        self.job_seconds: dict[str, float] = {}
        """By configuration. Filled by `plan`."""
        if site.is_cluster:  # Other studies may hold the cores that look spare.
            self.share = replace(self.share, spare_lanes=0, gpus=beside_a_survey(self.share.gpus))

    def job(self, settings: Settings, seeds: tuple[int, ...]) -> Job:
        agenda = self._agenda
        may_be_pruned = agenda.request.asha and not agenda.ledger.survived(settings.configuration_id)
        return Job(
            settings, seeds, self.site.hardware, rung_epochs(settings) if may_be_pruned else {}, agenda.keep_classifiers
        )

    def _stages(self, job: Job) -> dict[Stage, int]:
        """A job's stages, each with the epochs that an earlier rung has already trained of it."""
        dataset = self._agenda.datasets.for_settings(job.settings)
        stages: dict[Stage, int] = {}
        for seed in job.seeds:
            trained = 0
            for settings in job.levels.values():
                pair = job.pair(settings, seed, dataset)
                stages |= {stage: trained if stage.pretext else 0 for stage in pair}
                trained = pair.pretrain.schedule.epochs if pair.pretrain else 0
        return stages

    def plan(self, untimed_seconds: float = 0) -> Plan:
        """Timing steps takes seconds. A search that seems shorter than `untimed_seconds` goes by a guess."""
        agenda, request = self._agenda, self._agenda.request
        datasets = {stage: self._datasets[stage] for stages in self._to_train for stage in stages}
        estimates = self._estimates({stage: stage.usual_epoch_seconds(dataset) for stage, dataset in datasets.items()})
        if self._elapsed([each[1] for each in estimates]) > untimed_seconds:
            estimates = self._estimates(self.site.epoch_seconds(datasets))
        self.job_seconds |= {
            job.settings.configuration_id: each[1] for job, each in zip(self.jobs, estimates, strict=True)
        }
        soonest, likely, latest = (self._elapsed([each[case] for each in estimates]) for case in range(3))

        every = {
            stage.key for each in agenda.configurations for stage in self._stages(self.job(each.settings, each.seeds))
        }
        return Plan(
            space=agenda.space.name,
            algorithm=request.chosen_algorithm + " with ASHA" * request.asha,
            data=agenda.corpus.name,
            quick=agenda.quick,
            configurations=len(agenda.configurations),
            trials=agenda.trials,
            named_trials=agenda.space.named_trials() if request.chosen_algorithm == "grid" else agenda.trials,
            trials_to_run=agenda.trials_to_run,
            left_out={reason: len(names) for reason, names in agenda.left_out.items()},
            changed=agenda.changed,
            stages=len(every),
            cached_stages=len(every & self._cached),
            seconds=likely,
            seconds_range=(soonest, latest),
            hardware=str(self.machine),
            device=self.site.hardware.device,
            precision=self.site.hardware.precision,
        )

    def _estimates(self, an_epoch: dict[Stage, float]) -> list[list[float]]:
        return [self._estimate(job, stages, an_epoch) for job, stages in zip(self.jobs, self._to_train, strict=True)]

    def _estimate(self, job: Job, stages: dict[Stage, int], an_epoch: dict[Stage, float]) -> list[float]:
        """A job's seconds of training: the fewest, a guess, and the most."""
        first_rung, seconds = min(job.rungs.values(), default=None), [0.0] * 3
        for stage, trained in stages.items():
            pretraining = stage if stage.pretext else stage.start
            may_be_pruned = first_rung and pretraining and pretraining.schedule.epochs > first_rung
            for case, odds in enumerate((0, 1 / RUNG_FACTOR, 1) if may_be_pruned else (1, 1, 1)):
                seconds[case] += odds * (STAGE_SECONDS + max(0, stage.likely_epochs[case] - trained) * an_epoch[stage])
        return seconds

    def _elapsed(self, job_seconds: list[float]) -> float:
        if not job_seconds:
            return 0.0
        arms = sum(2 * len(job.seeds) for job in self.jobs)
        at_once = self.machine.nodes * self.machine.gpus or min(arms, self.share.slots * self.share.lanes)
        # No number of cores shortens a pretraining and its fine-tune, which are most of a trial.
        longest_arm = max(0.8 * seconds / len(job.seeds) for job, seconds in zip(self.jobs, job_seconds, strict=True))
        return round(START_SECONDS + max(sum(job_seconds) / at_once, longest_arm), 1)
