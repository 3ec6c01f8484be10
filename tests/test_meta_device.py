"""Every step on torch's meta device, where a stray CPU tensor or a read of a value is an error, as in a CUDA graph."""

import contextlib
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.helpers import CPU, PAIRS, RAGGED, build_task, pair_of
from tests.networks import SIGHTS, publish
from tune_ssl.corpus.dataset import Datasets
from tune_ssl.corpus.demo import demo_corpus
from tune_ssl.spec.catalog import MODELS
from tune_ssl.training.loaders import FixedShapeLoader

SHORT = RAGGED.replace(max_length=4)


@pytest.fixture(autouse=True)
def no_autocast(monkeypatch):
    """The meta device has none."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda *_: False)


def on_meta(holder):
    return replace(holder, **{name: each.to("meta") for name, each in vars(holder).items() if torch.is_tensor(each)})


def assert_runs_on_meta(settings, datasets, name):
    stage = getattr(pair_of(settings, dataset := datasets.for_settings(settings), CPU), name)
    loader = FixedShapeLoader(stage.split(dataset).train[:8], 8, torch.device("cpu"), [np.arange(8)])
    loader.begin(np.arange(8), 0)
    batch, task = loader.next_batch().batch, build_task(stage, dataset).to("meta")
    batch = replace(on_meta(batch), packing=on_meta(batch.packing))
    task(batch).loss.sum().backward()
    assert any(each.grad is not None and each.grad.is_meta for each in task.parameters())
    assert task.eval().validate(batch).shape == (task.validation_size, 8)


@pytest.mark.parametrize(("model", "pretext"), PAIRS)
def test_each_pair_s_pretraining(datasets, model, pretext):
    assert_runs_on_meta(SHORT.replace(model=model, pretext=pretext), datasets, "pretrain")


@pytest.mark.parametrize("model", MODELS)
def test_each_model_s_classifier(datasets, model):
    assert_runs_on_meta(SHORT.replace(model=model), datasets, "supervised")


# ModernBERT reads its mask on the host, and so runs eagerly on a GPU.
@pytest.mark.parametrize("kind", [kind for kind in SIGHTS if kind != "modernbert"])
def test_each_kind_of_published_network(kind):
    publish(kind)
    pretext, datasets = "causal" if SIGHTS[kind] == "forwards" else "masked", Datasets(demo_corpus())
    for name in "pretrain", "finetune":
        assert_runs_on_meta(
            SHORT.replace(model="published", pretrained="Net", pretext=pretext, pretrain_epochs=1), datasets, name
        )
