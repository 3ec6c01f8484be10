"""A user's own encoder in a saved model. The folder keeps its source for the record, and that copy is never run."""

import io
import zipfile
from collections.abc import Sequence
from pathlib import Path

from tune_ssl.errors import InputError
from tune_ssl.imported.code import Code, check_trusted
from tune_ssl.spec.catalog import MODELS, PUBLISHED
from tune_ssl.stages.stage import Network

SOURCE_FILE = "encoder-source.zip"


def archived(code: Code) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for file, source in code.files.items():
            archive.writestr(zipfile.ZipInfo(file), source)
    return content.getvalue()


def encoder_for(network: Network, folder: Path, trusted: str | Sequence[str]) -> Code | None:
    """The same code from this machine: from the working folder or Python's path, but not from the model's folder."""
    if network.model in (*MODELS, PUBLISHED):
        return None
    remedy = f"Read {folder / SOURCE_FILE}, and if you trust it, unpack it in a working folder outside {folder}."
    try:
        code = Code.find(network.model, [Path.cwd()])
    except InputError:
        raise InputError(f"{folder} needs the class {network.model}, which is not here. {remedy}") from None
    if any((code.root / file).resolve().is_relative_to(folder.resolve()) for file in code.files):
        raise InputError(f"{network.model} is inside the model's folder, whose code is never run. {remedy}")
    if code.fingerprint != network.code:
        raise InputError(f"{network.model} in {code.root} is not the code that {folder} was trained with. {remedy}")
    check_trusted([code], trusted, folder)
    return code
