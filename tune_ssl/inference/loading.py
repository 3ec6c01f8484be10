"""Opening an exported model's folder."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from tune_ssl.errors import InputError
from tune_ssl.inference.formats import is_export
from tune_ssl.inference.model import CONFIG_FILE, FORMAT, TOKENIZER_FILE, WEIGHTS_FILE, Model
from tune_ssl.inference.own_encoder import encoder_for
from tune_ssl.inference.tfidf_model import TfidfConfig, TfidfModel
from tune_ssl.paths import local_path
from tune_ssl.stages.stage import Network


def load(path: str | Path, *, trust_code: str | Sequence[str] = ()) -> Model:
    """Open a folder that `export` wrote. Nothing in it is unpickled or run.

    A model with an encoder of someone's own needs that class named in `trust_code`, as `module:Class`.
    """
    folder = local_path(path)
    if not is_model(folder) and is_export(folder):
        raise InputError(f"{folder} was exported for another library, as its README.md shows. Export without --format.")
    if not is_model(folder):
        raise InputError(f"{folder} is not a model. `tune-ssl export STUDY {folder}` writes one.")
    try:
        config = json.loads((folder / CONFIG_FILE).read_bytes())
        if (version := config.pop("tune_ssl_format")) > FORMAT:
            raise InputError(f"{folder} has format {version}, and this release reads up to {FORMAT}. Upgrade tune-ssl.")
        files = {name: (folder / name).read_bytes() for name in (TOKENIZER_FILE, WEIGHTS_FILE)}
        for name, checksum in config.pop("sha256", {}).items():
            if hashlib.sha256(files[name]).hexdigest() != checksum:
                raise ValueError(f"{name} doesn't have the checksum that {CONFIG_FILE} gives it")
        tokenizer, weights = files[TOKENIZER_FILE].decode(), files[WEIGHTS_FILE]
        if "ngram_sizes" in config:
            return TfidfModel(TfidfConfig(**config), tokenizer, weights)
        from tune_ssl.inference.network import NetworkConfig, NetworkModel

        config = NetworkConfig(**config | {"network": Network(**config["network"])})
        return NetworkModel(config, tokenizer, weights, encoder_for(config.network, folder, trust_code))
    except InputError:
        raise
    except Exception as error:  # `tokenizers` raises nothing narrower.
        raise InputError(
            f"The model in {folder} is damaged ({str(error).splitlines()[0]}). Export it again."
        ) from error


def is_model(folder: Path) -> bool:
    return (folder / CONFIG_FILE).is_file() and b'"tune_ssl_format"' in (folder / CONFIG_FILE).read_bytes()
