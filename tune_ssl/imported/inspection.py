"""What a published network does, found by running it. So no list of kinds has to say."""

from typing import Any

import torch
from torch import Tensor, nn

from tune_ssl.imported.architecture import HEAD, library

_ACTIVATION_ENTRIES = ("hidden_act", "activation", "classifier_activation")


def attention_mask(lengths: Tensor, width: int, sight: str) -> Tensor:
    """(rows, 1, width, width) to add to the scores. With four dimensions, `transformers` takes a mask as it is."""
    positions = torch.arange(width, device=lengths.device)
    hidden = (positions >= lengths)[:, None, None]
    if sight == "forwards":
        hidden = hidden | (positions > positions[:, None])
    return (hidden * -1e9).expand(-1, 1, width, -1)


@torch.no_grad()
def sight_of(network: Any, tokens: Tensor) -> str:
    """`tokens` are two texts that differ only after their first token."""
    first, other = network.base_model(tokens).last_hidden_state[:, 0]
    return "forwards" if torch.allclose(first, other, rtol=0, atol=1e-7) else "both_ways"


@torch.no_grad()
def takes_own_mask(network: Any, tokens: Tensor, sight: str) -> bool:
    # The library's mask for a sliding window differs only on long texts.
    if getattr(network.config, "sliding_window", None) or "sliding_attention" in getattr(
        network.config, "layer_types", ()
    ):
        return False
    network, short = network.base_model, tokens.shape[1] - 1
    mask = attention_mask(torch.full((len(tokens), 1), short), short + 1, sight)
    try:
        ours = network(inputs_embeds=network.get_input_embeddings()(tokens), attention_mask=mask).last_hidden_state
    except (RuntimeError, ValueError, IndexError):
        return False
    return torch.allclose(ours[:, :short], network(tokens[:, :short]).last_hidden_state, atol=1e-3)


@torch.no_grad()
def word_head(network: Any, tokens: Tensor) -> tuple[dict[str, Tensor], str | None]:
    """The weights of its head for words, and the activation between that head's dense layer and its norm.

    A causal network has only the table. Of a head that `TiedHead` wouldn't reproduce, there are no weights.
    """
    output, base = network.get_output_embeddings(), set(network.base_model.modules())
    inner = [each for each in network.modules() if each not in base and each is not output]
    layers: Any = {name: [each for each in inner if isinstance(each, kind)] for name, kind in _LAYERS.items()}
    weights = {"bias": _bias_of(output)}
    if output.weight is not network.get_input_embeddings().weight:
        weights["table"] = output.weight
    states, wanted = network.base_model(tokens).last_hidden_state, network(tokens).logits
    candidates: dict[Any, Tensor] = {None: states} if not any(layers.values()) else {}
    if all(len(found) == 1 for found in layers.values()):
        (dense,), (norm,) = layers.values()
        for name, (layer,) in layers.items():
            weights |= {f"{name}.weight": layer.weight, f"{name}.bias": _bias_of(layer)}
        named = (getattr(network.config, entry, None) for entry in _ACTIVATION_ENTRIES)
        activations = library().activations.ACT2FN
        candidates = {name: norm(activations[name](dense(states))) for name in ("gelu", *named) if name in activations}
    errors = {name: (output(each) - wanted).abs().max() for name, each in candidates.items()}
    if not errors or errors[best := min(errors, key=errors.__getitem__)] > 1e-3:
        return {}, None
    return {HEAD + name: tensor.detach() for name, tensor in weights.items()}, best


_LAYERS = {"dense": nn.Linear, "norm": nn.LayerNorm}


def _bias_of(layer: Any) -> Tensor:
    return layer.weight.new_zeros(len(layer.weight)) if layer.bias is None else layer.bias
