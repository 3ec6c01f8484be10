"""The findings about a study's winners: the tuned gain, the classifier to use, the reference, and `confirm`."""

from collections.abc import Iterator

import pandas as pd

from tune_ssl.analysis.analysis import Analysis
from tune_ssl.analysis.arms import alike, arm_scores, conditions, labels_within
from tune_ssl.analysis.confirmation import BEST, Confirmation
from tune_ssl.analysis.labels import baseline_in_words, method_name, pretrained, settings_by_configuration
from tune_ssl.analysis.verdicts import CANT_TELL, MIXED, counterpart
from tune_ssl.analysis.winners import Winner, gap
from tune_ssl.scoring.intervals import Estimate
from tune_ssl.storage.schema import ARMS, REFERENCE
from tune_ssl.wording import count, gain_text, metric_name, score_text

ARM_NAMES = {"ssl": "the SSL arm", "supervised": "the supervised arm", REFERENCE: "TF-IDF"}


def disagreement(metric: str, gain: float) -> str:
    """What pretraining does where the verdict is mixed."""
    names = metric_name(metric), counterpart(metric)
    improved, worsened = names if gain > 0 else reversed(names)
    return f"improves the {improved} but worsens the {worsened}"


def winner_name(study: Analysis, winner: Winner) -> str:
    return ARM_NAMES[winner.arm] + ("" if winner.arm == REFERENCE else f" of {study.name_of(winner)}")


def tuned_sentence(study: Analysis) -> str:
    metric, tuned, pair = study.metric, study.tuned_gain.iloc[0], study.tuned_pair
    differing = conditions(study).nunique() > 1
    scope = "With the same labels and score, the" if differing.labels or differing.batch else "The"
    over = f" over {baseline_in_words(tuned.baseline)}" * bool(differing.baseline)
    method = method_name(study, [tuned.ssl_id])
    ssl_configuration = "the same configuration" if tuned.ssl_id == tuned.supervised_id else tuned.ssl_configuration
    scores = {arm: score_text(metric, *winner.scores[metric]) for arm, winner in pair.items()}
    picked = (
        "All three are corrected for the picking."
        if study.has_predictions
        else "Both were picked on validation data, which flatters them."
    )
    return (
        f"{scope} tuned gain{over} is {gain_text(metric, tuned.gain, tuned.gain_low, tuned.gain_high)}: the best "
        f"supervised {metric_name(metric)} is {scores['supervised']}, for {tuned.supervised_configuration}, and the "
        f"best with {method} {scores['ssl']}, for {ssl_configuration}. {picked}"
        + f" Between these two, {method} {disagreement(metric, tuned.gain)}."
        * (tuned.verdict == MIXED)
    )


def best_sentence(study: Analysis) -> Iterator[str]:
    if not study.has_predictions:
        return
    best, metrics = study.best, dict.fromkeys([study.metric, "accuracy"])
    scores = " and ".join(f"{metric_name(each)} {score_text(each, *best.scores[each])}" for each in metrics)
    never = study.per_class[(study.per_class.texts > 0) & (study.per_class.recall == 0)].label
    missed = f" It never finds {len(never):,} of the classes, such as '{never.iloc[0]}'." if len(never) else ""
    yield (
        f"The classifier to use is {winner_name(study, best)}, which `tune-ssl export` saves. On new texts, expect "
        f"{scores}.{missed}"
    )


def reference_sentence(study: Analysis) -> Iterator[str]:
    metric, network = study.metric, study.best_network
    if not (reference := study.reference_beside(network)) or (network.condition.batch and metric == "loss"):
        yield from _unpaired_reference(study)
        return
    value, noise = gap(study, network, reference, metric)
    ours, theirs = (score_text(metric, *each.scores[metric]) for each in (network, reference))
    start = "does as well as any network here" if value == 0 else "beats every network here"
    start = f"{start}: its" if study.best.arm == REFERENCE else "is the simple alternative: its"
    yield (
        f"A TF-IDF logistic regression {start} {metric_name(metric)} on the same labels is {theirs}, and the best "
        f"network's {ours}. {_text_by_text(metric, 'the network', noise.around(value))}"
    )


