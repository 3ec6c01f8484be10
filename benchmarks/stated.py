"""The accuracy that a search states for its winner, against that of the exported model on untouched texts.

python -m benchmarks.stated --data DIR     # a folder with the thesis's data
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd
import pytest

import tune_ssl
from tests.without_ray import run_in_this_process

INTENTS, LABELS, UNTOUCHED, UNLABELED = 20, 10, 50, 30
"""The last three are for each intent."""


def one_draw(pool: pd.DataFrame, seed: int, folder: Path) -> dict[str, float]:
    sizes = pool.label.value_counts()
    intents = sizes[sizes >= LABELS + UNTOUCHED + UNLABELED].sample(INTENTS, random_state=seed).index
    rows = pool[pool.label.isin(intents)].sample(frac=1, random_state=seed)
    place = rows.groupby("label").cumcount()
    data = {"labeled": rows[place < LABELS], "unlabeled": rows.text[place.between(LABELS, LABELS + UNLABELED - 1)]}
    study = tune_ssl.search("starter", seeds=2, study=folder / str(seed), quiet=True, **data)
    model = tune_ssl.load(tune_ssl.export(study, folder / "model", quiet=True, **data))
    untouched = rows.groupby("label").tail(UNTOUCHED)
    return study.best.scores["accuracy"]._asdict() | {
        "true": model.evaluate(untouched.text, untouched.label)["accuracy"]
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--draws", type=int, default=20)
    options = parser.parse_args()
    banking, draws = pd.read_csv(options.data / "banking77" / "train.csv").set_axis(["text", "label"], axis=1), []
    run_in_this_process(pytest.MonkeyPatch())  # The same results, without starting workers for each small search.
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(options.draws):
            draws.append(one_draw(banking, number, Path(scratch)))
            print(number, *(f"{name} {value:.1%}" for name, value in draws[-1].items()), flush=True)
    table = pd.DataFrame(draws)
    error, covered = 100 * (table.value - table.true), table.true.between(table.low, table.high).sum()
    print(f"Stated less true: {error.mean():+.1f} points, {error.abs().mean():.1f} in size. Covered: {covered}.")
