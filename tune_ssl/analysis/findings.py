"""A study's answer in a few plain sentences."""

import math
import shlex
from collections.abc import Iterator
from typing import Any

import pandas as pd

from tune_ssl.analysis.analysis import Analysis
from tune_ssl.analysis.comparisons import CANT_TELL, CONTROL, HELPS, HURTS, ONE_SEED, number_compared
from tune_ssl.analysis.confirmation import confirmation_sentence
from tune_ssl.analysis.intervals import MAX_SEEDS_NEEDED
from tune_ssl.analysis.labels import settings_by_configuration
from tune_ssl.analysis.standings import completed
from tune_ssl.wording import count, duration, with_interval

FIRST_SEEDS = 5


def findings(study: Analysis) -> list[str]:
    compared = study.comparisons
    if compared.empty:
        return ["No trial has completed, so there is nothing to compare yet.", *_left_out(study)]
    tuned = study.tuned_gain.iloc[0]
    pretrained = compared[compared.verdict != CONTROL]
    if pretrained.empty:
        best = f"The best supervised loss is {tuned.supervised_loss:.3f} ({tuned.supervised_configuration})."
        return [
            f"No trial pretrains, so there is no gain to judge. {best}",
            *_reference(study, tuned),
            *_left_out(study),
        ]
    top = pretrained.loc[pretrained.ssl_performance.idxmax()]
    answer = [_verdicts(study), _largest(top)]
    if len(compared) > 1:
        # Tuning the supervised arm alone would have brought most of the top gain.
        if 0 < top.ssl_performance < 2 * (top.supervised_loss - _same_labels(study, top.name).supervised_loss.min()):
            answer.insert(
                0, f"The largest gain comes from a poor supervised arm, so go by the tuned gain. {_tuned(tuned)}"
            )
        else:
            answer.append(_tuned(tuned))
    if len(study.confirmation):
        answer.insert(0 if len(study.confirmed) else len(answer), confirmation_sentence(study))
    answer += _label_worth(study)
    return [
        *answer,
        *_seeds(study),
        _cost(study, tuned),
        *_reference(study, tuned),
        *_cautions(study),
        *_left_out(study),
    ]


def command_with_seeds(study: Analysis, seeds: int) -> str:
    words, kept = iter(shlex.split(study.description["commands"][-1])), []
    for word in words:
        option = [word, next(words)] if word in ("--seeds", "--set") else [word]
        if word != "--seeds" and not option[-1].startswith("seed="):
            kept += option
    return shlex.join([*kept, "--seeds", str(seeds)])


def _verdicts(study: Analysis) -> str:
    verdicts = study.comparisons.verdict[study.comparisons.verdict != CONTROL]
    judged = verdicts[verdicts != ONE_SEED]
    if judged.empty:
        above = int((study.comparisons.ssl_performance > 0).sum())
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


def _tuned(tuned: Any) -> str:
    ssl_configuration = "the same configuration" if tuned.ssl_id == tuned.supervised_id else tuned.ssl_configuration
    return (
        f"The tuned gain is {with_interval(tuned.gain, tuned.gain_low, tuned.gain_high)}: the best supervised loss is "
        f"{tuned.supervised_loss:.3f} ({tuned.supervised_configuration}) and the best with pretraining "
        f"{tuned.ssl_loss:.3f} ({ssl_configuration}). Both were picked on validation data, which flatters them."
    )


def _seeds(study: Analysis) -> Iterator[str]:
    compared = study.comparisons
    unclear = compared[compared.verdict == CANT_TELL]
    if single := int((compared.verdict == ONE_SEED).sum()):
        some = f"{count(single, 'configuration')} with one seed can have no verdict. " * (single < len(compared))
        yield f"{some}To add seeds, run: {command_with_seeds(study, max(FIRST_SEEDS, compared.seeds.max()))}"
    elif len(unclear):
        nearest = unclear.loc[unclear.seeds_needed.idxmin()]
        if math.isinf(nearest.seeds_needed):
            yield f"What is unclear is too small to settle with {MAX_SEEDS_NEEDED:,} seeds."
        else:
            seeds = int(nearest.seeds_needed)
            settled = count(int((unclear.seeds_needed <= seeds).sum()), "unclear configuration")
            yield f"About {seeds} seeds would settle {settled}: {command_with_seeds(study, seeds)}"


def _cost(study: Analysis, tuned: Any) -> str:
    cost = study.cost.loc[tuned.ssl_id]
    return (
        f"The best SSL configuration trains in {duration(cost.seconds_with)} with pretraining and "
        f"{duration(cost.seconds_without)} without, {cost.ratio:.1f} times as long."
    )


def _same_labels(study: Analysis, configuration: str) -> pd.DataFrame:
    """The comparisons with the same label budget as this one. Having more labels is not a matter of tuning."""
    budgets = settings_by_configuration(study).labels_per_class.fillna(0)
    return study.comparisons[budgets[study.comparisons.index] == budgets[configuration]]


def _reference(study: Analysis, tuned: Any) -> Iterator[str]:
    budget, alike = (
        settings_by_configuration(study).labels_per_class.fillna(0)[tuned.ssl_id],
        _same_labels(study, tuned.ssl_id),
    )
    for reference in study.reference[study.reference.labels_per_class.fillna(0) == budget].itertuples():
        losses = pd.concat([alike.supervised_loss, alike.ssl_loss[alike.verdict != CONTROL]])
        beaten, best = int((losses > reference.loss).sum()), max(*alike.supervised_accuracy, *alike.ssl_accuracy)
        share = "every one" if beaten == len(losses) else f"{beaten:,}" if beaten else "none"
        yield (
            f"A TF-IDF logistic regression has a loss of {reference.loss:.3f} and {reference.accuracy:.1%} accuracy on "
            f"the same labels; the best network has {best:.1%}. "
            f"By loss it beats {share} of the {len(losses):,} networks."
        )


def _label_worth(study: Analysis) -> Iterator[str]:
    if "label_worth" in study.views and len(known := study.views["label_worth"].dropna(subset="worth")):
        worths = ", ".join(f"{row.labels_per_class} are worth {row.worth:.1f}" for row in known.itertuples())
        yield f"In labels a class, by each arm's best accuracy: with pretraining, {worths}."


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
        yield f"Left out of every comparison: {', '.join(counts)}."
    progress = study.progress
    if remaining := progress.get("trials", 0) - progress.get("finished", 0):
        yield f"The study is not finished: {count(remaining, 'trial')} to go."
