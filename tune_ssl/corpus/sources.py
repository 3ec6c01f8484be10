"""What the data options name."""

from tune_ssl.corpus import thesis
from tune_ssl.corpus.corpus import Corpus
from tune_ssl.corpus.demo import demo_corpus
from tune_ssl.corpus.options import NAMED_DATA, DataOptions
from tune_ssl.corpus.own import own_corpus
from tune_ssl.corpus.pairs import with_pairs
from tune_ssl.errors import InputError, unknown
from tune_ssl.paths import local_path


def load_corpus(options: DataOptions) -> Corpus:
    corpus = _texts(options)
    if options.fold_count and not corpus.fold_sizes:
        raise InputError(
            f"--folds {options.folds} would cross-validate, and {corpus.name} comes with a validation split. "
            "Leave out --folds, or give all the texts to --labeled."
        )
    return corpus if options.parallel is None else with_pairs(corpus, options)


def _texts(options: DataOptions) -> Corpus:
    if options.labeled is not None:
        return own_corpus(options)
    if options.data is None or options.data == "thesis":
        return thesis.from_hub()
    if options.data in NAMED_DATA:
        return demo_corpus(shuffled=options.data == "demo-shuffled")
    folder = local_path(options.data)
    if folder.is_file():
        raise InputError(
            f"--data takes a folder with the thesis's data. For a table of your own, use --labeled {folder}."
        )
    if not folder.is_dir():
        raise InputError(
            f"--data: {unknown('data', options.data, NAMED_DATA)} Or give a folder; there is none at that path."
        )
    return thesis.from_folder(folder)
