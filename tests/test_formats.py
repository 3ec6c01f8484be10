"""Exports that other libraries open, against `predict`."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
import transformers
from tokenizers import Tokenizer

from tests.helpers import CPU, SMALL, write_files
from tests.networks import declare, publish
from tune_ssl import InputError, Settings
from tune_ssl.corpus.dataset import Datasets
from tune_ssl.inference.formats import check_format, files_in
from tune_ssl.inference.trained import TrainedArm
from tune_ssl.spec.catalog import MODELS
from tune_ssl.stages.cache import StageCache

TEXTS = ["rain", "the price of rain and the wind of a bank", "[MASK] <pad> unheard", "goal rain " * 200]


def exported(datasets, saved_as, **settings):
    """The probabilities that `predict` gives, with a temperature."""
    settings = Settings(**SMALL | {"epochs": 1, "pretrain_epochs": 0, "lr": 0.03, "labels_per_class": 20} | settings)
    model = TrainedArm(settings, "ssl", CPU, StageCache("cache"), lambda _: None).model(Datasets(datasets.corpus))
    model.config = replace(model.config, temperature=0.3)
    write_files({f"out/{name}": content for name, content in files_in(saved_as, model).items()})
    assert model.probabilities(TEXTS).std().max() > 1e-3, "the texts would not show a difference"
    return model.probabilities(TEXTS)


def with_uneven_norms(kind):
    network, _ = publish(kind, initializer_range=0.3)
    for layer in network.modules():
        for each in layer.parameters() if isinstance(layer, torch.nn.LayerNorm) else ():
            each.detach().add_(0.3 * torch.randn_like(each))
    network.save_pretrained("Net")


def check_onnx(wanted):
    session, tokenizer = onnxruntime.InferenceSession("out/model.onnx"), Tokenizer.from_file("out/tokenizer.json")
    assert list(json.loads(Path("out/config.json").read_text())["id2label"].values()) == list(wanted)
    for chosen in [0], [0, 1, 3]:
        rows = tokenizer.encode_batch([TEXTS[each] for each in chosen])
        inputs = {"input_ids": [row.ids for row in rows], "attention_mask": [row.attention_mask for row in rows]}
        np.testing.assert_allclose(session.run(["probabilities"], inputs)[0], wanted.iloc[chosen], atol=1e-4)


@pytest.mark.parametrize("model", MODELS)
def test_onnx_serves_every_built_in_encoder_at_any_size(datasets, model):
    check_onnx(exported(datasets, "onnx", model=model, layers=2, batch_size=8))


@pytest.mark.parametrize("kind", ["bert", "mpnet", "modernbert", "gpt2"])
def test_onnx_serves_published_networks(datasets, kind):
    with_uneven_norms(kind)
    check_onnx(exported(datasets, "onnx", pretrained="Net", freeze="encoder"))


@pytest.mark.parametrize(
    ("kind", "declared"),
    [
        *((kind, None) for kind in ("bert", "distilbert", "roberta", "modernbert", "gpt2", "llama")),
        *((kind, {"prefix": "the "}) for kind in ("bert", "distilbert", "xlm-roberta", "modernbert")),
        ("bert", {"pooling": "cls_token"}),
        ("mpnet", {"pooling": "cls_token", "normalizes": False}),
    ],
)
def test_a_pipeline_of_transformers_gives_the_probabilities_of_predict(datasets, kind, declared):
    with_uneven_norms(kind)
    if declared:
        declare(**declared)
    wanted = exported(datasets, "transformers", pretrained="Net", freeze="encoder" if declared else None)
    rows = transformers.pipeline("text-classification", "out", top_k=None)(TEXTS, truncation=True, batch_size=3)
    found = [{each["label"]: each["score"] for each in row} for row in rows]
    np.testing.assert_allclose([[row[label] for label in wanted] for row in found], wanted, atol=2e-4)


def test_what_a_format_can_t_hold_is_refused_with_another_way(datasets):
    with_uneven_norms("mpnet")  # Its bias by position leaves no attention uniform.
    with pytest.raises(InputError, match=r"kind 'mpnet'.*--format onnx"):
        exported(datasets, "transformers", pretrained="Net")
    with pytest.raises(InputError, match="can take --format onnx"):
        check_format("transformers", is_published=False)
