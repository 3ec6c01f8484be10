"""A study's winners, and how they did on new seeds."""

from typing import TYPE_CHECKING

import pandas as pd

from tune_ssl.analysis.arms import ARMS
from tune_ssl.analysis.intervals import estimate
from tune_ssl.wording import count, with_interval

if TYPE_CHECKING:
    from tune_ssl.analysis.analysis import Analysis


def winners(study: "Analysis") -> dict[str, str]:
    """Each arm's configuration with the lowest validation loss."""
    return {arm: study.tuned_gain[f"{arm}_id"].iloc[0] for arm in ARMS} if len(study.tuned_gain) else {}


def confirmed(study: "Analysis") -> pd.DataFrame:
    """The confirmation, unless the search has found other winners since."""
    rows = study.confirmation
    return rows if dict(zip(rows.arm, rows.configuration_id, strict=True)) == winners(study) else rows[:0]


def better_arm(study: "Analysis") -> str:
    """By validation loss, on the new seeds where there are any. The test split picks nothing."""
    if len(study.confirmed):
        losses = study.confirmed.fillna({"validation_loss": float("inf")}).groupby("arm").validation_loss.mean()
        return "ssl" if losses["ssl"] < losses["supervised"] else "supervised"
    return "ssl" if study.tuned_gain.gain.iloc[0] > 0 else "supervised"


def confirmation_sentence(study: "Analysis") -> str:
    rows = study.confirmed
    if rows.empty:
        return "The search has found other winners since it was confirmed. Run `tune-ssl confirm` again."
    split = "test" if rows.test_loss.notna().any() else "validation"
    loss, accuracy = (
        rows.pivot(index="seed", columns="arm", values=f"{split}_{score}").dropna() for score in ("loss", "accuracy")
    )
    if loss.empty:
        return "On every new seed, one of the two winners diverged."
    gain, points = estimate(loss.supervised - loss.ssl), estimate(100 * (accuracy.ssl - accuracy.supervised))
    verdict = (
        "pretraining helps"
        if gain.low > 0
        else "pretraining hurts"
        if gain.high < 0
        else "the arms can't be told apart"
    )
    verdict = verdict if len(loss) > 1 else "there can be no verdict"
    diverged = rows.seed.nunique() - len(loss)
    return (
        f"On {count(len(loss), 'new seed')} and the {split} split, {verdict}: the loss goes from "
        f"{loss.supervised.mean():.3f} to {loss.ssl.mean():.3f}, a gain of {with_interval(*gain)}, "
        f"and the accuracy from {accuracy.supervised.mean():.1%} to {accuracy.ssl.mean():.1%}, "
        f"by {with_interval(*points, digits=1)} points."
        + f" Left out: {count(diverged, 'seed')} on which an arm diverged."
        * bool(diverged)
    )
