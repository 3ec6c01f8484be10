"""One trial's settings: typed, documented, and checked when built."""

import functools
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from tune_ssl.catalog import MODELS, PRETEXTS
from tune_ssl.errors import InputError, unknown
from tune_ssl.hashing import digest

WINDOW = 10
"""Words in a pretext example."""

if TYPE_CHECKING:
    ModelName = str
    PretextName = str
else:
    ModelName, PretextName = Literal[tuple(MODELS)], Literal[tuple(PRETEXTS)]

Value = str | int | float | bool | None
Size = Annotated[int, Field(ge=1, le=16_384)]
BatchSize = Annotated[int, Field(ge=1, le=65_536)]
Rate = Annotated[float, Field(gt=0, le=1_000_000)]


class Settings(BaseModel):
    """Everything that decides a trial's result, beside the data. The defaults are the thesis's sota configuration."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    model: ModelName = "gru"
    """The encoder."""
    embedding_size: Size = 256
    """Width of a word's vector."""
    hidden_size: Size = 512
    """Width of the encoder's layers. `bag` has none."""
    batch_size: BatchSize = 1024
    """Texts in a step of both labeled stages."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.2
    """Share of the word vectors' entries that training drops."""
    lr: Rate = 0.001
    """Adam's learning rate in both labeled stages."""
    epochs: Annotated[int, Field(ge=1, le=100_000)] = 200
    """The most epochs of each labeled stage."""
    patience: Annotated[int, Field(ge=1, le=100_000)] | None = 20
    """Epochs without a new lowest validation loss that end a labeled stage; `none` runs every epoch."""
    validation_score: Literal["mean", "batch_means"] = "mean"
    """The mean over examples, or the thesis's mean over reshuffled batches, which flatters."""

    labels_per_class: Annotated[int, Field(ge=1, le=10_000_000)] | None = None
    """Training rows of each class that keep their label; `none` keeps all."""
    max_length: Annotated[int, Field(ge=WINDOW, le=4096)] = 128
    """Tokens that are read of a labeled text."""
    subwords: Annotated[int, Field(ge=100, le=200_000)] | None = None
    """Size of a byte-pair vocabulary that is learned from the text; `none` takes whole words."""

    pretext: PretextName = "masked"
    """The task that pretraining learns from unlabeled text."""
    masked_tokens: Annotated[int, Field(ge=1, le=WINDOW)] = 3
    """Words hidden in each window of 10."""
    pretext_size: Annotated[int, Field(ge=10, le=20_000_000)] = 25_000
    """Windows taken from the unlabeled text: 80% train, 10% validate, 10% stay unused."""
    pretext_split: Literal["documents", "windows"] = "documents"
    """Validate on other documents with fixed masks, or as the thesis did, on windows that overlap the training ones."""
    pretrain_epochs: Annotated[int, Field(ge=0, le=100_000)] | None = None
    """Epochs of pretraining; `none` follows `epochs`."""
    pretrain_lr: Rate | None = None
    """Learning rate of pretraining; `none` follows `lr`."""
    pretrain_batch_size: BatchSize | None = None
    """Windows in a step of pretraining; `none` follows `batch_size`."""
    pretrain_weights: Literal["last", "best"] = "last"
    """Fine-tune from pretraining's last epoch, or from its best, in which case `patience` can end it."""

    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    """Decides the initial weights, batch order, dropout and masks. Both arms share it."""

    def replace(self, **changes: Value) -> "Settings":
        """A copy with values that `parse_value` has already checked."""
        return self.model_copy(update=changes)

    def resolved(self) -> dict[str, Any]:
        """Every setting, with the value that it follows in place of `none`."""
        values = {name: getattr(self, name) for name in SETTING_NAMES}
        return values | {name: values[leader] for name, leader in FOLLOWS.items() if values[name] is None}

    @property
    def configuration_id(self) -> str:
        """Names the settings but for the seed. Defaults are left out, so that adding a setting renames nothing."""
        values = self.resolved() | {"seed": 0}
        usual = DEFAULTS | {name: values[leader] for name, leader in FOLLOWS.items()}
        return digest({name: value for name, value in values.items() if value != usual[name]})[:12]

    @property
    def trial_id(self) -> str:
        return f"{self.configuration_id}-{self.seed}"


SETTING_NAMES = tuple(Settings.model_fields)
DEFAULTS = Settings().model_dump()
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
        text = " or ".join(schema["enum"])
    else:
        kind = "a whole number" if schema["type"] == "integer" else "a number"
        words = {"minimum": "from", "exclusiveMinimum": "above", "maximum": "up to", "exclusiveMaximum": "to below"}
        text = " ".join([kind, *(f"{word} {schema[bound]:,}" for bound, word in words.items() if bound in schema)])
    return text + (", or none" if schema["optional"] else "")


def parse_value(name: str, given: object) -> Value:
    """Check one setting's value, given as itself or as text such as `1e-4`, `25k` or `none`."""
    adapter, schema, value = _adapter(name), schema_of(name), given
    if isinstance(value, str):
        value = value.strip().lower()
        if value in ("none", "null", "~"):
            value = None
        elif thousands := re.fullmatch(r"(\d{1,9})k", value):
            value = int(thousands[1]) * 1000
    try:
        # pydantic would take True for the number 1.
        return adapter.validate_python(str(value) if isinstance(value, bool) else value)
    except ValidationError:
        if "enum" in schema:
            raise InputError(unknown(name, given, schema["enum"])) from None
        meaning = str(Settings.model_fields[name].description)
        raise InputError(
            f"{name}={given} is not valid. {name} takes {accepted_values(name)}: {meaning[0].lower()}{meaning[1:]}"
        ) from None
