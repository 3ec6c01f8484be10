"""A study's answer in a few plain sentences."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from tune_ssl.analysis.advice import with_seeds
from tune_ssl.analysis.analysis import Analysis
from tune_ssl.analysis.arms import ARMS, alike, arm_scores, conditions, labels_within
from tune_ssl.analysis.comparisons import CANT_TELL, CONTROL, HELPS, HURTS, ONE_SEED, number_compared
from tune_ssl.analysis.confirmation import confirmation_sentence
from tune_ssl.analysis.intervals import MAX_SEEDS_NEEDED
from tune_ssl.analysis.labels import pretrained, settings_by_configuration
from tune_ssl.analysis.standings import completed
from tune_ssl.wording import count, duration, with_interval

FIRST_SEEDS = 5


def findings(study: Analysis) -> list[str]:
    compared = study.comparisons
    if compared.empty:
        return ["No trial has completed, so there is nothing to compare yet.", *_left_out(study)]
    tuned = study.tuned_gain.iloc[0]
    judged = compared[compared.verdict != CONTROL]
    if judged.empty:
        best = f"The best supervised loss is {tuned.supervised_loss:.3f} ({tuned.supervised_configuration})."
        return [
            f"No completed trial pretrains, so there is no gain to judge. {best}",
            *_reference(study, tuned),
            *_left_out(study),
        ]
    top = judged.loc[judged.ssl_performance.idxmax()]
    answer = [_verdicts(study), _largest(top)]
    if len(study.distinct) > 1:
        # Tuning the supervised arm alone would have brought most of the top gain.
        rivals = alike(arm_scores(study, "supervised"), conditions(study).loc[top.name])
        if 0 < top.ssl_performance < 2 * (top.supervised_loss - rivals.loss.min()):
            lead = "The largest gain comes from a poor supervised arm, so go by the tuned gain."
            answer.insert(0, f"{lead} {_tuned(study, tuned)}")
        else:
            answer.append(_tuned(study, tuned))
    if len(study.confirmation):
        answer.insert(0 if len(study.confirmed) else len(answer), confirmation_sentence(study))
    answer += _label_worth(study)
    return [
        *answer,
        *_seeds(study),
        *_cost(study, tuned),
        *_reference(study, tuned),
        *_cautions(study),
        *_left_out(study),
    ]


def _verdicts(study: Analysis) -> str:
    verdicts = study.comparisons.verdict[study.comparisons.verdict != CONTROL]
    judged = verdicts[verdicts != ONE_SEED]
    if judged.empty:
        above = int((study.comparisons.ssl_performance[verdicts.index] > 0).sum())
        return (
            f"With one seed there is no verdict: the gain is above zero in {above:,} of "
            f"{count(len(verdicts), 'configuration')}, but it may be noise."
        )
    if len(verdicts) == 1:
        only = {HELPS: "Pretraining helps.", HURTS: "Pretraining hurts."}
        return only.get(verdicts.iloc[0], "The effect of pretraining can't be told from noise.")
    helps, hurts, unclear = (int((judged == verdict).sum()) for verdict in (HELPS, HURTS, CANT_TELL))
    return (
        f"Pretraining helps in {helps:,} of {count(len(judged), 'configuration')} and hurts in {hurts:,}; "
        f"{unclear:,} can't be told from noise, after correcting for {count(number_compared(study), 'comparison')}."
    )


def _largest(top: Any) -> str:
    return (
        f"The largest gain is {with_interval(top.ssl_performance, top.gain_low, top.gain_high)}, for "
        f"{top.configuration}: the loss goes from {top.supervised_loss:.3f} to {top.ssl_loss:.3f}, and the accuracy "
        f"from {top.supervised_accuracy:.1%} to {top.ssl_accuracy:.1%}."
    )


def _tuned(study: Analysis, tuned: Any) -> str:
    scope = "With the same labels and score, the" if len(conditions(study).drop_duplicates()) > 1 else "The"
    ssl_configuration = "the same configuration" if tuned.ssl_id == tuned.supervised_id else tuned.ssl_configuration
    return (
        f"{scope} tuned gain is {with_interval(tuned.gain, tuned.gain_low, tuned.gain_high)}: the best supervised "
        f"loss is {tuned.supervised_loss:.3f} ({tuned.supervised_configuration}) and the best with pretraining "
        f"{tuned.ssl_loss:.3f} ({ssl_configuration}). Both were picked on validation data, which flatters them."
    )


def _seeds(study: Analysis) -> Iterator[str]:
    compared = study.comparisons
    unclear = compared[compared.verdict == CANT_TELL]
    if len(single := compared.index[compared.verdict == ONE_SEED]):
        some = f"{count(len(single), 'configuration')} with one seed can have no verdict. "
        command = with_seeds(study, max(FIRST_SEEDS, compared.seeds.max()), single)
        yield f"{some if len(single) < len(compared) else ''}To add seeds, run: {command}"
    elif len(unclear):
        nearest = unclear.loc[unclear.seeds_needed.idxmin()]
        if math.isinf(nearest.seeds_needed):
            yield f"What is unclear is too small to settle with {MAX_SEEDS_NEEDED:,} seeds."
        else:
            seeds = int(nearest.seeds_needed)
            settled = unclear.index[unclear.seeds_needed <= seeds]
            command = with_seeds(study, seeds, settled)
            yield f"About {seeds} seeds would settle {count(len(settled), 'unclear configuration')}: {command}"


def _cost(study: Analysis, tuned: Any) -> Iterator[str]:
    for cost in study.cost[study.cost.index == tuned.ssl_id].itertuples():
        yield (
            f"The best SSL configuration trains in {duration(cost.seconds_with)} with pretraining and "
            f"{duration(cost.seconds_without)} without, {cost.ratio:.1f} times as long."
        )


def _reference(study: Analysis, tuned: Any) -> Iterator[str]:
    condition = conditions(study).loc[tuned.ssl_id]
    arms = ARMS if pretrained(settings_by_configuration(study))[tuned.ssl_id] else ["supervised"]
    networks = pd.concat(alike(arm_scores(study, arm), condition) for arm in arms)
    references = study.reference[labels_within(study, study.reference.labels_per_class) == condition.labels]
    for reference in references[:1].itertuples():
        beaten = int((networks.loss > reference.loss).sum())
        share = "every one" if beaten == len(networks) else f"{beaten:,}" if beaten else "none"
        # The reference has the true mean loss, which batch_means undercuts.
        by_loss = "" if condition.batch else f" By loss it beats {share} of the {len(networks):,} networks."
        yield (
            f"A TF-IDF logistic regression has a loss of {reference.loss:.3f} and {reference.accuracy:.1%} accuracy on "
            f"the same labels; the best network has {networks.accuracy.max():.1%}.{by_loss}"
        )


def _label_worth(study: Analysis) -> Iterator[str]:
    if "label_worth" in study.views and len(known := study.views["label_worth"].dropna(subset="worth")):
        worths = ", ".join(f"{row.labels_per_class} do as well as about {row.worth:.0f}" for row in known.itertuples())
        yield f"Counted in labels a class, with pretraining {worths} without it, by each arm's best accuracy."


def _cautions(study: Analysis) -> Iterator[str]:
    trials = completed(study)
    if (trials.validation_score == "batch_means").any():
        yield "Losses scored by batch_means, as in the thesis, are lower than the true mean loss."
    improving = study.still_improving.stage.value_counts()
    if len(improving):
        stages = ", ".join(f"{number:,} {stage}" for stage, number in sorted(improving.items()))
        yield (
            f"Of {count(len(trials), 'trial')}, these stages were still improving at their last epoch: {stages}. "
            "More epochs may change the answer."
        )


def _left_out(study: Analysis) -> Iterator[str]:
    others = study.trials.status[study.trials.status != "completed"].value_counts()
    if len(others):
        counts = (count(number, f"{status} trial") for status, number in others.items())
        yield f"Left out of the paired gains: {', '.join(counts)}. Their finished arms count in the tuned gain."
    progress = study.progress
    if remaining := progress.get("trials", 0) - progress.get("finished", 0):
        yield f"The study is not finished: {count(remaining, 'trial')} to go."