def _text_by_text(metric: str, network: str, lead: Estimate) -> str:
    """`lead` is the network's over the reference."""
    ahead, shown = (network, lead) if lead.value > 0 else ("TF-IDF", (0 - lead.value, -lead.high, -lead.low))
    doubt = "" if lead.low > 0 or lead.high < 0 else ", which may be noise"
    return f"Text by text, {ahead} is ahead by {gain_text(metric, *shown)}{doubt}."


def _unpaired_reference(study: Analysis) -> Iterator[str]:
    winner = study.tuned_pair["ssl"]
    arms = ARMS if pretrained(settings_by_configuration(study))[winner.id] else ["supervised"]
    networks = pd.concat(alike(arm_scores(study, arm), winner.condition) for arm in arms)
    references = study.reference[labels_within(study, study.reference.labels_per_class) == winner.condition.labels]
    for reference in references[:1].itertuples():
        beaten = int((networks.loss > reference.loss).sum())
        share = "every one" if beaten == len(networks) else f"{beaten:,}" if beaten else "none"
        # The reference has the true mean loss, which batch_means undercuts.
        by_loss = "" if winner.condition.batch else f" By loss it beats {share} of the {len(networks):,} networks."
        yield (
            f"A TF-IDF logistic regression has a loss of {reference.loss:.3f} and {reference.accuracy:.1%} accuracy on "
            f"the same labels; the best network has {networks.accuracy.max():.1%}.{by_loss}"
        )


def confirmation_sentence(study: Analysis) -> str:
    if study.confirmed.empty:
        return "The search has found other winners since it was confirmed. Run `tune-ssl confirm` again."
    found, metric = Confirmation(study), study.metric
    if found.seeds.empty:
        return "On every new seed, one of the two winners diverged."
    gaps = {each: found.gap("ssl", "supervised", each) for each in (metric, counterpart(metric))}
    gains = {each: noise.around(value) for each, (value, noise) in gaps.items()}
    judged, gain = found.verdict()
    method, baseline = method_name(study, [found.winners["ssl"].id]), found.winners["ssl"].condition.baseline
    said = {CANT_TELL: "the arms can't be told apart", MIXED: f"{method} {disagreement(metric, gain.value)}"}
    answer = said.get(judged, f"{method} {judged}") if len(found.seeds) > 1 else "there can be no verdict"
    changes = (
        f"{metric_name(each)} goes from {score_text(each, *found.score('supervised', each))} to "
        f"{score_text(each, *found.score('ssl', each))}, a gain of {gain_text(each, *gains[each])}"
        for each in gains
    )
    sentences = [
        f"On {found.in_words}, {answer}, against {baseline_in_words(baseline)}.",
        *(f"The {each}." for each in changes),
    ]
    if best := found.winners.get(BEST):
        score = score_text(metric, *found.score(BEST, metric))
        sentences.append(f"The best network is neither: {winner_name(study, best)} has {metric_name(metric)} {score}.")
    if REFERENCE in found.winners and (name := found.name_of(study.best_network)):
        value, noise = found.gap(name, REFERENCE, metric)
        sentences.append(f"TF-IDF's {metric_name(metric)} is {score_text(metric, *found.score(REFERENCE, metric))}.")
        sentences.append(_text_by_text(metric, ARM_NAMES.get(name, "the best network"), noise.around(value)))
    if not found.counts_texts:
        sentences.append("These intervals count only the seeds; confirm again to count the texts too.")
    if diverged := study.confirmed.seed.nunique() - len(found.seeds):
        sentences.append(f"Left out: {count(diverged, 'seed')} on which an arm diverged.")
    return " ".join(sentences)
