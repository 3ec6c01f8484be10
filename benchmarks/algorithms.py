"""The best SSL loss so far against training time, for each search algorithm on the synthetic demo data.

python -m benchmarks.algorithms
"""

import tempfile

import numpy as np
import pandas as pd

import tune_ssl
from tune_ssl.cluster.resources import Cluster
from tune_ssl.cluster.session import ray_session

SEARCH_SEEDS, SAMPLES = range(3), 27
BUDGETS = 4, 8, 16, 24
SPACE = {
    "fixed": {
        "embedding_size": 32,
        "hidden_size": 32,
        "batch_size": 64,
        "epochs": 6,
        "pretrain_epochs": 27,
        "pretext_size": 1000,
    },
    "axes": {
        "lr": {"log_range": [1e-4, 1e-1], "points": 3},
        "pretrain_lr": {"log_range": [1e-4, 1e-1], "points": 3},
        "dropout": {"range": [0, 0.6], "points": 3},
    },
    "seeds": 1,
}
ALGORITHMS = {
    "random": {"algorithm": "random"},
    "Optuna": {"algorithm": "optuna"},
    # Its samples are cheaper, so it needs more of them to use the same time.
    "Optuna with ASHA": {"algorithm": "optuna", "asha": True, "samples": 2 * SAMPLES},
}


def history(**options: object) -> pd.DataFrame:
    """Each search has an empty cache of its own."""
    with tempfile.TemporaryDirectory() as folder:
        study = tune_ssl.search(
            SPACE, data="demo", objective="ssl_loss", study=f"{folder}/study", quiet=True, **options
        )
        return study.trials.sort_values("finished_at")


def best_within(trials: pd.DataFrame) -> list[float]:
    return [trials.ssl_loss[trials.seconds.cumsum() <= budget].min() for budget in BUDGETS]


def main() -> None:
    with ray_session(cpus=Cluster.local("auto").cpus):
        grid = history()
        # A grid has no seed, and its order is arbitrary, so each seed is another order.
        runs = {"grid": [grid.sample(frac=1, random_state=seed) for seed in SEARCH_SEEDS]}
        for name, options in ALGORITHMS.items():
            runs[name] = [history(**{"samples": SAMPLES, "search_seed": seed, **options}) for seed in SEARCH_SEEDS]
    print(
        "| Algorithm | " + " | ".join(f"After {budget} s" for budget in BUDGETS) + " |\n|---|" + "---|" * len(BUDGETS)
    )
    for name, searches in runs.items():
        best = np.array([best_within(trials) for trials in searches]).T
        print(
            f"| {name} | "
            + " | ".join(f"{np.median(each):.3f} ({each.min():.3f} to {each.max():.3f})" for each in best)
            + " |"
        )


if __name__ == "__main__":
    main()
