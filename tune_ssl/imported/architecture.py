"""A published network without its weights, as plain values."""

import json
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass
from types import ModuleType
from typing import Any

from tune_ssl.errors import InputError

HEAD = "head:"
"""Marks the weights of the head that predicts words, among a checkpoint's."""
_NAMING_CODE = ("auto_map", "attn_implementation", "experts_implementation", "quantization_config", "fusion_config")


def library() -> ModuleType:
    """`transformers`, which takes seconds to load, without its progress bars and advice."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def without_initial_values(is_published: bool) -> AbstractContextManager[None]:
    """For a network whose weights are about to be loaded. Drawing them takes longer than loading."""
    if not is_published:
        return nullcontext()
    from transformers.initialization import no_init_weights

    return no_init_weights()


def config_from(values: dict[str, Any]) -> Any:
    """Without the entries by which a file can make `transformers` fetch code."""
    if (kind := values.get("model_type")) not in library().CONFIG_MAPPING:
        raise InputError(f"its network is of the kind '{kind}', whose code is not in transformers. No other code runs.")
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
    sight: str
    """`forwards` or `both_ways`."""
    pooling: str
    """`mean`, `first` or `last`, over all tokens; or in a model of format 2, `words`: the mean over the text's own."""
    normalizes: bool = False
    takes_own_mask: bool = True
    """Whether a ready attention mask gives the library's output. From any other, the library reads on the host."""
    head_activation: str | None = None
    """Of its head for masked words, if it has one."""

    @classmethod
    def parse(cls, text: str) -> "Architecture":
        values = json.loads(text)
        if "sight" not in values:  # A model of format 2 or 3.
            mean = "mean" if values.pop("pools_all_tokens", False) else "words"
            is_causal = values["config"]["model_type"] in ("gpt2", "llama")
            values |= {"sight": "forwards", "pooling": "last"} if is_causal else {"sight": "both_ways", "pooling": mean}
        return cls(**values)

    def __str__(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)

    @property
    def pretext(self) -> str:
        """The one that it was published with, and that its head serves."""
        return "causal" if self.sight == "forwards" else "masked"

    def build(self) -> Any:
        """With random weights."""
        network = library().AutoModel.from_config(config_from(self.config))
        if hasattr(network, "pooler"):
            network.pooler = None  # Many checkpoints lack it, and nothing here reads it.
        return network
