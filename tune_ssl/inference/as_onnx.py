"""A classifier as one ONNX graph, from token numbers to probabilities, for any batch size and length."""

import importlib.util
import io
import json
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tune_ssl.corpus.tokenizing import PAD, UNKNOWN
from tune_ssl.errors import InputError
from tune_ssl.inference.network import NetworkModel
from tune_ssl.inference.portable import CHECKED_TEXTS, check_same, tokenizer_for
from tune_ssl.models.padded import PaddedBatch
from tune_ssl.models.published import Published

GRAPH_FILE = "model.onnx"
INPUTS, OUTPUTS = ("input_ids", "attention_mask"), ("probabilities", "logits")
OPSET = 17


def check_installed() -> None:
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
        raise InputError("--format onnx needs two more packages: pip install onnx onnxruntime")


class _Graph(nn.Module):
    """Its input is padded on the right, with any token."""

    def __init__(self, model: NetworkModel):
        super().__init__()
        self.classifier, self._temperature, self._tokens_read = (
            model.classifier,
            model.config.temperature,
            model.tokens_read,
        )

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, Tensor]:
        encoder = self.classifier.encoder
        if isinstance(encoder, Published):
            states = encoder.network(input_ids, attention_mask=attention_mask).last_hidden_state
            features = encoder.pooled(states, attention_mask.sum(1, keepdim=True))
        else:
            # As in `predict`, a long text is cut, and one with no token is one unknown word.
            tokens = nn.functional.pad(input_ids * attention_mask, (0, 1), value=PAD)[:, : self._tokens_read]
            tokens = torch.cat([tokens[:, :1].clamp(min=UNKNOWN), tokens[:, 1:]], 1)
            features = encoder(PaddedBatch(tokens, (tokens != PAD).sum(1)))
        logits = self.classifier.output(features) / self._temperature
        return logits.softmax(1), logits


def onnx_files(model: NetworkModel) -> dict[str, bytes]:
    import onnxruntime

    (tokenizer := tokenizer_for(model)).enable_padding(pad_token=tokenizer.id_to_token(0))

    def inputs(texts: list[str]) -> dict[str, np.ndarray]:
        rows = tokenizer.encode_batch(texts)
        return dict(
            zip(INPUTS, np.array([[each.ids for each in rows], [each.attention_mask for each in rows]]), strict=True)
        )

    content: Any = io.BytesIO()
    try:
        # The newer exporter unrolls a recurrent layer to the length of its example.
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            torch.onnx.export(
                _Graph(model).cpu().eval(),
                tuple(map(torch.from_numpy, inputs(CHECKED_TEXTS[:2]).values())),
                content,
                input_names=INPUTS,
                output_names=OUTPUTS,
                dynamic_axes={name: {0: "texts", 1: "tokens"} for name in INPUTS}
                | {name: {0: "texts"} for name in OUTPUTS},
                opset_version=OPSET,
                dynamo=False,
            )
        session = onnxruntime.InferenceSession(content.getvalue(), providers=["CPUExecutionProvider"])
        check_same(model, session.run(OUTPUTS[:1], inputs(CHECKED_TEXTS))[0])
    except Exception as error:  # Tracing a user's encoder, and onnxruntime, raise errors of every kind.
        raise InputError(
            f"This network can't be an ONNX graph ({str(error).splitlines()[0]}). Export it without --format."
        ) from error
    config = json.dumps({"id2label": dict(enumerate(model.labels))}, indent=2)
    return {
        GRAPH_FILE: content.getvalue(),
        "tokenizer.json": tokenizer.to_str().encode(),
        "config.json": config.encode(),
    }
