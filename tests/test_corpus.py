import json
import os
import shutil
import socket
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

import tune_ssl
from tests.helpers import SMALL, call_cli, run_cli, sets, write_thesis_folder
from tune_ssl.corpus.corpus import Corpus, LabeledTexts
from tune_ssl.corpus.dataset import Datasets
from tune_ssl.corpus.demo import TOPICS, demo_corpus
from tune_ssl.corpus.options import DataOptions
from tune_ssl.corpus.sources import load_corpus
from tune_ssl.corpus.tokenizing import UNKNOWN, Splitter, thesis_sentences
from tune_ssl.errors import InputError
from tune_ssl.spec.settings import Settings


def prepared(documents, texts=("a b", "a c"), **settings):
    labeled = LabeledTexts(list(texts), ["x", "y"])
    return Datasets(Corpus("test", "test", labeled, labeled, documents)).for_settings(Settings(**settings))


def posts(count, length=31):
    """Every word names its post."""
    return [" ".join(f"{post}/{word % 7}-{word // 7 % 3}" for word in range(length)) for post in range(count)]


def test_cleaning_follows_the_thesis():
    post = 'Hello, (big) World!! Mail me@host now. a == b? It\'s "fine"... see http://x'
    assert thesis_sentences(post) == [["hello", "big", "world"], ["it's", "fine"]]
    assert Splitter(thesis_rules=True).tokens("Where's my CARD?! (me@host)") == ["where's", "my", "card", "me@host"]


def test_an_emptied_text_keeps_its_row_and_rare_words_are_unknown():
    dataset = prepared(posts(20), texts=["?!", "twice twice once"], pretext_size=100)
    twice = dataset.vocabulary.index("twice")
    assert dataset.labeled.train.tokens.tolist() == [[UNKNOWN, 0, 0], [twice, twice, UNKNOWN]]


def test_the_eleventh_word_counts_toward_the_vocabulary_only():
    documents = [" ".join([f"w{post}"] * 10 + ["eleventh"]) for post in range(200)]
    dataset = prepared(documents, pretext_size=100)
    assert dataset.vocabulary.index("eleventh") not in dataset.unlabeled.train.tokens
    assert dataset.unlabeled.train.tokens.shape == (80, 10)


