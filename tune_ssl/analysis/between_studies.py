"""Which of several studies found the better classifier, and what differs between them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tune_ssl.analysis.analysis import Analysis
from tune_ssl.analysis.labels import as_text, settings_by_configuration, settings_read
from tune_ssl.analysis.scored import lead
from tune_ssl.scoring.intervals import Noise
from tune_ssl.storage.schema import REFERENCE
from tune_ssl.wording import gain_text, metric_name


def which_is_better(studies: Mapping[str, Analysis]) -> str:
    """Of studies by name, the best against the second, text by text."""
    scored = {name: study for name, study in studies.items() if len(study.comparisons)}
    if len(scored) < 2:
        return "Fewer than two have a completed trial, so there is nothing to compare yet."
    grounds = [_grounds(study) for study in scored.values()]
    if differing := [name for name in grounds[0] if len({each[name] for each in grounds}) > 1]:
        return f"Their {' and '.join(differing)} differ, so their scores can't be compared."
    metric = next(iter(scored.values())).metric
    values = {name: study.best.scores[metric].value for name, study in scored.items()}
    first, second = sorted(values, key=lambda name: -lead(metric, values[name], 0))[:2]
    if len({(scored[name].best.arm, scored[name].best.id, values[name]) for name in (first, second)}) == 1:
        return f"{first} and {second} found the same best classifier."
    gap = _noise_between(scored[first], scored[second]).around(lead(metric, values[first], values[second]))
    said = "has the best classifier" if gap.low > 0 else "may have the best classifier, but that may be noise"
    return f"{first} {said}: its {metric_name(metric)} leads that of {second} by {gain_text(metric, *gap)}."


def _grounds(study: Analysis) -> dict[str, Any]:
    marks, condition = study.description["data"]["fingerprints"], study.best_network.condition
    texts = tuple(marks.get(part, {}).get("hash") for part in ("train", "validation"))
    return {"texts": texts, "label budgets": condition.labels, "scores": (study.metric, condition.batch)}


def _noise_between(*studies: Analysis) -> Noise:
    """Their seeds are not paired, and their texts are."""
    noises, by_text = [], []
    for study in studies:
        by_seed = study.best.by_seed[study.metric]
        deviations = study.deviations(study.best.id, study.best.arm, study.metric, by_seed.index)
        noises += [Noise.of(by_seed.to_numpy(), deviations)] * (study.best.arm != REFERENCE)
        by_text.append(np.zeros(0) if deviations is None else deviations.mean(0))
    one, other = by_text
    over_texts = np.square(one - other).sum() if len(one) == len(other) else np.square(np.r_[one, other]).sum()
    seeds, texts = min((each.seeds for each in noises), default=2), max(map(len, by_text)) or np.inf
    return Noise(sum(each.seed_effect for each in noises), over_texts, 0.0, seeds, texts)


def differences(studies: Mapping[str, Analysis]) -> dict[str, str]:
    """For each study with a completed trial, those settings of its best network that not all of them share."""
    read = {
        name: settings_read(settings_by_configuration(study).loc[study.best_network.id])
        for name, study in studies.items()
        if len(study.comparisons)
    }
    return {
        name: " ".join(
            f"{key}={as_text(value)}"
            for key, value in own.items()
            if any(other.get(key, value) != value for other in read.values())
        )
        for name, own in read.items()
    }
