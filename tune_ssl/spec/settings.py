"""One trial's settings: typed, documented, and checked when built."""

import functools
import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    WithJsonSchema,
    model_validator,
)

from tune_ssl.errors import InputError, unknown
from tune_ssl.hashing import digest
from tune_ssl.spec.catalog import MODELS, PRESETS, PRETEXT_OPTIONS, PRETEXTS, PUBLISHED, pretext_spec

MAX_WINDOWS = 20_000_000
_IMPORT_PATH = r"\w+(\.\w+)*:\w+"


def _one_of(*patterns: str) -> StringConstraints:
    return StringConstraints(pattern=f"^({'|'.join(patterns)})$", max_length=200)


def _listing(names: Mapping[str, object]) -> WithJsonSchema:
    return WithJsonSchema({"type": "string", "enum": list(names)})


ModelName = Annotated[str, _one_of(*MODELS, PUBLISHED, _IMPORT_PATH), _listing(MODELS)]
PretextName = Annotated[str, _one_of(*PRETEXTS, _IMPORT_PATH), _listing(PRETEXTS)]
PresetName = Annotated[str, _one_of(*PRESETS), _listing(PRESETS)]
Location = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f]+$", max_length=1000)]
Share = Annotated[float, Field(gt=0, lt=1)]
Value = str | int | float | bool | None
Size = Annotated[int, Field(ge=1, le=16_384)]
BatchSize = Annotated[int, Field(ge=1, le=65_536)]
Rate = Annotated[float, Field(gt=0, le=1_000_000)]


