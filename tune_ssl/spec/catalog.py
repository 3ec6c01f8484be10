"""The encoders, pretexts and presets that a setting can name.

Entries are import paths, so that checking a setting never loads torch.
"""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class ModelSpec:
    path: str
    work: Callable[[int, int, int], int]
    """Rough multiply-adds a token, from the embedding size, hidden size and layers. It orders trials."""


def _gates(count: int, inputs: int, hidden: int, layers: int, directions: int = 1) -> int:
    return directions * count * hidden * (inputs + hidden + (layers - 1) * (directions + 1) * hidden)


def _attention(embedding: int, hidden: int, layers: int) -> int:
    return hidden * (embedding + 12 * hidden * layers)


MODELS = {
    "feedforward": ModelSpec("tune_ssl.models.feedforward:FeedForward", lambda e, h, n: e * h + n * h * h // 10),
    "gru": ModelSpec("tune_ssl.models.gru:Gru", lambda e, h, n: _gates(3, e, h, n)),
    "seq2seq": ModelSpec("tune_ssl.models.seq2seq:Seq2Seq", lambda e, h, n: _gates(3, e, h, n, 2)),
    "bag": ModelSpec("tune_ssl.models.bag:Bag", lambda e, h, n: 50 * e),
    "lstm": ModelSpec("tune_ssl.models.lstm:Lstm", lambda e, h, n: _gates(4, e, h, n)),
    "cove": ModelSpec("tune_ssl.models.cove:Cove", lambda e, h, n: _gates(4, e, h, n, 2) + (e + 2 * h) * h),
    "elmo": ModelSpec("tune_ssl.models.elmo:Elmo", lambda e, h, n: 2 * _gates(4, h, h, n) + (e + 2 * h) * h),
    "gpt": ModelSpec("tune_ssl.models.transformer:Gpt", _attention),
    "bert": ModelSpec("tune_ssl.models.transformer:Bert", _attention),
}

PUBLISHED = "published"
"""The `model` of a trial whose network is the one that `pretrained` names."""
FEATURES = "features"
"""What a classifier reads in place of a frozen published network. No setting names it."""
OTHER_MODELS = {
    PUBLISHED: ModelSpec("tune_ssl.models.published:Published", _attention),
    FEATURES: ModelSpec("tune_ssl.models.features:StoredFeatures", lambda e, h, n: e),
}


def model_spec(model: str) -> ModelSpec:
    """A user's own encoder is taken to cost as much as a GRU, until its steps are timed."""
    return OTHER_MODELS.get(model) or MODELS.get(model) or ModelSpec(model, MODELS["gru"].work)


@dataclass(frozen=True)
class PretextOptions:
    """A pretext's name, and the settings that reach it. The others are None."""

    name: str
    masked_tokens: int | None = None
    mask_rate: float | None = None
    masking: str = "plain"
    context_words: int | None = None
    vector_weighting: str = "plain"
    subsample: float = 1.0
    code: str | None = None
    """The fingerprint of a user's own class."""


@dataclass(frozen=True)
class PretextSpec:
    path: str
    predicted: Callable[[PretextOptions, float], float]
    """The words that it predicts over the whole vocabulary, in an example of a given length."""
    settings: tuple[str, ...] = ()
    """The fields of `PretextOptions` that it reads."""
    runs_encoder: bool = True


def _masked(options: PretextOptions, length: float) -> float:
    return options.masked_tokens or 1 + (options.mask_rate or 0) * length


_MASKING = ("masked_tokens", "mask_rate", "masking")
_WORD_PAIRS = ("context_words", "vector_weighting")
_SKIP_GRAM = (*_WORD_PAIRS, "subsample")

PRETEXTS = {
    "masked": PretextSpec("tune_ssl.pretexts.masked:MaskedWords", _masked, _MASKING),
    "autoencode": PretextSpec("tune_ssl.pretexts.restoring:Autoencode", lambda _, length: length),
    "reorder": PretextSpec("tune_ssl.pretexts.restoring:Reorder", lambda _, length: length),
    "next_word": PretextSpec("tune_ssl.pretexts.next_word:NextWord", lambda _, length: 1),
    "skipgram": PretextSpec("tune_ssl.pretexts.skipgram:SkipGram", lambda _, length: 0, _SKIP_GRAM, False),
    "fasttext": PretextSpec("tune_ssl.pretexts.fasttext:FastText", lambda _, length: 0, _SKIP_GRAM, False),
    "glove": PretextSpec("tune_ssl.pretexts.glove:Glove", lambda _, length: 0, _WORD_PAIRS, False),
    "translate": PretextSpec("tune_ssl.pretexts.translate:Translate", lambda _, length: length),
    "bilm": PretextSpec("tune_ssl.pretexts.language_model:BothWays", lambda _, length: 2 * length),
    "causal": PretextSpec("tune_ssl.pretexts.language_model:Causal", lambda _, length: length),
    "contrastive": PretextSpec("tune_ssl.pretexts.contrastive:Contrastive", lambda _, length: 0, ("mask_rate",)),
}
PRETEXT_OPTIONS = {name for method in PRETEXTS.values() for name in method.settings}


def pretext_spec(pretext: str) -> PretextSpec:
    """A user's own pretext may read any of the options."""
    return PRETEXTS.get(pretext) or PretextSpec(pretext, lambda _, length: length, (*_MASKING, "context_words"))


_SENTENCES = {"window": None}
_TRANSFORMER: dict[str, str | float | None] = {"layers": 2, "warmup": 0.05, "weight_decay": 0.01, "clip_norm": 1.0}
PRESETS: dict[str, dict[str, str | float | None]] = {
    "word2vec": {"model": "lstm", "pretext": "skipgram", **_SENTENCES, "lr_schedule": "linear"},
    "glove": {"model": "lstm", "pretext": "glove", **_SENTENCES},
    "cove": {"model": "cove", "pretext": "translate", "layers": 2, "freeze": "encoder", "clip_norm": 5.0},
    "elmo": {"model": "elmo", "pretext": "bilm", **_SENTENCES, "layers": 2, "freeze": "encoder", "clip_norm": 10.0},
    "ulmfit": {
        "model": "lstm", "pretext": "causal", **_SENTENCES, "layers": 3, "layer_lr_decay": 0.385, "unfreeze_every": 1,
        "warmup": 0.1, "lr_schedule": "linear", "clip_norm": 0.25,
    },
    "gpt": {"model": "gpt", "pretext": "causal", **_SENTENCES, **_TRANSFORMER, "lr_schedule": "cosine"},
    "bert": {
        "model": "bert", "pretext": "masked", **_SENTENCES, **_TRANSFORMER, "mask_rate": 0.15, "masking": "bert",
        "lr_schedule": "linear",
    },
}  # fmt: skip
"""Each method's parts and the shape of its schedule. Sizes, rates and epochs are left to the space."""
