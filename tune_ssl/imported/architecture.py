"""A published network without its weights, as plain values."""

import json
from dataclasses import asdict, dataclass
from types import ModuleType
from typing import Any

from tune_ssl.errors import InputError

_ROBERTA = "lm_head.dense", "lm_head.layer_norm", None
MASKED_HEADS = {
    "bert": ("cls.predictions.transform.dense", "cls.predictions.transform.LayerNorm", "hidden_act"),
    "distilbert": ("vocab_transform", "vocab_layer_norm", "activation"),
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
}
"""Of each kind's head for masked words: its dense layer, its norm, and the entry that names its activation."""
HEAD = "head:"
"""Marks those among a checkpoint's weights."""
SIGHTS = dict.fromkeys(MASKED_HEADS, "both_ways") | dict.fromkeys(("gpt2", "llama"), "forwards")
"""The kinds of network that are known to run in the training loop. Their code is all in `transformers` itself."""
_NAMING_CODE = ("auto_map", "attn_implementation", "experts_implementation", "quantization_config", "fusion_config")


def library() -> ModuleType:
    try:
        import transformers
    except ImportError as error:
        raise InputError("A published network needs the transformers extra: pip install '.[transformers]'") from error
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def config_from(values: dict[str, Any]) -> Any:
    """Without the entries by which a file can make `transformers` fetch code."""
    if (kind := values.get("model_type")) not in SIGHTS:
        raise InputError(f"its network is of the kind '{kind}'. These can be trained here: {', '.join(SIGHTS)}.")
    harmless = {key: value for key, value in values.items() if not key.startswith("_") and key not in _NAMING_CODE}
    return library().AutoConfig.for_model(**harmless | {"use_cache": False, "dtype": "float32"})


@dataclass(frozen=True)
class Architecture:
    config: dict[str, Any]
    """Its `config.json`."""
    hidden_size: int
    layers: int
    most_tokens: int
    """Of a text, beside those that open and close it."""
    opening: list[int]
    closing: list[int]
    mask: int | None
    pools_all_tokens: bool = False
    """Whether the mean includes the opening and closing ones. In a model of format 2 it doesn't."""

    @classmethod
    def parse(cls, text: str) -> "Architecture":
        return cls(**json.loads(text))

    def __str__(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)

    @property
    def sight(self) -> str:
        return SIGHTS[self.config["model_type"]]

    @property
    def pretext(self) -> str:
        """The one that it was published with, and that its head serves."""
        return "causal" if self.sight == "forwards" else "masked"

    def head_activation(self) -> Any:
        entry = MASKED_HEADS.get(self.config["model_type"], _ROBERTA)[2]
        return library().activations.ACT2FN[getattr(config_from(self.config), entry) if entry else "gelu"]

    def build(self) -> Any:
        """With random weights."""
        network = library().AutoModel.from_config(config_from(self.config), attn_implementation="sdpa")
        if hasattr(network, "pooler"):
            network.pooler = None  # Many checkpoints lack it, and nothing here reads it.
        return network
