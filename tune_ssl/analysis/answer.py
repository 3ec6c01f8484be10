"""A study's answer in one sentence, the scores behind it, and what to do next."""

import math
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tune_ssl.analysis.advice import searches, with_seeds
from tune_ssl.analysis.analysis import Analysis
from tune_ssl.analysis.confirmation import Confirmation
from tune_ssl.analysis.findings import FIRST_SEEDS
from tune_ssl.analysis.labels import as_text, baseline_in_words, method_name, settings_read
from tune_ssl.analysis.scored import lead
from tune_ssl.analysis.standings import COPIED, RUNNING, UNFINISHED, state_of
from tune_ssl.analysis.verdicts import CANT_TELL, CONTROL, MIXED, ONE_SEED
from tune_ssl.analysis.winner_sentences import disagreement, winner_name
from tune_ssl.analysis.winners import gap
from tune_ssl.scoring.intervals import Estimate
from tune_ssl.spec.settings import DEFAULTS
from tune_ssl.storage.schema import ARMS, REFERENCE
from tune_ssl.wording import gain_text, metric_name, score_text


@dataclass(frozen=True)
class Answer:
    sentence: str
    grounds: str = ""
    scores: Mapping[str, tuple[str, Estimate]] | None = None
    """By arm, what its classifier is called and its score."""


def answer(study: Analysis) -> Answer:
    """Each arm at its best settings: on new seeds if `confirm` has run, and else corrected for the picking."""
    if study.comparisons.empty:
        return Answer("No trial has completed, so there is no answer yet.")
    metric, pair, tuned = study.metric, study.tuned_pair, study.tuned_gain.iloc[0]
    method, winners = method_name(study, [pair["ssl"].id]), dict(pair)
    if reference := study.reference_beside(pair["ssl"]):
        winners[REFERENCE] = reference
    scores = {arm: each.scores[metric] for arm, each in winners.items()}
    judged, gain = tuned.verdict, Estimate(tuned.gain, tuned.gain_low, tuned.gain_high)
    grounds = f"Each at its best settings, on {study.scored_texts_in_words}."
    if len(study.confirmed) and len((found := Confirmation(study)).seeds) > 1:
        scores = {arm: found.score(arm, metric) for arm in winners if arm in found.winners}
        judged, gain = found.verdict()
        grounds = f"Each at its best settings, confirmed on {found.in_words}."
    names = {"supervised": f"Without {method}", "ssl": f"With {method}", REFERENCE: "TF-IDF"}
    before, after = (score_text(metric, scores[arm].value) for arm in reversed(ARMS))
    if (study.comparisons.verdict == CONTROL).all():
        del scores["ssl"]
        sentence = f"No trial uses unlabeled text, so there is no gain to judge; the {metric_name(metric)} is {before}"
    else:
        said = {
            CANT_TELL: f"The effect of {method} can't be told from noise",
            ONE_SEED: f"One seed can't tell whether {method} helps",
            MIXED: f"{method.capitalize()} {disagreement(metric, gain.value)}",
        }
        if judged == CANT_TELL and study.confirmed.empty and (side := _side_of_every_seed(study)):
            said[CANT_TELL] = f"Every seed does {side} with {method}, but by amounts too unequal for a verdict"
        sentence = (
            f"{said.get(judged, f'{method.capitalize()} {judged}')}, against {baseline_in_words(tuned.baseline)}: the "
            f"{metric_name(metric)} goes from {before} to {after}, a gain of {gain_text(metric, *gain)}"
        )
    if study.best.arm == REFERENCE:
        sentence += "; but TF-IDF, a linear model on letters, does at least as well"
    return Answer(f"{sentence}.", grounds, {arm: (names[arm], score) for arm, score in scores.items()})


def _side_of_every_seed(study: Analysis) -> str | None:
    """Where each seed alone is beyond the texts' noise. Pretraining that wrecks a network does so very unevenly."""
    ssl, supervised = (study.tuned_pair[arm] for arm in ARMS)
    by_seed = lead(study.metric, *(each.by_seed[study.metric] for each in (ssl, supervised))).dropna()
    noise = gap(study, ssl, supervised, study.metric)[1]
    margin = 2 * math.sqrt(noise.over_texts + (noise.seeds - 1) * noise.interaction) if noise.over_texts else math.inf
    return "better" if (by_seed > margin).all() else "worse" if (by_seed < -margin).all() else None


def classifier_to_use(study: Analysis) -> str:
    best = study.best
    return f"{winner_name(study, best)}, with {metric_name(study.metric)} " + score_text(
        study.metric, *best.scores[study.metric]
    )


def space_text(row: Mapping[str, Any]) -> str:
    """A space file that runs this row's configuration, with every setting that its trials read."""
    shown = {name: value for name, value in settings_read(row).items() if (value, DEFAULTS[name]) != (None, None)}
    return "fixed: {" + ", ".join(f"{name}: {_as_yaml(value)}" for name, value in shown.items()) + "}"


def _as_yaml(value: Any) -> str:
    text = as_text(value)
    is_plain = not isinstance(value, str) or all(each.isalnum() or each in "_./-" for each in text)
    return text if is_plain else "'" + text.replace("'", "''") + "'"


def next_steps(study: Analysis) -> dict[str, str]:
    """Commands, by what each is for."""
    place, state = str(study.location) + study.location.query, state_of(study.running, study.progress)

    def command(verb: str, *words: str) -> str:
        if study.description.get("python"):
            return f"tune_ssl.{verb}({', '.join(map(repr, [place, *words]))})"
        return shlex.join(["tune-ssl", verb, place, *words])

    if state == RUNNING:
        return {"Follow the search": command("status")}
    if state == COPIED:
        return {"Fetch it again for more": shlex.join(["tune-ssl", "fetch", study.location.name])}
    if state in UNFINISHED or study.comparisons.empty:
        return {"Go on with the search": searches(study)[-1]}
    steps, is_judged = {}, (study.comparisons.verdict != CONTROL).any()
    if is_judged and math.isnan(study.tuned_gain.gain_low[0]) and study.confirmed.empty:
        winners = [each.id for each in study.tuned_pair.values()]
        steps["Add seeds, for a verdict"] = with_seeds(study, FIRST_SEEDS, winners)
    if study.confirmed.empty:
        steps["Check the winners on new seeds"] = command("confirm")
    return steps | {"Save the best classifier": command("export", "model")}