class Settings(BaseModel):
    """Everything that decides a trial's result, beside the data. The defaults are the thesis's sota configuration."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    preset: PresetName | None = None
    """A published method, whose parts stand in for the defaults of the other settings."""
    model: ModelName = "gru"
    """The encoder: a built-in one, or your own as `module:Class`."""
    layers: Annotated[int, Field(ge=1, le=48)] = 1
    """Stacked layers of the encoder. `bag` has none."""
    embedding_size: Size = 256
    """Width of a word's vector."""
    hidden_size: Size = 512
    """Width of the encoder's layers. `bag` has none."""
    batch_size: BatchSize = 1024
    """Texts in a step of both labeled stages."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.2
    """Share of the word vectors' entries that training drops; or of the features of a frozen published network."""
    lr: Rate = 0.001
    """Adam's learning rate in both labeled stages."""
    epochs: Annotated[int, Field(ge=1, le=100_000)] = 200
    """The most epochs of each labeled stage."""
    patience: Annotated[int, Field(ge=1, le=100_000)] | None = 20
    """Epochs without a new lowest validation loss that end a labeled stage; `none` runs every epoch."""
    validation_score: Literal["mean", "batch_means"] = "mean"
    """The mean over examples, or the thesis's mean over reshuffled batches, which flatters."""
    class_weight: Literal["balanced"] | None = None
    """`balanced` gives every class the same share of the training loss, so that rare ones are found too."""

    weight_decay: Annotated[float, Field(ge=0, le=100)] = 0.0
    """In every stage, AdamW's decay of the matrices."""
    warmup: Annotated[float, Field(ge=0, le=1_000_000)] = 0.0
    """Steps over which each stage's learning rate rises from zero; below 1, that share of its most steps."""
    lr_schedule: Literal["constant", "linear", "cosine"] = "constant"
    """After the warm-up, the rate stays, or falls to zero at the stage's last possible epoch."""
    clip_norm: Annotated[float, Field(gt=0, le=1_000_000)] | None = None
    """The longest gradient that a step takes."""

    labels_per_class: Annotated[int, Field(ge=1, le=10_000_000)] | None = None
    """Training rows of each class that keep their label; `none` keeps all."""
    max_length: Annotated[int, Field(ge=10, le=4096)] = 128
    """Tokens that are read of a labeled text."""
    subwords: Annotated[int, Field(ge=100, le=200_000)] | None = None
    """Size of a byte-pair vocabulary that is learned from the text; `none` takes whole words."""

    pretext: PretextName = "masked"
    """The task that pretraining learns: a built-in one, or your own as `module:Class`."""
    masked_tokens: Annotated[int, Field(ge=1, le=512)] = 3
    """Words that `masked` hides in each window."""
    mask_rate: Annotated[float, Field(gt=0, le=1)] | None = None
    """Share of the words that `masked` hides, in place of `masked_tokens`. `contrastive` hides 15% by default."""
    masking: Literal["plain", "bert"] = "plain"
    """Every hidden word becomes the mask; or 80% do, 10% become a random word and 10% stay."""
    context_words: Annotated[int, Field(ge=1, le=512)] = 5
    """How far to each side of a word `skipgram`, `fasttext` and `glove` look."""
    vector_weighting: Literal["plain", "information"] = "plain"
    """Word vectors are handed over as learned; or evened out, and each as long as its word is informative."""
    subsample: Annotated[float, Field(gt=0, le=1)] = 1.0
    """About the share of the words that a step of `skipgram` or `fasttext` reads. It skips common ones first."""

    pretrain_on: Literal["unlabeled", "labeled", "both"] = "unlabeled"
    """The text of the windows: the unlabeled, that of the training rows, or half of each while both last."""
    newsgroups: Annotated[Literal[15, 20], BeforeValidator(lambda given: {"15": 15, "20": 20}.get(str(given)))] = 15
    """Groups of the thesis's unlabeled data that are read."""
    window: Annotated[int, Field(ge=2, le=512)] | None = 10
    """Tokens in a window; `none` takes whole sentences, of up to `max_length`."""
    windowing: Literal["sliding", "adjacent"] = "sliding"
    """A window starts at every token; or where the one before ends, and a text's last one may be short."""
    extra_word: Literal["counted", "dropped"] = "counted"
    """On the thesis's data, whether a sliding window needs one more word, which counts toward the vocabulary."""
    pretext_size: Annotated[int, Field(ge=10, le=MAX_WINDOWS)] | None = 25_000
    """Windows, sentences or translation pairs that are taken; `none` takes all."""
    pretext_train_share: Share = 0.8
    """Share of those to train on."""
    pretext_validation_share: Share = 0.1
    """Share to validate on. The rest stay unused."""
    pretext_split: Literal["documents", "windows"] = "documents"
    """Validate on other documents with fixed masks, or as the thesis did, on windows that overlap the training ones."""
    pretrain_epochs: Annotated[int, Field(ge=0, le=100_000)] | None = None
    """Epochs of pretraining; `none` follows `epochs`, but is 0 with `pretrained` or `vectors`."""
    pretrain_lr: Rate | None = None
    """Learning rate of pretraining; `none` follows `lr`."""
    pretrain_batch_size: BatchSize | None = None
    """Windows in a step of pretraining; `none` follows `batch_size`."""
    pretrain_weights: Literal["last", "best"] = "last"
    """Fine-tune from pretraining's last epoch, or from its best, in which case `patience` can end it."""

    pretrained: Location | None = None
    """A Hub id or folder. Both arms take its network and tokenizer."""
    vectors: Location | None = None
    """A word2vec or GloVe file for the embedding to start from."""
    baseline: Literal["published", "random"] | None = None
    """The supervised arm's start. `none` is `published` if `pretrained` or `vectors` meets unlabeled text."""
    freeze: Literal["embedding", "encoder"] | None = None
    """What the fine-tune never changes."""
    unfreeze_every: Annotated[int, Field(ge=1, le=100_000)] | None = None
    """The fine-tune starts with the classifier alone, and thaws one more layer, from the top, after so many epochs."""
    layer_lr_decay: Annotated[float, Field(gt=0, le=1)] = 1.0
    """In the fine-tune, each layer's learning rate as a share of that of the layer above."""

    self_training: Annotated[int, Field(ge=0, le=10)] = 0
    """Rounds after the fine-tune, in each of which the SSL arm learns from its own guesses at unlabeled texts."""
    self_training_size: Annotated[int, Field(ge=10, le=200_000)] = 10_000
    """The most unlabeled texts that it guesses at."""

    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    """Decides the initial weights, batch order, dropout and masks. Both arms share it."""

    @model_validator(mode="before")
    @classmethod
    def _complete(cls, given: dict[str, Any]) -> dict[str, Any]:
        values = PRESETS.get(str(given.get("preset")), {}) | given
        # Settings that nothing reads keep their default, so that trials which differ in them alone are one trial.
        unread = unread_by_method(values)
        if values.get("pretrained"):
            values["model"] = PUBLISHED
        return {name: value for name, value in values.items() if name not in unread}

    def replace(self, **changes: Value) -> "Settings":
        """A copy with values that `parse_value` has already checked."""
        return self.model_copy(update=changes)

    def resolved(self) -> dict[str, Any]:
        """Every setting, with the value that it follows in place of `none`."""
        values = {name: getattr(self, name) for name in SETTING_NAMES}
        values["pretrain_epochs"] = self.pretrain_epochs if self.pretrains else 0
        values["baseline"] = "published" if self.shares_start else "random"
        return values | {name: values[leader] for name, leader in FOLLOWS.items() if values[name] is None}

    @property
    def pretrains(self) -> bool:
        """Whether its trial has a pretraining stage."""
        return bool(self.pretrain_epochs) or not (self.pretrain_epochs == 0 or self.pretrained or self.vectors)

    @property
    def shares_start(self) -> bool:
        """Whether both arms start from the published weights or vectors."""
        adds_text = bool((self.pretrained or self.vectors) and (self.pretrains or self.self_training))
        return self.baseline == "published" if self.baseline else adds_text

    @property
    def configuration_id(self) -> str:
        """Names the settings but for the seed. Defaults are left out, so that adding a setting renames nothing."""
        values = self.resolved() | {"seed": 0}
        usual = FIRST_DEFAULTS | {name: values[leader] for name, leader in FOLLOWS.items()}
        return digest({name: value for name, value in values.items() if value != usual[name]})[:12]

    @property
    def trial_id(self) -> str:
        return f"{self.configuration_id}-{self.seed}"


