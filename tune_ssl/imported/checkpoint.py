"""A published network's files, from a folder or the Hugging Face Hub. Only data is read from them, never code."""

import contextlib
import json
import re
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer, normalizers

from tune_ssl.errors import InputError
from tune_ssl.hashing import digest, file_digest
from tune_ssl.imported import declarations
from tune_ssl.imported.architecture import Architecture, config_from, library
from tune_ssl.tables.hub import hub_obstacle

FILES = (
    "config.json", "model*.safetensors", "model.safetensors.index.json", "tokenizer.json", "tokenizer_config.json",
    "special_tokens_map.json", "added_tokens.json", "vocab.txt", "vocab.json", "merges.txt", *declarations.FILES,
)  # fmt: skip
_ID = re.compile(r"((?:\w[\w.-]*/)?\w[\w.-]*)(?:@([\w./-]+))?")
_POSITIONS_SKIPPED = 2
"""RoBERTa starts counting there."""


class Unreachable(InputError):
    """The Hub didn't serve a model, and there is no earlier download."""


class Checkpoint:
    def __init__(self, name: str, folders: Sequence[Path]):
        self.name = name
        with self._explained():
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
        """As the JSON of a `tokenizers.Tokenizer`. It puts the declared prefix before a text."""
        with self._explained():
            described = self._tokenizer.backend_tokenizer.to_str()
            if not (prefix := declarations.Declarations.of(self.folder).prefix):
                return described
            tokenizer = Tokenizer.from_str(described)
            tokenizer.normalizer = normalizers.Sequence(
                [normalizers.Prepend(prefix), *filter(None, [tokenizer.normalizer])]
            )
            return tokenizer.to_str()

    @property
    def architecture(self) -> Architecture:
        return self._inspected[0]

    @property
    def weights(self) -> dict[str, np.ndarray]:
        return self._inspected[1]

    @cached_property
    def _inspected(self) -> tuple[Architecture, dict[str, np.ndarray]]:
        import torch

        from tune_ssl.imported import inspection

        with self._explained(), torch.random.fork_rng(devices=[]):
            config, tokenizer = config_from(self._values), self._tokenizer
            if not len(tokenizer.all_special_ids) < len(tokenizer) <= config.vocab_size:
                raise InputError("it lacks the tokenizer of its network. Save that in the same folder.")
            sample = tokenizer("a", return_special_tokens_mask=True)
            own = [place for place, special in enumerate(sample.special_tokens_mask) if not special]
            opening, closing = sample.input_ids[: own[0]], sample.input_ids[own[-1] + 1 :]
            network, has_head = self._load(config)
            words = sorted(set(range(len(tokenizer) // 2, len(tokenizer))) - set(tokenizer.all_special_ids))
            texts = torch.tensor([words[:4], [words[0], *words[3:6]]])
            sight, declared = inspection.sight_of(network, texts), declarations.Declarations.of(self.folder)
            head, activation = inspection.word_head(network, texts) if has_head else ({}, None)
            architecture = Architecture(
                self._values,
                config.hidden_size,
                config.num_hidden_layers,
                config.max_position_embeddings - len(opening + closing) - _POSITIONS_SKIPPED,
                opening,
                closing,
                tokenizer.mask_token_id,
                sight,
                declared.pooling or ("last" if sight == "forwards" else "mean"),
                declared.normalizes,
                inspection.takes_own_mask(network, texts, sight),
                activation,
            )
            weights = network.base_model.state_dict() | head
            return architecture, {
                name: each.numpy() for name, each in weights.items() if not name.startswith("pooler.")
            }

    def _load(self, config: Any) -> tuple[Any, bool]:
        """The network with a head for words, and whether the checkpoint has that head's weights."""
        automatic = library().AutoModelForMaskedLM, library().AutoModelForCausalLM
        suitable = [each for each in automatic if type(config) in each._model_mapping]
        if not suitable or getattr(config, "is_encoder_decoder", False):
            raise InputError(f"its network, of the kind '{config.model_type}', is no masked or causal language model.")
        network, report = suitable[0].from_pretrained(
            self.folder,
            config=config,
            use_safetensors=True,
            trust_remote_code=False,
            use_kernels=False,  # By default it would fetch code for some layers from the Hub, and run it.
            output_loading_info=True,
        )
        own, missing = network.base_model.state_dict(), report["missing_keys"]
        if lacking := sorted(name for name in missing if name.removeprefix(f"{network.base_model_prefix}.") in own):
            raise InputError(f"its weights lack {lacking[0]}, so they are not those of the network in config.json.")
        return network.float().eval(), not missing

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise type(error)(f"pretrained={self.name}: {error}") from error.__cause__
        except Exception as error:  # `transformers` and `tokenizers` raise errors of every kind.
            cause = " ".join(str(error).split())[:300]
            raise InputError(f"pretrained={self.name} can't be read ({cause}). Download or save it again.") from error


def checkpoint_files(folder: Path) -> list[Path]:
    return sorted({file for pattern in FILES for file in folder.glob(pattern)})


def locate(name: str, folders: Sequence[Path]) -> Path | None:
    """A path as a setting gives it: the copy that came with a job, absolute, or from the first folder that has it."""
    with contextlib.suppress(OSError, RuntimeError):  # The name is too long, or has a ~ that is nobody's home.
        paths = (folder / each for each in (in_a_job(name), Path(name).expanduser()) for folder in folders)
        return next((path for path in paths if path.exists()), None)
    return None


def in_a_job(name: str) -> Path:
    """Where a job's folder holds what a path outside the working folder names, so that the setting stays the same."""
    path = Path(name)
    is_inside = not (path.is_absolute() or name.startswith("~") or ".." in path.parts)
    return path if is_inside else Path(".shipped", digest(name)[:12], path.name)


def _download(name: str) -> Path:
    from huggingface_hub import HfApi, snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    if not (parts := _ID.fullmatch(name)):
        raise InputError("there is no such folder. Give a folder, or a Hub id such as distilbert/distilgpt2.")
    if not sys.stderr.isatty():
        disable_progress_bars()
    obstacle = hub_obstacle(HfApi().model_info, *parts.groups())
    try:
        # Offline, an earlier download is used.
        return Path(
            snapshot_download(parts[1], revision=parts[2], allow_patterns=list(FILES), local_files_only=bool(obstacle))
        )
    except Exception as error:
        cause = obstacle or str(error)
        is_refused = re.search(r"\b40[13]\b|gated", cause, re.IGNORECASE)
        remedy = (
            "If it is gated or private, accept its terms on the Hub and set HF_TOKEN to your token. Or else check"
            if is_refused
            else "Check"
        )
        raise Unreachable(
            f"there is no such folder, and the Hugging Face Hub didn't serve it: {cause}. {remedy} the name, "
            "or download the model elsewhere and give its folder."
        ) from error
