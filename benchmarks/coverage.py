"""How often the intervals hold the truth, and how often a study without a gain says that pretraining helps.

python -m benchmarks.coverage simulated
python -m benchmarks.coverage real --data DIR     # a folder with the thesis's data
"""

import argparse
import itertools
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer

from tests import simulated
from tests.made_up import rescored, scored_study
from tests.simulated import SEEDS, TEXTS
from tune_ssl.scoring.intervals import FOLD_WIDENING, estimate, text_deviations

CLASSES, FEATURES, EPOCHS, FOLDS = 8, 48, 24, 10
TRAINING_TEXTS, ALL_SEEDS, POOL = 200, 24, 7000
"""Seeds are drawn from a fixed set, so that the truth has no noise of seeds, and little of texts."""
METRICS = ("loss", "accuracy")


def heading(*first: str) -> None:
    cells = [*first, *(f"{texts} texts" for texts in TEXTS)]
    print(f"\nEach cell is for {', '.join(map(str, SEEDS))} seeds.\n\n| {' | '.join(cells)} |\n{'|---' * len(cells)}|")


def line(*first: str, share) -> None:
    cells = (", ".join(f"{100 * share(seeds, texts):.1f}" for seeds in SEEDS) for texts in TEXTS)
    print(f"| {' | '.join([*first, *cells])} |", flush=True)


def on_simulated(draws: int) -> None:
    def helps_anywhere(seeds: int, texts: int) -> float:
        rng, space = np.random.RandomState(0), {"axes": {"hidden_size": list(range(1, 51))}, "seeds": seeds}
        with tempfile.TemporaryDirectory() as folder:
            study = scored_study(space, simulated.equally_good(rng, texts), folder)
            studies = (rescored(study, simulated.equally_good(rng, texts)) for _ in range(draws))
            return np.mean([(each.comparisons.verdict == "helps").any() for each in studies])

    heading("Percent")
    for name, gains_of in zip(METRICS, (simulated.loss_gains, simulated.accuracy_gains), strict=True):
        line(f"covered, in {name}", share=lambda seeds, texts, of=gains_of: simulated.coverage(of, seeds, texts, 5000))
    line('studies of 50 equal configurations with a "helps"', share=helps_anywhere)


def features_of(table: pd.DataFrame) -> tuple[torch.Tensor, torch.Tensor]:
    """(arms, seeds, texts, features) and labels, of the largest classes, joined in turn to make `CLASSES`.

    One arm has random word vectors. The other adds those to vectors that were learned from the other classes' texts.
    """
    sizes = table.label.value_counts()
    kept = sizes.index[: CLASSES * round((sizes.cumsum() <= POOL).sum() / CLASSES)]
    is_kept = table.label.isin(kept).to_numpy()
    words = TfidfVectorizer(min_df=2, sublinear_tf=True).fit_transform(table.text)
    learned = TruncatedSVD(FEATURES, random_state=0).fit(words[~is_kept]).transform(words[is_kept])
    rng, learned = np.random.RandomState(0), (learned - learned.mean(0)) / learned.std(0).mean()
    random = np.array([words[is_kept] @ rng.normal(size=(words.shape[1], FEATURES)) for _ in range(ALL_SEEDS)])
    arms = torch.tensor(np.stack([random, 0.8 * random + 0.6 * learned]), dtype=torch.float32)
    return arms, torch.tensor(kept.get_indexer(table.label[is_kept]) % CLASSES)


def weights_by_epoch(inputs: torch.Tensor, labels: torch.Tensor, trains_on: torch.Tensor) -> torch.Tensor:
    """Linear classifiers by gradient descent, as (epochs, arms, seeds, folds, classes, features)."""
    weights, kept = torch.zeros(*inputs.shape[:2], len(trains_on), CLASSES, FEATURES), []
    share, wanted = (trains_on / trains_on.sum(1, keepdim=True))[:, None], torch.eye(CLASSES)[:, labels]
    for _ in range(EPOCHS):
        errors = (weights.flatten(2, 3) @ inputs.mT).unflatten(2, (-1, CLASSES)).softmax(3).sub_(wanted).mul_(share)
        kept.append(weights := weights - (errors.flatten(2, 3) @ inputs).view_as(weights))
    return torch.stack(kept)


