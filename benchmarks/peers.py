"""Single jobs beside what a user would run instead, each side on one core and in the same precision.

python -m benchmarks.peers --data DIR --python PYTHON   # that Python has gensim and accelerate
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import pandas as pd
import torch

from benchmarks.speed import hardware, timed
from tests.helpers import SMALL, pair_of, run_group, sets, train, training_of
from tune_ssl.cluster.session import WORKER_ENVIRONMENT
from tune_ssl.corpus.dataset import Datasets
from tune_ssl.corpus.language import ENGLISH
from tune_ssl.corpus.options import DataOptions
from tune_ssl.corpus.sources import load_corpus
from tune_ssl.spec.settings import Settings
from tune_ssl.training.hardware import detect

WINDOWS, LABELS, HELD_OUT = 8300, 640, 1000
BAG = {"model": "bag", "dropout": 0.8, "batch_size": 64, "epochs": 20, "patience": None}
VECTORS = {"pretext": "fasttext", "context_words": 30, "window": 32, "windowing": "adjacent", "pretrain_epochs": 12}
VECTORS |= {
    "pretext_size": WINDOWS * 10 // 9,
    "pretext_train_share": 0.9,
    "pretrain_batch_size": 256,
    "pretrain_lr": 0.02,
}
JOBS = {
    "fasttext": ("pretrain", BAG | VECTORS),
    "subsampled": ("pretrain", BAG | VECTORS | {"subsample": 0.3}),
    "minilm": ("finetune", {"pretrained": ENGLISH, "batch_size": 32, "dropout": 0, "epochs": 2, "lr": 1e-4}),
    "bag": ("supervised", BAG | VECTORS),
    "ten bags": ("supervised", BAG | VECTORS | {"batch_size": LABELS, "epochs": 200}),
}
"""`ten bags` is the most that training ten together could gain: their rows in one batch, and one table for Adam."""
START = "import sys, time, pandas as pd; table = pd.read_csv(sys.argv[1]).sample(frac=1, random_state=0)\n"
PEERS = {
    "fasttext": f"""
from gensim.models import FastText
texts, began = table.text.str.lower().str.findall(r"\\w+|\\S")[-{WINDOWS}:].tolist(), time.perf_counter()
model = FastText(texts, sg=1, vector_size=256, window=30, epochs=12, workers=1, min_count=2, max_n=5, bucket=50_000)
""",
    "minilm": f"""
import tempfile, torch, transformers as T
torch.set_num_threads(1)
words, labels = T.AutoTokenizer.from_pretrained("{ENGLISH}"), table.category.factorize()[0]
rows = [dict(words(text), label=label) for text, label in zip(table.text[:{LABELS}], labels)]
model = T.AutoModelForSequenceClassification.from_pretrained("{ENGLISH}", num_labels=77)
options = T.TrainingArguments(tempfile.mkdtemp(), per_device_train_batch_size=32, num_train_epochs=2, use_cpu=True,
                              bf16=sys.argv[2] == "bf16", save_strategy="no", disable_tqdm=True, report_to="none")
began = time.perf_counter()
T.Trainer(model, options, train_dataset=rows, processing_class=words).train()
""",
}


def datasets_of(file: Path, validation: int) -> Datasets:
    table = pd.read_csv(file).sample(frac=1, random_state=0)
    labeled, held_out, rest = table[:LABELS], table[LABELS : LABELS + validation], table[LABELS + validation :]
    known = held_out[held_out.category.isin(labeled.category)]
    return Datasets(load_corpus(DataOptions.of({"labeled": labeled, "validation": known, "unlabeled": rest.text})))


def accuracies(file: Path, python: str) -> str:
    """Of one frozen bag of words on each side's vectors, over three seeds. Neither side has read the held-out texts."""
    datasets, found = datasets_of(file, HELD_OUT), {}
    classifier = BAG | {"lr": 0.03, "freeze": "encoder", "epochs": 100, "patience": 5}
    with tempfile.TemporaryDirectory() as scratch:
        save = f"model.wv.save_word2vec_format('{scratch}/gensim.vec')"
        subprocess.run([python, "-c", START + PEERS["fasttext"] + save, file], check=True)
        sides = {"ours": VECTORS | {"pretext_size": None}, "gensim's": {"vectors": f"{scratch}/gensim.vec"}}
        for name, vectors in sides.items():
            settings = Settings(**classifier | vectors)
            trials = run_group(settings, datasets.for_settings(settings), scratch, seeds=(0, 1, 2))
            runs = [trial.histories["finetune"] for trial in trials]
            found[name] = [run.epochs[run.best_epoch - 1].validation_accuracy for run in runs]
    return "; ".join(f"{name} {', '.join(f'{each:.1%}' for each in scores)}" for name, scores in found.items())


def our_seconds(job: str, file: Path) -> float:
    name, settings = JOBS[job]
    dataset = datasets_of(file, 8).for_settings(Settings(**settings))
    torch.set_num_threads(1)
    began = time.perf_counter()
    train(training_of(getattr(pair_of(Settings(**settings), dataset, detect(device="cpu")), name), dataset))
    return time.perf_counter() - began


def compare(data: Path, python: str, rows: list[str]) -> None:
    file = data / "banking77" / "train.csv"

    def ours(job: str) -> float:
        return json.loads(timed("-m", __spec__.name, "--data", data, "--ours", job, environment=WORKER_ENVIRONMENT)[1])

    def peer(job: str) -> float:
        code = START + PEERS[job] + "print(time.perf_counter() - began)"
        done = subprocess.run([python, "-c", code, file, detect().precision], capture_output=True, check=True)
        return float(done.stdout.split()[-1])

    def tiny_search() -> float:
        with tempfile.TemporaryDirectory() as empty:
            options = "--space=configurations", "--data=demo", "--seeds=1", f"--study={empty}/study"
            return timed(
                "-m", "tune_ssl", "search", *options, *sets(**SMALL, model="gru", lr=0.01, dropout=0, masked_tokens=1)
            )[0]

    work = {
        "fasttext": ("gensim", lambda: ours("fasttext"), lambda: peer("fasttext")),
        "subsampled": ("gensim", lambda: ours("subsampled"), lambda: peer("fasttext")),
        "minilm": ("Trainer", lambda: ours("minilm"), lambda: peer("minilm")),
        "bags": ("one batch", lambda: 10 * ours("bag"), lambda: ours("ten bags")),
        "tiny": ("the imports", tiny_search, lambda: timed("-c", "import torch, ray.tune")[0]),
    }
    print(hardware())
    for name in rows or [*work, "accuracy"]:
        if name == "accuracy":
            print(f"accuracy on fasttext's vectors: {accuracies(file, python)}")
            continue
        other, *sides = work[name]
        one, two = (side() for side in sides)
        print(f"{name}: {one:.1f} s, and {other} {two:.1f} s; {one / two:.2f} times as long", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "rows", nargs="*", help="of fasttext, subsampled, minilm, bags, tiny and accuracy; by default all"
    )
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--python", default="python")
    parser.add_argument("--ours", choices=list(JOBS), help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.ours:
        print(our_seconds(given.ours, given.data / "banking77" / "train.csv"))
    else:
        compare(given.data, given.python, given.rows)
