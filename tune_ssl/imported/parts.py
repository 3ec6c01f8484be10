"""Finding what a trial's settings name outside the package, once for each search."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tune_ssl.errors import InputError
from tune_ssl.hashing import digest, file_digest
from tune_ssl.imported.architecture import HEAD, Architecture
from tune_ssl.imported.checkpoint import Checkpoint, locate
from tune_ssl.imported.code import Code
from tune_ssl.imported.vector_file import read_vectors, vector_size
from tune_ssl.spec.settings import Settings, is_import_path


@dataclass(frozen=True)
class Weights:
    """What an SSL arm starts from: a published network's state, or a file's `words` and their `vectors`."""

    fingerprint: str
    arrays: Mapping[str, np.ndarray]


def fingerprint_of(part: Code | Weights | None) -> str | None:
    return part.fingerprint if part else None


@dataclass(frozen=True)
class Parts:
    """A trial's own classes and published weights. They travel with the data, so a worker needs no file or Hub."""

    encoder: Code | None = None
    pretext: Code | None = None
    architecture: Architecture | None = None
    weights: Weights | None = None

    @property
    def has_head(self) -> bool:
        """Whether the published network comes with its head for words."""
        return bool(self.weights and any(name.startswith(HEAD) for name in self.weights.arrays))

    @property
    def fingerprint(self) -> str:
        return digest(*map(fingerprint_of, (self.encoder, self.pretext, self.weights)))


class Imports:
    def __init__(self, folders: Sequence[Path] = ()):
        """Modules and relative paths are looked for in `folders`, and then in the working folder."""
        self.folders = list(dict.fromkeys([*folders, Path.cwd()]))
        self.code = functools.cache(functools.partial(Code.find, folders=self.folders))
        self.checkpoint = functools.cache(functools.partial(Checkpoint, folders=self.folders))
        self._file_digest = functools.cache(file_digest)
        self.vector_size = functools.cache(lambda name: vector_size(self.vector_file(name)))
        self._vectors: dict[str, Weights] = {}

    def vector_file(self, name: str) -> Path:
        if (path := locate(name, self.folders)) is None or not path.is_file():
            raise InputError(f"vectors={name}: there is no such file. Give a word2vec or GloVe file.")
        return path

    def fingerprints(self, settings: Settings) -> dict[str, str]:
        """The fingerprint of what each setting names, by `setting=value`."""
        found = {
            name: self.code(path).fingerprint
            for name in ("model", "pretext")
            if is_import_path(path := getattr(settings, name))
        }
        if settings.pretrained:
            found["pretrained"] = self.checkpoint(settings.pretrained).fingerprint
        if settings.vectors:
            found["vectors"] = self._file_digest(self.vector_file(settings.vectors))
        return {f"{name}={getattr(settings, name)}": fingerprint for name, fingerprint in found.items()}

    def parts(self, settings: Settings, vocabulary: Sequence[str]) -> Parts:
        encoder, pretext = (
            self.code(path) if is_import_path(path) else None for path in (settings.model, settings.pretext)
        )
        if settings.pretrained:
            checkpoint = self.checkpoint(settings.pretrained)
            return Parts(encoder, pretext, checkpoint.architecture, Weights(checkpoint.fingerprint, checkpoint.weights))
        if not settings.vectors:
            return Parts(encoder, pretext)
        path = self.vector_file(settings.vectors)
        key = digest(self._file_digest(path), vocabulary)
        if key not in self._vectors:
            self._vectors[key] = Weights(key, read_vectors(path, vocabulary))
        return Parts(encoder, pretext, weights=self._vectors[key])
