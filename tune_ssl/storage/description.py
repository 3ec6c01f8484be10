"""The entries of `study.yaml`, checked when it is read."""

import shlex
from typing import Annotated, Any, Literal

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from tune_ssl.errors import InputError
from tune_ssl.storage.schema import FORMAT


def _search_command(text: str) -> str:
    if len(shlex.split(text)) < 4:
        raise ValueError("it is no search")
    return text


class _Entries(BaseModel):
    model_config = ConfigDict(strict=True)


class _Fingerprint(_Entries):
    rows: int
    hash: str


class _Data(_Entries):
    name: str
    origin: str
    fingerprints: dict[str, _Fingerprint]
    options: dict[str, str | int | list[str | int]] = {}
    largest_class: int = 0
    folds: int = 0


class _Description(_Entries):
    name: str
    commands: Annotated[list[Annotated[str, AfterValidator(_search_command)]], Field(min_length=1)]
    quick: bool
    algorithm: str
    objective: Literal["ssl_performance", "ssl_loss", "ssl_accuracy", "ssl_macro_f1"]
    metric: Literal["loss", "accuracy", "macro_f1"] = "loss"
    kept_texts: Annotated[int, Field(gt=0)] | None = None
    space: dict[str, Any]
    data: _Data
    versions: dict[str, Any]
    python: bool = False
    spaces: list[str] = []
    imports: dict[str, str] = {}
    folders: list[str] = []
    cache: str | None = None


def parse_description(content: bytes, file: object) -> dict[str, Any]:
    """Read `study.yaml`. Damage raises `ValueError`, `KeyError` or `TypeError`, with the first entry at fault."""
    try:
        description = yaml.safe_load(content)
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(error) from error
    if (version := description["format"]) > FORMAT:
        raise InputError(f"{file} has format {version}, and this release reads up to {FORMAT}. Upgrade tune-ssl.")
    try:
        _Description.model_validate(description)
    except ValidationError as error:
        fault = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}") from None
    return description
