"""Check the GPU path on this machine. It needs no network, and runs from a checkout that is not installed.

python benchmarks/gpu_check.py [--data DIR]   # without a folder of the thesis's data, one is generated
python benchmarks/gpu_check.py --cpu          # the same checks, with a step's recording in place of its graph
"""

import argparse
import contextlib
import gc
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

ROOT = str(Path(__file__).resolve().parents[1])
sys.path.insert(0, ROOT)

import numpy as np
import pandas as pd
import torch

import tune_ssl
from benchmarks import generated, speed
from tests.helpers import PAIRS, RAGGED, curves, in_precision, pair_of, run_group, train, training_of
from tests.replay import FixedShapeExecutor, ReplayExecutor
from tune_ssl.corpus.dataset import Datasets
from tune_ssl.corpus.demo import demo_corpus
from tune_ssl.models.packed_gru import gru_layers
from tune_ssl.models.words import cross_entropy
from tune_ssl.spec.catalog import MODELS, PUBLISHED
from tune_ssl.training.config import Hardware
from tune_ssl.training.executors import Executor, open_executor
from tune_ssl.training.hardware import detect
from tune_ssl.training.loop import Training

SETTINGS = RAGGED.replace(embedding_size=16, hidden_size=32)
FP32_TOLERANCE, BF16_TOLERANCE = 1e-3, 2e-2
"""Relative, on each epoch's losses. A GPU adds some gradients in no fixed order, so equal runs round differently."""
TRIALS, GROWTH_BYTES = 50, 2**25
THAWING = {"unfreeze_every": 1, "layer_lr_decay": 0.5, "epochs": 5}
EAGER = "modernbert", "Packed", "Querying"
Cases = dict[str, tuple[str, dict]]
"""By name, a stage and the settings that differ from `SETTINGS`."""