def text_scores(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """(..., classes, texts) to (metrics, ..., texts), where more is better."""
    own = logits.gather(-2, labels.expand(*logits.shape[:-2], 1, -1)).squeeze(-2)
    return torch.stack([own - logits.logsumexp(-2), own == logits.amax(-2)])


def one_draw(
    arms: torch.Tensor, labels: torch.Tensor, texts: int, in_folds: bool, rng
) -> tuple[np.ndarray, np.ndarray]:
    """Each scored text's gain under each seed, and the true gain: of all seeds, on all the other texts."""
    order = torch.tensor(rng.permutation(len(labels)))
    scored, trained = order[:texts], order[:texts] if in_folds else order[texts : texts + TRAINING_TEXTS]
    rest = order[texts if in_folds else texts + TRAINING_TEXTS :]
    fold = labels[scored].argsort(stable=True).argsort() % FOLDS * in_folds
    every = torch.ones(1, len(trained))
    weights = weights_by_epoch(
        arms[:, :, trained], labels[trained], (fold != torch.arange(FOLDS)[:, None]).float() if in_folds else every
    )
    logits = torch.empty(*weights.shape[:3], CLASSES, texts)
    for number in fold.unique():
        by_seed = weights[:, :, :, number].permute(1, 2, 0, 3, 4).flatten(2, 3) @ arms[:, :, scored[fold == number]].mT
        logits[..., fold == number] = by_seed.unflatten(2, (EPOCHS, CLASSES)).permute(2, 0, 1, 3, 4)
    by_epoch = text_scores(logits, labels[scored])
    # As in a search, the scored texts pick each seed's epoch; and as in an export, the median epoch is then used.
    best = by_epoch[0].mean(3).argmax(0)
    scores = by_epoch.take_along_dim(best[None, None, :, :, None], 1)[:, 0]
    final = weights_by_epoch(arms[:, :, trained], labels[trained], every)[best.median(1).values, [0, 1], :, 0]
    truth = text_scores(final @ arms.mT, labels)[..., rest].mean((2, 3))
    return (scores[:, 1] - scores[:, 0]).numpy(), (truth[:, 1] - truth[:, 0]).numpy()


def on_real(data: Path, draws: int) -> None:
    banking = pd.concat(pd.read_csv(data / "banking77" / f"{part}.csv") for part in ("train", "test"))
    posts = pd.concat(pd.read_parquet(data / "20newsgroups" / f"{part}.parquet") for part in ("train", "test"))
    heading("Percent covered", "Scored", "Gain in")
    for name, table in {"Banking77": banking.rename(columns={"category": "label"}), "20 Newsgroups": posts}.items():
        arms, labels = features_of(table.reset_index(drop=True))
        for in_folds in False, True:
            rng, covered = np.random.RandomState(0), {}
            for texts, _ in itertools.product(TEXTS, range(draws)):
                for metric, gains, truth in zip(METRICS, *one_draw(arms, labels, texts, in_folds, rng), strict=True):
                    for seeds in SEEDS:
                        chosen = gains[rng.choice(len(gains), seeds)]
                        deviations = text_deviations(chosen - chosen.mean(1, keepdims=True), np.arange(texts))
                        found = estimate(chosen.mean(1), deviations * (FOLD_WIDENING if in_folds else 1))
                        covered.setdefault((metric, seeds, texts), []).append(found.low <= truth <= found.high)
            for metric in METRICS:
                shares = {key[1:]: np.mean(each) for key, each in covered.items() if key[0] == metric}
                line(
                    name, f"{FOLDS} folds" if in_folds else "one split", metric, share=lambda *cell, of=shares: of[cell]
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("which", choices=["simulated", "real"])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--draws", type=int, default=200)
    options = parser.parse_args()
    on_real(options.data, options.draws) if options.which == "real" else on_simulated(options.draws)