def unread_by_method(values: Mapping[str, Any]) -> set[str]:
    """The settings that this pretext and this published network, if there is one, have no use for."""
    pretext = str(values.get("pretext", "masked"))
    unread = PRETEXT_OPTIONS.difference(pretext_spec(pretext).settings)
    if pretext == "masked" and values.get("mask_rate"):
        unread.add("masked_tokens")
    if pretext == "translate":
        unread |= {"window", "windowing", "extra_word", "pretrain_on", "newsgroups"}
    if not values.get("self_training"):
        unread.add("self_training_size")
    if values.get("pretrained"):
        unread |= {"layers", "embedding_size", "hidden_size", "subwords"}
    return unread


SETTING_NAMES = tuple(Settings.model_fields)
DEFAULTS = Settings().model_dump()
FIRST_DEFAULTS = DEFAULTS | {"baseline": "random"}
"""Each setting's default when it was added. Ids and older studies go by these, so they never change."""
FOLLOWS = {"pretrain_epochs": "epochs", "pretrain_lr": "lr", "pretrain_batch_size": "batch_size"}

CONFIGURATIONS: dict[str, dict[str, Value]] = {
    "sota": {
        "embedding_size": 256,
        "batch_size": 1024,
        "hidden_size": 512,
        "dropout": 0.2,
        "lr": 1e-3,
        "masked_tokens": 3,
    },
    "vanilla": {
        "embedding_size": 512,
        "batch_size": 512,
        "hidden_size": 1024,
        "dropout": 0.0,
        "lr": 1e-4,
        "masked_tokens": 2,
    },
}
"""The thesis's two named configurations."""


@functools.cache
def _adapter(name: str) -> TypeAdapter[Any]:
    if name not in SETTING_NAMES:
        raise InputError(unknown("setting", name, SETTING_NAMES))
    return TypeAdapter(Settings.model_fields[name].rebuild_annotation())


@functools.cache
def schema_of(name: str) -> Mapping[str, Any]:
    """A setting's JSON schema, flattened: its `type`, bounds or `enum`, and whether it is `optional`."""
    schema = _adapter(name).json_schema()
    flat = schema.get("anyOf", [schema])[0]
    return flat | {"optional": "anyOf" in schema} | ({"enum": [flat["const"]]} if "const" in flat else {})


def accepted_values(name: str) -> str:
    """In words, the values that a setting takes."""
    schema = schema_of(name)
    if "enum" in schema:
        text = " or ".join(map(str, schema["enum"]))
    elif schema["type"] in ("string", "boolean"):
        text = "a name of up to 1,000 characters" if schema["type"] == "string" else "true or false"
    else:
        kind = "a whole number" if schema["type"] == "integer" else "a number"
        words = {"minimum": "from", "exclusiveMinimum": "above", "maximum": "up to", "exclusiveMaximum": "to below"}
        text = " ".join([kind, *(f"{word} {schema[bound]:,}" for bound, word in words.items() if bound in schema)])
    return text + (", or none" if schema["optional"] else "")


def is_import_path(value: object) -> bool:
    return isinstance(value, str) and ":" in value


def _from_text(name: str, text: str) -> Value:
    if text.lower() in ("none", "null", "~"):
        return None
    if name in ("pretrained", "vectors"):
        return text
    if name in ("model", "pretext") and (parts := re.fullmatch(r"(?:\./)?([\w./]+?)(?:\.py)?[:.](\w+)", text)):
        return f"{parts[1].replace('/', '.')}:{parts[2]}" if parts[2] != "py" else text
    thousands = re.fullmatch(r"(\d{1,9})k", text.lower())
    return int(thousands[1]) * 1000 if thousands else text.lower()


def parse_value(name: str, given: object) -> Value:
    """Check one setting's value, given as itself or as text such as `1e-4`, `25k` or `none`."""
    adapter, schema, value = _adapter(name), schema_of(name), given
    if isinstance(value, str | os.PathLike):
        value = _from_text(name, os.fspath(value).strip())
    if isinstance(value, list | tuple | dict):
        raise InputError(f"a list or range is not valid here. Give {name} one value.")
    try:
        # pydantic would take True for the number 1.
        return adapter.validate_python(str(value) if isinstance(value, bool) else value)
    except ValidationError:
        if "enum" in schema:
            own = " Name a class of your own as module:Class."
            more = {"model": own + " A published network goes in `pretrained`.", "pretext": own}.get(name, "")
            choices = [*map(str, schema["enum"]), *["none"] * schema["optional"]]
            raise InputError(unknown(name, given, choices) + more) from None
        meaning = str(Settings.model_fields[name].description)
        raise InputError(
            f"{name}={given} is not valid. {name} takes {accepted_values(name)}: {meaning[0].lower()}{meaning[1:]}"
        ) from None
