"""The README's four commands on Banking77 with 10 labels a class, beside what a user would run instead.

python -m benchmarks.few_labels --data DIR --draws 0 1 2 --methods tfidf frozen tune-ssl

`frozen` needs sentence-transformers, and `setfit` needs setfit. Each method is timed as a whole process.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
READ = "import pandas as pd; from sklearn.linear_model import LogisticRegression\n"
READ += "train, new = pd.read_csv('labeled.csv'), list(pd.read_csv('new.csv').text)\n"
PEERS = {
    "tfidf": """
from sklearn.feature_extraction.text import TfidfVectorizer
words = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
head = LogisticRegression(C=30, max_iter=300).fit(words.fit_transform(train.text), train.label)
labels = head.predict(words.transform(new))
""",
    "frozen": f"""
from sentence_transformers import SentenceTransformer
encoder = SentenceTransformer("{ENCODER}")
head = LogisticRegression(C=100, max_iter=300).fit(encoder.encode(list(train.text)), train.label)
labels = head.predict(encoder.encode(new))
""",
    "setfit": f"""
import datasets, setfit
model = setfit.SetFitModel.from_pretrained("{ENCODER}")
options = setfit.TrainingArguments("setfit", num_iterations=20, save_strategy="no", report_to="none")
setfit.Trainer(model, options, datasets.Dataset.from_pandas(train)).train()
labels = model.predict(new)
""",
}
COMMANDS = (
    "search --space starter --labeled labeled.csv --unlabeled unlabeled.csv",
    "confirm studies/starter",
    "export studies/starter model",
    "predict model new.csv",
)


def write_draw(data: Path, seed: int, folder: Path) -> pd.Series:
    """Return the labels of `new.csv`, which is the official test split without them."""
    train, test = (
        pd.read_csv(data / "banking77" / f"{part}.csv").set_axis(["text", "label"], axis=1)
        for part in ("train", "test")
    )
    labeled = train.sample(frac=1, random_state=seed).groupby("label").head(10)
    labeled.to_csv(folder / "labeled.csv", index=False)
    train.drop(labeled.index).text.to_csv(folder / "unlabeled.csv", index=False)
    test.text.to_csv(folder / "new.csv", index=False)
    return test.label


def run(method: str, folder: Path, python: str) -> list[float]:
    """Leave its labels in `out.txt`, and return each process's seconds."""
    code = READ + PEERS.get(method, "") + "print(pd.Series(labels, name='label').to_csv())"
    ours = [[sys.executable, "-m", "tune_ssl", *each.split()] for each in COMMANDS]
    seconds = []
    for command in ours if method == "tune-ssl" else [[python, "-c", code]]:
        began, done = time.monotonic(), subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
        seconds.append(time.monotonic() - began)
        with (folder / "log.txt").open("a") as log:
            log.write(done.stdout[:5000])
    (folder / "out.txt").write_text(done.stdout[done.stdout.index(",label") :].removeprefix("text"))
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--draws", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--methods", nargs="+", choices=["tune-ssl", *PEERS], default=["tfidf", "frozen", "tune-ssl"])
    parser.add_argument("--python", default=sys.executable, help="the interpreter that has the peers")
    parser.add_argument("--keep", type=Path, help="a new folder to keep the studies in")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for draw in options.draws:
            (folder := Path(options.keep or scratch, str(draw))).mkdir(parents=True)
            truth = write_draw(options.data, draw, folder)
            for method in options.methods:
                seconds = run(method, folder, options.python)
                accuracy = (pd.read_csv(folder / "out.txt").label == truth).mean()
                parts = " + ".join(f"{each:.0f}" for each in seconds)
                print(f"draw {draw}, {method}: {accuracy:.2%} in {sum(seconds):.0f} s ({parts})", flush=True)