class Checks:
    def __init__(self, device: str, pairs: list[tuple[str, str]], trials: int = TRIALS):
        self.device, self.pairs, self.trials, self.datasets = device, pairs, trials, Datasets(demo_corpus())
        self.hardware = detect() if device == "cuda" else Hardware("cpu", "bf16")

    def _graph_executor(self) -> Executor:
        return open_executor("cuda") if self.device == "cuda" else ReplayExecutor()

    def _eager_executor(self) -> Executor:
        executor = FixedShapeExecutor()
        executor.device = torch.device(self.device)
        return executor

    def _built_in(self) -> Cases:
        """Each pair's pretraining, and each model's fine-tune as its layers thaw."""
        cases = {
            f"{model} {pretext}": ("pretrain", {"model": model, "pretext": pretext}) for model, pretext in self.pairs
        }
        for _, changes in cases.values():
            if changes["pretext"] == "contrastive":  # At the usual rate, its sharp softmax makes rounding grow to 7%.
                changes["pretrain_lr"] = 0.001
        cases |= {f"{model} thawing": ("finetune", {"model": model, **THAWING}) for model, _ in self.pairs}
        # Past 3,072 tokens a step, a GPU sums an embedding's gradient by another kernel.
        if self.device == "cuda":
            cases["gru in large batches"] = "pretrain", {"model": "gru", "pretext_size": 2000, "batch_size": 800}
        for model in "gru", "bert":
            ragged = {"model": model, "pretext_size": 1000, "batch_size": 8, "pretrain_epochs": 1}
            cases |= {f"{model} in several shapes": ("pretrain", ragged)} if model in dict(self.pairs) else {}
        modern = {"warmup": 0.2, "lr_schedule": "cosine", "clip_norm": 0.5, "weight_decay": 0.1}
        return cases | {"a schedule": ("supervised", {"model": "gru", **modern})}

    def _training(self, stage: str, changes: dict, precision: str, executor: Executor) -> Training:
        dataset = self.datasets.for_settings(settings := SETTINGS.replace(**changes))
        pair = pair_of(settings, dataset, self.hardware)
        return training_of(in_precision(getattr(pair, stage), precision), dataset, executor)

    def _losses(
        self, cases: Cases, precision: str, open_one: Callable[[], Executor]
    ) -> Iterator[tuple[str, np.ndarray]]:
        for name, (stage, changes) in cases.items():
            with contextlib.closing(self._training(stage, changes, precision, open_one())) as training:
                yield name, np.array(train(training).epochs)[:, :2]
                if "eager" in training.executor.paths and not name.startswith(EAGER):
                    raise AssertionError(f"{name} did not run as a graph")

    def _against_eager(self, cases: Cases) -> str:
        graphed, eager = (
            self._losses(cases, "fp32", executor) for executor in (self._graph_executor, self._eager_executor)
        )
        return _compare(graphed, eager, FP32_TOLERANCE)

    def _against_fp32(self, cases: Cases) -> str:
        if self.hardware.precision != "bf16":
            return "skipped: this card has no bf16, and trains in fp32"
        return _compare(*(self._losses(cases, each, self._graph_executor) for each in ("bf16", "fp32")), BF16_TOLERANCE)

    def graph_against_eager(self) -> str:
        return self._against_eager(self._built_in())

    def bf16_against_fp32(self) -> str:
        verdict = self._against_fp32(self._built_in())
        if dropped := [each.name for each in (gru_layers, cross_entropy) if each.plain in each.chosen.values()]:
            raise AssertionError(f"these kernels were dropped: {', '.join(dropped)}")
        return verdict

    def the_same_twice(self) -> str:
        """It names the cases that add in no fixed order."""
        one, other = (dict(self._losses(self._built_in(), self.hardware.precision, self._graph_executor)) for _ in "12")
        verdict = _compare(iter(one.items()), iter(other.items()), BF16_TOLERANCE)
        return f"{verdict}; not to the bit: {', '.join(n for n in one if (one[n] != other[n]).any()) or 'none'}"

    def published_networks(self) -> str:
        """Each kind's further pretraining, and its fine-tune with thawing layers and with frozen ones."""
        from tests.networks import SIGHTS, publish

        cases: Cases = {}
        with tempfile.TemporaryDirectory() as scratch:
            for kind, sight in SIGHTS.items():
                if kind == "modernbert" and self.device == "cpu":
                    continue  # It reads its mask on the host. A GPU then runs it eagerly, and a recording can't.
                publish(kind, f"{scratch}/{kind}")
                network = {"model": PUBLISHED, "pretrained": f"{scratch}/{kind}"}
                pretext = "causal" if sight == "forwards" else "masked"
                cases[f"{kind} {pretext}"] = "pretrain", network | {"pretext": pretext, "pretrain_epochs": 2}
                cases[f"{kind} thawing"] = "finetune", network | THAWING
                cases[f"{kind} frozen"] = "finetune", network | {"freeze": "embedding"}
            return f"against eager, {self._against_eager(cases)}; bf16 against fp32, {self._against_fp32(cases)}"

    def resumed_against_whole(self) -> str:
        """A checkpoint is restored into a stage whose graphs are already captured."""
        whole, resumed = [], []
        for model in dict(self.pairs):
            first, second = (
                self._training("finetune", {"model": model, **THAWING}, "fp32", self._graph_executor())
                for _ in range(2)
            )
            with contextlib.closing(first), contextlib.closing(second):
                train(first, 2)
                second.restore({name: tensor.cpu() for name, tensor in first.state().items()}, first.history)
                whole.append((model, np.array(train(first).epochs)[:, :2]))
                resumed.append((model, np.array(train(second).epochs)[:, :2]))
        return _compare(iter(resumed), iter(whole), FP32_TOLERANCE)

    def steps_that_can_t_be_graphs(self) -> str:
        """They have to run eagerly with the same results, and leave the process fit to capture the next."""
        if self.device != "cuda":
            return "skipped: only a GPU has captures that fail"
        cases: Cases = {
            f"{model} {stage}": (stage, {"model": f"tests.host_reading:{model}"})
            for model in ("Packed", "Querying")
            for stage in ("pretrain", "supervised")
        }
        return self._against_eager(cases | {"gru afterwards": ("pretrain", {"model": "gru"})})

    def _trial(self, model: str, seeds: tuple[int, ...], hardware: Hardware) -> np.ndarray:
        """The first seed's losses."""
        settings = SETTINGS.replace(model=model, unfreeze_every=1)
        with tempfile.TemporaryDirectory() as cache:
            outcomes = run_group(
                settings, self.datasets.for_settings(settings), cache, seeds, 2 * len(seeds) - 1, None, hardware
            )
        return np.concatenate([np.array(epochs)[:, :2] for _, epochs in sorted(curves(outcomes[0]).items())])

    def alone_against_beside_others(self) -> str:
        models, hardware = dict(self.pairs), Hardware(self.device, "fp32")
        alone, beside = (
            ((model, self._trial(model, seeds, hardware)) for model in models) for seeds in ((0,), (0, 1, 2, 3))
        )
        return _compare(alone, beside, FP32_TOLERANCE)

    def memory_stays_flat(self) -> str:
        """From the first half of the trials to the second. Each stream keeps a workspace, and torch has 32 of them."""
        models, held = list(dict(self.pairs)), []
        for trial in range(self.trials):
            self._trial(models[trial % len(models)], (2 * trial, 2 * trial + 1), self.hardware)
            held.append(torch.cuda.memory_allocated() if self.device == "cuda" else _tensor_bytes())
        first, second = max(held[: len(held) // 2]), max(held[len(held) // 2 :])
        if second > first + GROWTH_BYTES * (self.device == "cuda"):
            raise AssertionError(f"it grew from {first:,} to {second:,} bytes")
        return f"{first / 2**20:.1f} and then {second / 2**20:.1f} MiB held between {self.trials} trials"


def _tensor_bytes() -> int:
    return sum(each.nbytes for each in gc.get_objects() if type(each) is torch.nn.Parameter)


def _compare(ours: Iterator[tuple[str, np.ndarray]], theirs: Iterator[tuple[str, np.ndarray]], tolerance: float) -> str:
    gaps = {name: np.abs(one / other - 1).max() for (name, one), (_, other) in zip(ours, theirs, strict=True)}
    if wrong := [f"{name} by {gap:.1e}" for name, gap in gaps.items() if not gap <= tolerance]:
        raise AssertionError(f"these differ: {', '.join(wrong)}")
    return f"{len(gaps)} cases differ by {max(gaps.values()):.1e} at most"


def search_to_predictions() -> str:
    """`from_scratch` on the demo's texts, as a user's own. The exported model has to score as its trial did."""
    corpus = demo_corpus()
    train, held_out = (pd.DataFrame({"text": p.texts, "label": p.labels}) for p in (corpus.train, corpus.validation))
    data = {"labeled": train, "validation": held_out, "unlabeled": pd.Series(corpus.documents), "quiet": True}
    with tempfile.TemporaryDirectory() as scratch:
        study = tune_ssl.search(
            "from_scratch", seeds=2, set={"epochs": 5, "pretext_size": 1000}, study=f"{scratch}/study", **data
        )
        if set(study.trials.status) != {"completed"}:
            raise AssertionError(f"not every trial completed: {study.trials.error.dropna().iloc[0]}")
        reruns = tune_ssl.confirm(study, seeds=2, **data).confirmation.query("arm == 'ssl'")
        model = tune_ssl.load(tune_ssl.export(study, f"{scratch}/model", arm="ssl", **data))
    accuracy = (model.predict(held_out.text).label == held_out.label).mean()
    recorded = reruns.validation_accuracy[reruns.validation_loss.idxmin()]
    if abs(accuracy - recorded) > 0.01:
        raise AssertionError(f"the model has {accuracy:.1%} right, and its trial had {recorded:.1%}")
    return f"the model has {accuracy:.1%} right, and its trial had {recorded:.1%}"


def frozen_features_in_folds() -> str:
    """With self-training and one seed, so that configurations share a process. The CPU has to agree."""
    from tests.networks import publish

    corpus = demo_corpus()
    labeled = pd.DataFrame({"text": corpus.validation.texts, "label": corpus.validation.labels})
    data = {"labeled": labeled, "unlabeled": pd.Series(corpus.documents[:500]), "folds": 3, "quiet": True}
    with tempfile.TemporaryDirectory() as scratch:
        publish("bert", f"{scratch}/bert", hidden_size=64)
        fixed = {"pretrained": f"{scratch}/bert", "freeze": "encoder", "self_training": 1, "dropout": 0, "epochs": 20}
        space = {"fixed": fixed, "axes": {"lr": [0.01, 0.02, 0.03]}, "seeds": 1}
        ours, on_cpu = (
            tune_ssl.search(space, study=f"{scratch}/{device}", device=device, **data) for device in ("auto", "cpu")
        )
        model = tune_ssl.load(tune_ssl.export(ours, f"{scratch}/model", arm="ssl", **data))
    losses = (iter(each.trials.set_index("lr").ssl_loss.sort_index().items()) for each in (ours, on_cpu))
    verdict, accuracy = _compare(*losses, 5 * BF16_TOLERANCE), model.evaluate(labeled.text, labeled.label)["accuracy"]
    if accuracy < ours.trials.ssl_accuracy.min() - 0.02:
        raise AssertionError(f"the model has only {accuracy:.1%} of its own texts right")
    return f"{verdict}, and the model has {accuracy:.1%} of its own texts right"


def speed_at_few_epochs(data: Path | None, epochs: int) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        folder = data or generated.thesis_folder(Path(scratch))
        ours, plain = speed.time_grid(folder, epochs, three=False), speed.time_baseline(folder, epochs, False, 4)
    return f"{ours:.0f} s against plain.py's {plain:.0f} s, {plain / ours:.1f}x at {epochs} epochs"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, help="a folder as `tune-ssl --data` takes")
    parser.add_argument("--epochs", type=int, default=20, help="of the timed search")
    parser.add_argument("--cpu", action="store_true", help="leaves out the timed search")
    parser.add_argument("--only", nargs="+", default=[""], help="the checks whose name has one of these words")
    options = parser.parse_args()
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [ROOT, os.environ.get("PYTHONPATH")]))
    if not options.cpu and not torch.cuda.is_available():
        sys.exit("torch sees no GPU here. With --cpu (ARGS=--cpu for make), what can be checked without one is.")
    print(f"{speed.hardware()}; {len(MODELS)} models in {len(PAIRS)} pairs with a pretext", flush=True)
    own = Checks("cpu" if options.cpu else "cuda", PAIRS)
    checks = {
        each.__name__: each
        for each in (
            own.graph_against_eager,
            own.bf16_against_fp32,
            own.the_same_twice,
            own.published_networks,
            own.resumed_against_whole,
            own.steps_that_can_t_be_graphs,
            own.alone_against_beside_others,
            own.memory_stays_flat,
            search_to_predictions,
            frozen_features_in_folds,
        )
    }
    if not options.cpu:
        checks["speed_of_lr_dropout"] = lambda: speed_at_few_epochs(options.data, options.epochs)
    failures = 0
    for name, check in checks.items():
        if not any(word in name for word in options.only):
            continue
        began = time.perf_counter()
        try:
            verdict = f"ok, {check()}"
        except Exception as error:
            traceback.print_exc()
            verdict, failures = f"FAILED, {error}", failures + 1
        print(f"{name.replace('_', ' ')} ({time.perf_counter() - began:.0f} s): {verdict}", flush=True)
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
