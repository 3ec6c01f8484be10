"""A published network's classifier as one of `transformers`' own, which needs no code of ours.

Those read the first token of a BERT, where ours may take the mean over all tokens and normalize it. So the export has
one more layer, whose attention is uniform and whose norm does the normalizing. Where a norm or the pooler's tanh is in
the way, values pass it so small that it is linear.
"""

import copy
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tune_ssl.errors import InputError
from tune_ssl.imported.architecture import Architecture, library
from tune_ssl.inference.network import NetworkModel
from tune_ssl.inference.portable import CHECKED_TEXTS, check_same, tokenizer_for

SMALL = 1e-3
"""Of a value that passes through tanh, or beside the root of a norm's epsilon. The error is its square."""


def transformers_files(model: NetworkModel) -> dict[str, bytes]:
    encoder: Any = model.classifier.encoder
    known: Architecture = encoder.architecture
    try:
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            network = _converted(model, encoder.network, known)
        with tempfile.TemporaryDirectory() as folder:
            network.save_pretrained(folder)
            _tokenizer(model, known, network.config.pad_token_id).save_pretrained(folder)
            pipeline = library().pipeline("text-classification", folder, top_k=None, device="cpu")
            rows = [{each["label"]: each["score"] for each in row} for row in pipeline(CHECKED_TEXTS, batch_size=2)]
            check_same(model, np.array([[row[label] for label in model.labels] for row in rows]))
            return {file.name: file.read_bytes() for file in Path(folder).iterdir()}
    except (AttributeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"No classifier of transformers reads a network of the kind '{known.config['model_type']}' as this one "
            f"does, with the pooling '{known.pooling}' ({str(error).splitlines()[0]}). Export it with --format onnx."
        ) from error


def _converted(model: NetworkModel, base: Any, known: Architecture) -> Any:
    config, output = copy.deepcopy(base.config), model.classifier.output
    config.update({"id2label": dict(enumerate(model.labels)), "problem_type": "single_label_classification"})
    config.label2id = {label: number for number, label in config.id2label.items()}
    if config.pad_token_id is None:  # A causal classifier finds a text's end by its padding.
        config.pad_token_id = int(np.ravel(config.eos_token_id)[0])
    pools_itself = hasattr(config, "classifier_pooling")
    if pools_itself:
        pooling = {"first": "cls"}.get(known.pooling, known.pooling)
        config.update({"classifier_pooling": pooling, "classifier_activation": "linear"})
    elif known.sight == "both_ways":
        config.num_hidden_layers += 1
    network = library().AutoModelForSequenceClassification.from_config(config).eval()
    network.base_model.load_state_dict(base.state_dict(), strict=False)
    weight, bias = (each.cpu() / model.config.temperature for each in (output.weight, output.bias))
    if known.sight == "forwards":
        network.score.weight.copy_(weight)
        return network
    # From here on, `features = scale * what the next layer gets + shift`.
    scale, shift = (_through_own_head if pools_itself else _through_one_more_layer)(network, known)
    last = _head_layers(network)[-1]
    last.weight.copy_(weight * scale)
    last.bias.copy_(bias + weight @ shift)
    return network


def _through_own_head(network: Any, known: Architecture) -> tuple[Tensor, Tensor]:
    """ModernBERT's head is a dense layer and a norm."""
    final = _modules(network.base_model, nn.LayerNorm)[-1]
    return _pool(final, network.head.dense, network.head.norm, known.normalizes, 1.0)


def _through_one_more_layer(network: Any, known: Architecture) -> tuple[Tensor, Tensor]:
    *_, before, block = next(each for each in network.modules() if isinstance(each, nn.ModuleList))
    query, key, value, mix, _, narrow = _modules(block, nn.Linear)
    first, second = _modules(block, nn.LayerNorm)
    for layer in query, key, value, mix, narrow:
        _set(layer, 0)
    final = _modules(before, nn.LayerNorm)[-1]
    if known.pooling == "mean":
        _set(mix, 1)
        # The first token's own state is added to the mean, and has to vanish beside it.
        scale, shift = _pool(final, value, first, known.normalizes, SMALL**3 * first.eps**0.5)
    else:
        scale, shift = _pool(final, None, first, known.normalizes, 1.0)
    first.weight.mul_(SMALL * second.eps**0.5)
    _set(second, 1)
    # The pooler adds a dense layer, and a tanh or a ReLU. Above zero, the second is linear too.
    dense, is_relu = _head_layers(network)[-2], hasattr(network, "pre_classifier")
    _set(dense, 1)
    dense.bias.fill_(offset := 100 * SMALL * is_relu)
    return scale / SMALL, shift - offset * scale / SMALL


def _pool(final: Any, dense: Any, norm: Any, normalizes: bool, shrink: float) -> tuple[Tensor, Tensor]:
    """Make `norm` give the features, but for the scale and shift that are returned.

    `final` is the network's last norm, whose output is shrunk by so much and then made up for by `dense`.
    """
    scale, shift = final.weight.clone(), torch.zeros_like(final.weight) if final.bias is None else final.bias.clone()
    _set(norm, 1)
    if normalizes:
        for each in final.parameters():
            each.mul_(shrink)
        if dense:
            _set(dense, max(1, norm.eps**0.5 / SMALL**2) / shrink)
        return torch.ones_like(scale), torch.zeros_like(shift)
    # Without its own scale and shift, the output of `final` has a mean of zero, which `norm` then takes nothing from.
    linear = SMALL * norm.eps**0.5
    _set(final, shrink if dense else linear)
    if dense:
        _set(dense, linear / shrink)
    norm.weight.fill_(1 / SMALL)
    return scale, shift


def _set(layer: Any, factor: float) -> None:
    """Make a dense layer, or a norm's own scale, multiply by a number."""
    layer.weight.copy_(factor * (torch.eye(*layer.weight.shape) if layer.weight.dim() > 1 else 1))
    if layer.bias is not None:
        layer.bias.zero_()


def _modules(network: Any, kind: type) -> list[Any]:
    return [each for each in network.modules() if isinstance(each, kind)]


def _head_layers(network: Any) -> list[Any]:
    """The dense layers after the last block, in order."""
    inner = _modules(network.base_model, nn.Linear)
    pooler = _modules(getattr(network.base_model, "pooler", None) or nn.Identity(), nn.Linear)
    return pooler + [each for each in _modules(network, nn.Linear) if each not in inner]


def _tokenizer(model: NetworkModel, known: Architecture, padding: int) -> Any:
    return library().PreTrainedTokenizerFast(
        tokenizer_object=tokenizer_for(model),
        pad_token=model.tokenizer.id_to_token(padding),
        model_max_length=model.tokens_read + len(known.opening + known.closing),
        model_input_names=["input_ids", "attention_mask"],
        split_special_tokens=True,
    )
