"""The class that a model's or a pretext's name stands for."""

import contextlib
import pkgutil
import traceback
from collections.abc import Iterator
from typing import TypeVar

from tune_ssl.errors import InputError, unknown
from tune_ssl.imported.code import Code
from tune_ssl.models.base import SIGHTS, Encoder
from tune_ssl.pretexts.base import Pretext
from tune_ssl.spec.catalog import MODELS, OTHER_MODELS, PRETEXTS

Base = TypeVar("Base")


def encoder_class(model: str, own: Code | None = None) -> type[Encoder]:
    if not own:
        return pkgutil.resolve_name((OTHER_MODELS | MODELS)[model].path)
    found = _own_class(own, Encoder)
    _check_sights(own, [found.sight])
    return found


def pretext_class(pretext: str, own: Code | None = None) -> type[Pretext]:
    if not own:
        return pkgutil.resolve_name(PRETEXTS[pretext].path)
    found = _own_class(own, Pretext)
    _check_sights(own, list(found.sights) or [""])
    return found


@contextlib.contextmanager
def blamed_on(*codes: Code) -> Iterator[None]:
    """An error in users' code is bad input, and its message names their last line that it passed through."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        files = {str(code.root / file) for code in codes for file in code.files}
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in files]
        where = f" in line {frames[-1].lineno} of {frames[-1].filename}" if frames else ""
        names = " with ".join(code.path for code in codes)
        raise InputError(f"{names} fails{where}: {type(error).__name__}: {error}") from error


def _own_class(code: Code, base: type[Base]) -> type[Base]:
    with blamed_on(code):
        found = code.load()
    if not issubclass(found, base):
        raise InputError(f"{code.path} has to be a subclass of tune_ssl.{base.__name__}.")
    return found


def _check_sights(code: Code, sights: list[str]) -> None:
    if wrong := [sight for sight in sights if sight not in SIGHTS]:
        raise InputError(f"{code.path}: {unknown('sight', wrong[0], SIGHTS)}")
