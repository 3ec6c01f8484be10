"""A study's answer in a few plain sentences."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from tune_ssl.analysis.advice import with_seeds
from tune_ssl.analysis.analysis import Analysis
from tune_ssl.analysis.arms import alike, arm_scores, conditions
from tune_ssl.analysis.comparisons import number_compared
from tune_ssl.analysis.labels import baseline_in_words, method_name
from tune_ssl.analysis.scored import lead
from tune_ssl.analysis.standings import completed
from tune_ssl.analysis.verdicts import CANT_TELL, CONTROL, HELPS, HURTS, MIXED, ONE_SEED, counterpart
from tune_ssl.analysis.winner_sentences import (
    best_sentence,
    confirmation_sentence,
    disagreement,
    reference_sentence,
    tuned_sentence,
)
from tune_ssl.scoring.intervals import MAX_SEEDS_NEEDED, MAX_TEXTS_NEEDED
from tune_ssl.storage.reader import best_first
from tune_ssl.storage.schema import REFERENCE
from tune_ssl.wording import count, duration, gain_text, metric_name, score_text

FIRST_SEEDS = 5


def findings(study: Analysis) -> list[str]:
    compared = study.comparisons
    if compared.empty:
        return ["No trial has completed, so there is nothing to compare yet.", *_left_out(study)]
    reference, leads = list(reference_sentence(study)), study.best.arm == REFERENCE
    if (compared.verdict == CONTROL).all():
        best = study.best_by_arm["supervised"]
        score = f"{metric_name(study.metric)} is {score_text(study.metric, *best.scores[study.metric])}"
        none = f"No completed trial pretrains, so there is no gain to judge. The best supervised {score}"
        answer, rest = [f"{none}, for {study.name_of(best)}."], []
    else:
        answer, rest = _answer(study), [*_label_worth(study), *_what_would_settle(study), *_cost(study)]
    return [
        *(reference if leads else []),
        *answer,
        *best_sentence(study),
        *([] if leads else reference),
        *rest,
        *_cautions(study),
        *_left_out(study),
    ]


def _answer(study: Analysis) -> list[str]:
    judged, metric = study.comparisons[study.comparisons.verdict != CONTROL], study.metric
    # The best SSL arm's baseline comes first, and only its gains compete for the largest.
    leading = study.tuned_pair["ssl"].condition.baseline
    groups = sorted((rows for _, rows in judged.groupby("baseline")), key=lambda rows: rows.baseline.iloc[0] != leading)
    top = groups[0].loc[groups[0].gain.idxmax()]
    answer = [
        " ".join([*(_verdicts(study, rows) for rows in groups), _grounds(study)]),
        _largest(metric, top, len(groups)),
    ]
    if len(study.distinct) > 1:
        rivals = alike(arm_scores(study, "supervised"), conditions(study).loc[top.name])
        by_tuning = lead(metric, best_first(rivals, metric)[metric].iloc[0], top[f"supervised_{metric}"])
        if 0 < top.gain < 2 * by_tuning:
            warning = "The largest gain comes from a poor supervised arm, so go by the tuned gain."
            answer.insert(0, f"{warning} {tuned_sentence(study)}")
        else:
            answer.append(tuned_sentence(study))
    if len(study.confirmation):
        answer.insert(0 if len(study.confirmed) else len(answer), confirmation_sentence(study))
    return answer


def _verdicts(study: Analysis, compared: pd.DataFrame) -> str:
    """Of configurations with one baseline."""
    judged, metric = compared.verdict[compared.verdict != ONE_SEED], study.metric
    method, against = method_name(study, compared.index), f"against {baseline_in_words(compared.baseline.iloc[0])}"
    if judged.empty:
        return (
            f"With one seed there is no verdict: {against}, the gain is above zero in {(compared.gain > 0).sum():,} of "
            f"{count(len(compared), 'configuration')}, but it may be noise."
        )
    if len(compared) == 1:
        only = {HELPS: HELPS, HURTS: HURTS, MIXED: disagreement(metric, compared.gain.iloc[0])}.get(judged.iloc[0])
        unclear_one = f"The effect of {method} can't be told from noise, {against}."
        return f"{method.capitalize()} {only}, {against}." if only else unclear_one
    helps, hurts, unclear = (int((judged == verdict).sum()) for verdict in (HELPS, HURTS, CANT_TELL))
    mixed = compared.gain[compared.verdict == MIXED].map(lambda gain: disagreement(metric, gain)).value_counts()
    return (
        f"{method.capitalize()} helps in {helps:,} of {count(len(judged), 'configuration')} and hurts in {hurts:,}, "
        f"{against}; "
        + "".join(f"in {number:,} it {what}; " for what, number in mixed.items())
        + f"{unclear:,} can't be told from noise, after correcting for {count(number_compared(study), 'comparison')}."
    )


def _grounds(study: Analysis) -> str:
    counted = (
        "and intervals count both texts and seeds."
        if study.has_predictions
        else "but the study lacks their predictions: its intervals are seed-only, and too narrow for new texts."
    )
    return f"This rests on the {metric_name(study.metric)} of {study.scored_texts_in_words}, {counted}"


def _largest(metric: str, top: Any, baselines: int) -> str:
    def shown(arm: str, score: str) -> str:
        ends = (top.get(f"{arm}_{score}_{end}", math.nan) for end in ("low", "high"))
        return score_text(score, top[f"{arm}_{score}"], *ends)

    first, second = (
        f"from {shown('supervised', score)} to {shown('ssl', score)}" for score in (metric, counterpart(metric))
    )
    over = f" over {baseline_in_words(top.baseline)}" * (baselines > 1)
    return (
        f"The largest gain{over} is {gain_text(metric, top.gain, top.gain_low, top.gain_high)}, for "
        f"{top.configuration}: the {metric_name(metric)} goes {first}, and the {counterpart(metric)} {second}."
    )


def _what_would_settle(study: Analysis) -> Iterator[str]:
    compared = study.comparisons
    unclear = compared[compared.verdict == CANT_TELL]
    within_reach = unclear[unclear.seeds_needed < math.inf]
    by_seeds = within_reach[~(within_reach.texts_needed > study.scored_texts)]
    if len(single := compared.index[compared.verdict == ONE_SEED]):
        some = f"{count(len(single), 'configuration')} with one seed can have no verdict. "
        command = with_seeds(study, max(FIRST_SEEDS, compared.seeds.max()), single)
        yield f"{some if len(single) < len(compared) else ''}To add seeds, run: {command}"
    elif len(by_seeds):
        settled = by_seeds.index[by_seeds.seeds_needed == (seeds := int(by_seeds.seeds_needed.min()))]
        command = with_seeds(study, seeds, settled)
        yield f"About {seeds} seeds would settle {count(len(settled), 'unclear configuration')}: {command}"
    elif len(within_reach):
        nearest = within_reach.loc[within_reach.texts_needed.idxmin()]
        texts = round(int(nearest.texts_needed), 2 - len(str(int(nearest.texts_needed))))
        yield (
            f"More labeled texts are the way to settle what is unclear: for {nearest.configuration}, about {texts:,} "
            f"scored ones in place of {study.scored_texts:,}, with {int(nearest.seeds_needed)} seeds."
        )
    elif len(unclear):
        texts_too = f" and {MAX_TEXTS_NEEDED:,} texts" * study.has_predictions
        yield f"What is unclear is too small to settle with {MAX_SEEDS_NEEDED:,} seeds{texts_too}."


def _cost(study: Analysis) -> Iterator[str]:
    for cost in study.cost[study.cost.index == study.tuned_pair["ssl"].id].itertuples():
        yield (
            f"The best SSL configuration trains in {duration(cost.seconds_with)} with "
            f"{method_name(study, [cost.Index])} and "
            f"{duration(cost.seconds_without)} without, {cost.ratio:.1f} times as long."
        )


def _label_worth(study: Analysis) -> Iterator[str]:
    if (view := study.views.get("label_worth")) is None or view.ssl_accuracy.isna().all():
        return
    fewest, most, worths = view.labels_per_class.min(), view.labels_per_class.max(), list[str]()
    for row in view.dropna(subset="ssl_accuracy").itertuples():
        beyond = f"more than {most}" if row.ssl_accuracy > view.supervised_accuracy.max() else f"fewer than {fewest}"
        worth = beyond if math.isnan(row.worth) else f"about {row.worth:.0f}"
        worths.append(f"{row.labels_per_class}{' labels a class' * (not worths)} are worth {worth}")
    yield f"With {method_name(study, [study.tuned_pair['ssl'].id])}, {'; '.join(worths)}."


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
