"""Made-up text with the statistics of real text, for timing. Nothing can be learned from it."""

from pathlib import Path

import numpy as np
import pandas as pd

WORDS = 150_000
_LETTERS = np.array(list("etaoinshrdlucmfwypvbg"))


def texts(count: int, mean_length: float, longest: int, seed: int, words: int = WORDS) -> list[str]:
    """Lengths are log-normal, and words follow Zipf's law."""
    rng = np.random.RandomState(seed)
    lengths = rng.lognormal(np.log(mean_length) - 0.15, 0.55, count).round().clip(2, longest).astype(int)
    odds = np.arange(1, words + 1) ** -1.05
    drawn, places = np.unique(rng.choice(words, lengths.sum(), p=odds / odds.sum()), return_inverse=True)
    digits = (drawn[:, None] * 7919 % 21**5 // 21 ** np.arange(5)) % 21
    spelled = np.array(["".join(letters) for letters in _LETTERS[digits]], dtype=object)[places]
    return [" ".join(text) for text in np.split(spelled, lengths.cumsum()[:-1])]


def labeled(rows: int, classes: int = 77, mean_length: float = 12, longest: int = 79, seed: int = 0) -> pd.DataFrame:
    labels = [f"class{row % classes}" for row in range(rows)]
    return pd.DataFrame({"text": texts(rows, mean_length, longest, seed, words=2500), "category": labels})


def thesis_folder(folder: Path) -> Path:
    """With the layout and about the sizes of the thesis's data."""
    for name in "banking77", "20newsgroups":
        (folder / name).mkdir(parents=True)
    for seed, (split, rows, posts) in enumerate([("train", 10_003, 8700), ("test", 3080, 5800)]):
        labeled(rows, seed=seed).to_csv(folder / "banking77" / f"{split}.csv", index=False)
        sentences = np.array(texts(9 * posts, 17, 200, 2 + seed), dtype=object).reshape(posts, -1)
        table = pd.DataFrame({"text": [". ".join(post) for post in sentences], "label_text": "sci.med"})
        table.to_parquet(folder / "20newsgroups" / f"{split}.parquet")
    return folder
