"""The formats that a classifier can be saved in."""

from pathlib import Path

from tune_ssl.errors import InputError, unknown
from tune_ssl.inference.model import CONFIG_FILE, TOKENIZER_FILE, WEIGHTS_FILE, Model
from tune_ssl.inference.own_encoder import SOURCE_FILE

OWN = "tune-ssl"
CARD_FILE = "README.md"
FILES = (CARD_FILE, CONFIG_FILE, TOKENIZER_FILE, WEIGHTS_FILE, SOURCE_FILE, "tokenizer_config.json", "model.onnx")
"""Those of any format."""
USAGE = {
    OWN: 'import tune_ssl\n\ntune_ssl.load("path/to/this/folder"{trust}).predict(["a text"])',
    "transformers": "from transformers import pipeline\n\n"
    'pipeline("text-classification", "path/to/this/folder")(["a text"], truncation=True)',
    "onnx": """import onnxruntime
from tokenizers import Tokenizer

rows = Tokenizer.from_file("tokenizer.json").encode_batch(["a text"])
inputs = {{"input_ids": [row.ids for row in rows], "attention_mask": [row.attention_mask for row in rows]}}
onnxruntime.InferenceSession("model.onnx").run(["probabilities"], inputs)  # config.json names the columns""",
}


def check_format(name: str, is_published: bool) -> None:
    """Before anything is trained for it."""
    if name not in USAGE:
        raise InputError(unknown("format", name, USAGE))
    if name == "transformers" and not is_published:
        raise InputError("Only a published network has a class in transformers. This one can take --format onnx.")
    if name == "onnx":
        from tune_ssl.inference.as_onnx import check_installed

        check_installed()


def files_in(name: str, model: Model) -> dict[str, bytes]:
    if name == OWN:
        return model.files()
    from tune_ssl.inference import as_onnx, as_transformers

    return (as_onnx.onnx_files if name == "onnx" else as_transformers.transformers_files)(model)  # type: ignore[arg-type]


def is_export(folder: Path) -> bool:
    """Whether the folder has the model card of an export, in any format."""
    card = (folder / CARD_FILE).read_bytes() if (folder / CARD_FILE).is_file() else b""
    return card.startswith(b"# Text classifier") and b" by tune-ssl." in card
