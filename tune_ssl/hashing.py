"""Hashes that are the same in every process and on every machine."""

import hashlib
import json
from pathlib import Path

import xxhash


def digest(*parts: object) -> str:
    """A hash of JSON values and raw bytes."""
    state = hashlib.sha256()
    for part in parts:
        raw = part if isinstance(part, bytes) else json.dumps(part, sort_keys=True).encode()
        state.update(len(raw).to_bytes(8))
        state.update(raw)
    return state.hexdigest()[:32]


def file_digest(path: Path) -> str:
    """Quick enough for gigabytes of weights."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def derive_seed(*purpose: object) -> int:
    """A 32-bit seed of its own for each purpose, so that no random draw shifts another."""
    return int(digest(*purpose)[:8], 16)
