"""What `evaluate` found, as text."""

import math
from collections.abc import Mapping
from typing import Any

from tune_ssl.wording import count, metric_name, printable, score_text

WORST_CLASSES, TEXT_WIDTH = 10, 100


def evaluation_text(values: Mapping[str, Any]) -> str:
    lines = [values["note"]]
    if values["skipped_rows"]:
        lines.append(f"Skipped {count(values['skipped_rows'], 'row')} with no label.")
    if unseen := values["unseen_labels"]:
        lines.append(
            f"The model never saw {count(len(unseen), 'label')}, such as '{next(iter(unseen))}'. That makes "
            f"{count(sum(unseen.values()), 'row')} wrong, and leaves them out of the loss."
        )
    classes = values["per_class"]
    sections = {
        "Scores, with 95% intervals": [
            *(f"{metric_name(name):10}{_shown(values, name, name)}" for name in ("accuracy", "macro_f1", "loss")),
            f"Its probabilities are off by {100 * values['calibration_error']:.1f} points on average.",
        ],
        f"The worst {WORST_CLASSES} of {len(classes):,} classes" if len(classes) > WORST_CLASSES else "Classes": [
            f"{row['label']}, {count(row['texts'], 'text')}: precision {_shown(row, 'precision')}, "
            f"recall {_shown(row, 'recall')}"
            for row in classes[:WORST_CLASSES]
        ],
        "Commonest confusions": [
            f"{row['texts']:,.0f} of {row['label']} taken for {row['predicted']}" for row in values["confusions"]
        ],
        "With --min-probability": [
            f"{row['min_probability']:<5g} labels {row['share_labeled']:4.0%}, with accuracy {_shown(row, 'accuracy')}"
            for row in values["thresholds"]
        ],
        "Worst mistakes": [
            f"{row['label']} taken for {row['predicted']} at {row['probability']:.0%}: "
            + " ".join(row["text"][:TEXT_WIDTH].split())
            for row in values["worst_mistakes"]
        ],
    }
    for title, rows in sections.items():
        lines += ["", title, *(f"  {row}" for row in rows)] if rows else []
    return printable("\n".join(lines))


def _shown(row: Mapping[str, Any], name: str, metric: str = "accuracy") -> str:
    numbers = [math.nan if (each := row[name + end]) is None else each for end in ("", "_low", "_high")]
    return "none" if row[name] is None else score_text(metric, *numbers).replace("95% interval ", "")