@pytest.mark.parametrize("size", [100, 333, 500])
@pytest.mark.parametrize("copies", [1, 3])
def test_no_validation_window_comes_from_a_training_post_or_its_copy(size, copies):
    documents = posts(40) * copies
    # Labeled texts bring every word into the vocabulary, so that each window's post can be read off it.
    dataset = prepared(documents, texts=[" ".join(documents)] * 2, pretext_size=size, max_length=4096)
    train, validation = dataset.unlabeled.train, dataset.unlabeled.validation
    origins = [{dataset.vocabulary[token].split("/")[0] for token in part.tokens[:, 0]} for part in (train, validation)]
    assert (len(train), len(validation)) == (size * 8 // 10, size // 10)
    assert not origins[0] & origins[1]


def test_the_published_split_overlaps():
    split = prepared(posts(40), pretext_size=500, pretext_split="windows").unlabeled
    beginnings = {tuple(window[:-1]) for window in split.train.tokens}
    assert sum(tuple(window[1:]) in beginnings for window in split.validation.tokens) > len(split.validation) / 2


def test_a_dataset_depends_on_neither_row_order_nor_what_was_prepared_before():
    corpus = demo_corpus()
    used = Datasets(Corpus("", "", corpus.train, corpus.validation, corpus.documents[::-1]))
    used.for_settings(Settings(pretext_size=5000))
    small = Settings(pretext_size=300)
    assert used.for_settings(small).unlabeled.fingerprint == Datasets(corpus).for_settings(small).unlabeled.fingerprint


def test_more_windows_than_the_corpus_has():
    with pytest.raises(InputError, match=r"pretext_size=1,000 .* at most 210"):
        prepared(posts(10), pretext_size=1000)


def test_the_demo_s_synonyms_are_absent_from_training_and_its_control_keeps_word_counts():
    corpus, control = demo_corpus(), demo_corpus(shuffled=True)
    synonyms = {word for _, second in TOPICS.values() for word in second.split()}
    assert not synonyms & set(" ".join(corpus.train.texts).split())
    assert synonyms <= set(" ".join(corpus.validation.texts).split())
    counts = [Counter(" ".join(each.documents).replace(".", "").split()) for each in (corpus, control)]
    assert counts[0] == counts[1] and corpus.documents != control.documents
    assert "synthetic" in corpus.name and "synthetic" in control.name


def test_the_real_data_has_the_thesis_s_sizes(real_data):
    data = tune_ssl.data(real_data)
    assert (data["rows"], data["classes"], data["documents"], data["longest_text"]) == (13_083, 77, 14_477, 79)
    assert 7_500 < data["vocabulary"] < 8_500


ROWS = [("NA", "007"), ('# it\'s a "text", on\ntwo lines', "NA"), ("'quoted'", "007"), ("null", "NA")]


@pytest.mark.parametrize(
    "save",
    [
        lambda table: table.to_csv(index=False),
        lambda table: table.to_csv(index=False, sep=";"),
        lambda table: table.to_csv(sep="\t"),
        lambda table: "\ufeff" + table.rename(columns=str.upper).to_csv(index=False, lineterminator="\r\n"),
        lambda table: "Exported queries\n\n" + table.to_csv(index=False) + ",\n\n",
    ],
)
def test_a_csv_reads_the_same_however_it_was_saved(save):
    folder = write_thesis_folder(Path("data [1]"))
    for split in "train", "test":
        (folder / "banking77" / f"{split}.csv").write_bytes(
            save(pd.DataFrame(ROWS, columns=["text", "category"])).encode()
        )
    train = load_corpus(DataOptions(folder)).train
    assert list(zip(train.texts, train.labels, strict=True)) == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"query,intent\nhi,a\n", "(?s)no column of its own for 'text' and 'category'.*1. query"),
        (b"text,category\nhi,card\nho,\n", "'ho' has no label"),
        (b"text,category\nhi,card\nho,card\n", "at least two classes"),
        (b"text,category\nhi,card\nho,fee\n", "no training row has: pin"),
        (b"text,category\ncaf\xe9,card\n", "UTF-8"),
    ],
)
def test_a_bad_csv_is_explained(content, message):
    folder = write_thesis_folder(Path("data"))
    (folder / "banking77" / "train.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_corpus(DataOptions(folder))


def test_the_default_data_comes_from_folders_named_like_the_hub_ids(tmp_path, no_ray, monkeypatch):
    folder = write_thesis_folder(Path("data"))
    shutil.copytree(folder / "banking77", "legacy-datasets/banking77")
    shutil.copytree(folder / "20newsgroups", "SetFit/20_newsgroups")
    arguments = "search", "--space", "lr_dropout", "--seeds", 1, *sets(**SMALL, model="gru", lr=0.01, dropout=0)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "hf")
    done = call_cli(*arguments)
    assert done.returncode == 0, done.stderr
    study = tune_ssl.Study.open("studies/lr_dropout")
    assert study.trials.status.tolist() == ["completed"]
    assert study.description["data"]["fingerprints"] == load_corpus(DataOptions(folder)).fingerprints
    assert study.description["data"]["fingerprints"]["unlabeled"]["rows"] == 60
    assert "the folder legacy-datasets/banking77" in study.description["data"]["origin"]


def test_a_hub_that_never_answers_is_given_up_on(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hub = {
            "HF_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}",
            "HF_HUB_OFFLINE": "0",
            "HF_HOME": str(tmp_path),
        }
        done = run_cli("search", "--space", "lr_dropout", env=os.environ | hub)
    assert done.returncode == 2
    assert "can't be reached" in done.stderr and "--data" in done.stderr and "Traceback" not in done.stderr
    assert not Path("studies").exists()


def test_the_data_command_shows_what_was_read():
    assert "synthetic" in run_cli("data", "--data", "demo").stdout
    shown = json.loads(
        run_cli("data", "--data", write_thesis_folder(Path("d")), "--set=pretext_size=100", "--json").stdout
    )
    assert (shown["rows"], shown["classes"], shown["windows"]) == (60, 3, {"train": 80, "validation": 10})
