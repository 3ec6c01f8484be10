"""What `--data` names."""

from pathlib import Path

from tune_ssl.corpus import thesis
from tune_ssl.corpus.corpus import Corpus
from tune_ssl.corpus.demo import demo_corpus
from tune_ssl.errors import InputError, unknown

NAMED = {"thesis": thesis.from_hub, "demo": demo_corpus, "demo-shuffled": lambda: demo_corpus(shuffled=True)}


def load_corpus(data: str | Path) -> Corpus:
    if isinstance(data, str) and data in NAMED:
        return NAMED[data]()
    folder = Path(data).expanduser()
    if not folder.is_dir():
        raise InputError(f"--data: {unknown('data', data, NAMED)} Or give a folder; there is none at that path.")
    return thesis.from_folder(folder)
