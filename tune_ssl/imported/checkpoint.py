"""A published network's files, from a folder or the Hugging Face Hub. Only data is read from them, never code."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tune_ssl.errors import InputError
from tune_ssl.hashing import digest, file_digest
from tune_ssl.imported.architecture import HEAD, MASKED_HEADS, Architecture, config_from, library
from tune_ssl.tables.hub import hub_obstacle

FILES = (
    "config.json", "model*.safetensors", "model.safetensors.index.json", "tokenizer.json", "tokenizer_config.json",
    "special_tokens_map.json", "added_tokens.json", "vocab.txt", "vocab.json", "merges.txt",
)  # fmt: skip
_ID = re.compile(r"((?:\w[\w.-]*/)?\w[\w.-]*)(?:@([\w./-]+))?")
_POSITIONS_SKIPPED = 2
"""RoBERTa starts counting there."""


class Checkpoint:
    def __init__(self, name: str, folders: Sequence[Path]):
        self.name = name
        with self._explained():
            library()
            self.folder = locate(name, folders) or _download(name)
            self.files = checkpoint_files(self.folder)
            if not (self.folder / "config.json").is_file() or not any(f.suffix == ".safetensors" for f in self.files):
                raise InputError(
                    "it lacks config.json or model.safetensors. Weights in other formats can run code, and are not "
                    "read; `save_pretrained` of transformers writes the right files."
                )

    @cached_property
    def fingerprint(self) -> str:
        with self._explained():
            return digest({file.name: file_digest(file) for file in self.files})

    @cached_property
    def _values(self) -> dict[str, Any]:
        return json.loads((self.folder / "config.json").read_bytes())

    @cached_property
    def _tokenizer(self) -> Any:
        config = config_from(self._values)
        return library().AutoTokenizer.from_pretrained(self.folder, config=config, trust_remote_code=False)

    @cached_property
    def tokenizer(self) -> str:
        """As the JSON of a `tokenizers.Tokenizer`."""
        with self._explained():
            return self._tokenizer.backend_tokenizer.to_str()

    @cached_property
    def architecture(self) -> Architecture:
        with self._explained():
            config, tokenizer = config_from(self._values), self._tokenizer
            if not len(tokenizer.all_special_ids) < len(tokenizer) <= config.vocab_size:
                raise InputError("it lacks the tokenizer of its network. Save that in the same folder.")
            sample = tokenizer("a", return_special_tokens_mask=True)
            own = [place for place, special in enumerate(sample.special_tokens_mask) if not special]
            opening, closing = sample.input_ids[: own[0]], sample.input_ids[own[-1] + 1 :]
            most = config.max_position_embeddings - len(opening + closing) - _POSITIONS_SKIPPED
            sizes = config.hidden_size, config.num_hidden_layers, most
            return Architecture(self._values, *sizes, opening, closing, tokenizer.mask_token_id, pools_all_tokens=True)

    @cached_property
    def weights(self) -> dict[str, np.ndarray]:
        with self._explained():
            places = MASKED_HEADS.get(self._values["model_type"])
            network, report = (
                library().AutoModelForMaskedLM if places else library().AutoModelForCausalLM
            ).from_pretrained(
                self.folder,
                config=config_from(self._values),
                attn_implementation="sdpa",
                use_safetensors=True,
                trust_remote_code=False,
                use_kernels=False,  # By default it would fetch code for some layers from the Hub, and run it.
                output_loading_info=True,
            )
            weights, missing = network.float().base_model.state_dict(), report["missing_keys"]
            if lacking := sorted(
                name for name in missing if name.removeprefix(f"{network.base_model_prefix}.") in weights
            ):
                raise InputError(f"its weights lack {lacking[0]}, so they are not those of the network in config.json.")
            if not missing:  # One that was saved for another purpose has no head.
                weights |= _head_of(network, places)
            return {name: tensor.numpy() for name, tensor in weights.items()}

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"pretrained={self.name}: {error}") from error.__cause__
        except Exception as error:  # `transformers` and `tokenizers` raise errors of every kind.
            cause = " ".join(str(error).split())[:300]
            raise InputError(f"pretrained={self.name} can't be read ({cause}). Download or save it again.") from error


def _head_of(network: Any, places: Sequence[Any] | None) -> dict[str, Any]:
    """The weights of the head that predicts words. It has a `table` only if that is not the embedding's."""
    output = network.get_output_embeddings()
    head = {"bias": output.weight.new_zeros(len(output.weight)) if output.bias is None else output.bias}
    if output.weight is not network.get_input_embeddings().weight:
        head["table"] = output.weight
    for name, place in zip(("dense", "norm"), places or (), strict=False):
        head |= network.get_submodule(place).state_dict(prefix=f"{name}.")
    return {HEAD + name: tensor.detach() for name, tensor in head.items()}


def checkpoint_files(folder: Path) -> list[Path]:
    return sorted({file for pattern in FILES for file in folder.glob(pattern)})


def locate(name: str, folders: Sequence[Path]) -> Path | None:
    """A path as a setting gives it: absolute, or from the first of `folders` that has it."""
    with contextlib.suppress(OSError, RuntimeError):  # The name is too long, or has a ~ that is nobody's home.
        return next((path for folder in folders if (path := folder / Path(name).expanduser()).exists()), None)
    return None


def _download(name: str) -> Path:
    from huggingface_hub import HfApi, snapshot_download

    if not (parts := _ID.fullmatch(name)):
        raise InputError("there is no such folder. Give a folder, or a Hub id such as distilbert/distilgpt2.")
    obstacle = hub_obstacle(HfApi().model_info, *parts.groups())
    try:
        # Offline, an earlier download is used.
        return Path(
            snapshot_download(parts[1], revision=parts[2], allow_patterns=list(FILES), local_files_only=bool(obstacle))
        )
    except Exception as error:
        raise InputError(
            f"there is no such folder, and the Hugging Face Hub didn't serve it: {obstacle or error}. Check the name, "
            "or download the model elsewhere and give its folder."
        ) from error
