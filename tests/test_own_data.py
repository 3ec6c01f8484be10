import shutil
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

import tune_ssl
from tune_ssl.corpus import unlabeled
from tune_ssl.corpus.copies import HeldOut, copy_key
from tune_ssl.corpus.corpus import LabeledTexts
from tune_ssl.corpus.dataset import Datasets
from tune_ssl.corpus.options import DataOptions
from tune_ssl.corpus.sources import load_corpus
from tune_ssl.corpus.splits import hold_out
from tune_ssl.corpus.tokenizing import PAD, Splitter
from tune_ssl.errors import InputError
from tune_ssl.spec.settings import Settings
from tune_ssl.tuning.request import Request
from tune_ssl.tuning.state import SearchState


def tickets(**sizes):
    rows = [(f"{label} ticket number {number}", label) for label, size in sizes.items() for number in range(size)]
    return pd.DataFrame(rows, columns=["text", "label"])


def corpus_of(labeled, **options):
    return load_corpus(DataOptions.of({"labeled": labeled, "folds": "none", **options}))


def test_splits_are_stratified_and_the_same_for_any_row_order():
    table = tickets(a=100, b=20, three=3, two=2, one=1)
    corpus = corpus_of(table)
    assert Counter(corpus.train.labels) == {"a": 70, "b": 14, "three": 1, "two": 1, "one": 1}
    assert Counter(corpus.validation.labels) == {"a": 15, "b": 3, "three": 1, "two": 1}
    assert Counter(corpus.test.labels) == {"a": 15, "b": 3, "three": 1}
    assert "too rare to validate: 1 label, such as 'one'" in " ".join(corpus.notes)
    assert corpus_of(table[::-1]).fingerprints == corpus.fingerprints


@given(
    st.lists(
        st.tuples(st.sampled_from(["a b", "A  b", "a, b?", "c", "d", "e", "f", "g"]), st.sampled_from("xyz")),
        min_size=1,
    )
)
def test_a_split_loses_no_row_and_parts_no_copies(rows):
    parts = hold_out(LabeledTexts(*map(list, zip(*rows, strict=True))), ["validation", "test"])
    assert sorted(row for part in parts.values() for row in zip(part.texts, part.labels, strict=True)) == sorted(rows)
    keys = [set(map(copy_key, part.texts)) for part in parts.values()]
    assert sum(map(len, keys)) == len(set().union(*keys))
    assert set(parts["train"].labels) == {label for _, label in rows}


def test_held_out_texts_leave_the_training_and_unlabeled_data():
    table = tickets(a=20, b=20)
    Path("folder/deep").mkdir(parents=True)
    Path("folder/deep/all.txt").write_text("\n".join(table.text.str.upper()) + "\n\n")
    Path("folder/.hidden").write_text("never read")
    pd.DataFrame({"id": [1], "Body": ["from a table"]}).to_csv("folder/more.csv", index=False)
    corpus = corpus_of(table, validation=table[18:22], unlabeled=["folder", pd.Series(["from memory"])])
    assert (len(corpus.train), len(corpus.validation), len(corpus.test)) == (30, 4, 6)
    assert set(corpus.documents) == {*map(str.upper, corpus.train.texts), "from a table", "from memory"}
    assert all(note in " ".join(corpus.notes) for note in ("Removed 4 train rows", "Removed 10 unlabeled texts"))


def test_without_unlabeled_text_the_training_texts_stand_in_and_gaps_are_counted():
    gaps = pd.DataFrame({"text": ["", "no label", "nor this"], "label": ["a", "", None]})
    data = tune_ssl.data(labeled=pd.concat([tickets(a=20, b=20), gaps]), folds="none")
    assert (data["rows"], data["classes"], data["documents"]) == (40, 2, 28 + 2)
    assert "skipped 1 row with no text" in data["notes"][0] and "2 rows with no label as unlabeled" in data["notes"][1]
    assert "pretraining reads the labeled training texts" in data["notes"][2]


def test_a_hub_dataset_brings_its_splits_unless_their_labels_are_withheld(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "hf")
    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["a", "b"]))
    for split, labels in ("train", [0, 1] * 20), ("validation", [0, 1]), ("test", [-1, -1]):
        texts = [f"{split} text {number}" for number in range(len(labels))]
        datasets.Dataset.from_dict({"text": texts, "label": labels}, features).to_parquet(f"owner/name/{split}.parquet")
    corpus = corpus_of("owner/name")
    assert (corpus.classes, len(corpus.validation), len(corpus.test)) == (["a", "b"], 2, 6)
    shutil.rmtree("owner")
    with pytest.raises(InputError, match="If owner/other was to be a file"):
        corpus_of("owner/other")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labeled": tickets(a=9)}, "only the class 'a'"),
        ({"labeled": tickets(a=1, b=1)}, "no row to validate on"),
        (
            {"labeled": tickets(a=30), "label_column": "text", "text_column": "label"},
            "30 different labels.*--label-column",
        ),
        ({"labeled": tickets(a=9, b=9), "test": tickets(c=1)}, "test labels that no training row has: c"),
        ({"labeled": "missing.csv"}, "there is no file missing.csv"),
        ({"labeled": "a.csv", "data": "demo"}, "don't go together"),
        ({"unlabeled": "a.txt"}, "goes with --labeled"),
        ({"labeled": "a.csv", "encoding": "ansii"}, "cp1252"),
    ],
)
def test_unusable_data_is_explained(options, message):
    with pytest.raises(InputError, match=message):
        load_corpus(DataOptions.of(options))


def test_words_in_any_language():
    splitter = Splitter()
    assert splitter.tokens("Schöne GRÜẞE, Tschüss!") == ["schöne", "grüße", ",", "tschüss", "!"]
    assert splitter.tokens("我的iPhone坏了") == ["我", "的", "iphone", "坏", "了"]
    assert splitter.tokens("ok👍🏽👨‍👩‍👧 <pad>") == ["ok", "👍🏽", "👨‍👩‍👧", "<", "pad", ">"]
    assert splitter.tokens("नमस्ते दुनिया \ud83d") == ["नमस्ते", "दुनिया", "?"]


@pytest.mark.parametrize("subwords", [None, 100])
@pytest.mark.parametrize("source", ["own", "real"])
def test_the_exported_tokenizer_gives_the_numbers_of_training(request, source, subwords):
    if source == "own":
        corpus = corpus_of(tickets(Grüße=40, 我的卡=40, **{"<pad> <mask>": 40}))
    else:
        corpus = load_corpus(DataOptions(request.getfixturevalue("real_data")))
    datasets = Datasets(corpus)
    dataset = datasets.for_settings(Settings(pretext_size=50, subwords=subwords))
    tokenizer = Tokenizer.from_str(
        datasets.tokenized(Settings(subwords=subwords)).splitter.standalone(dataset.vocabulary)
    )
    trained = [[token for token in row if token != PAD] for row in dataset.labeled.validation.tokens.tolist()]
    assert [tokenizer.encode(text).ids[:128] for text in corpus.validation.texts] == trained
    assert Datasets(corpus).tokenized(Settings(subwords=subwords)).splitter.vocabulary in (None, dataset.vocabulary)


def test_short_texts_make_windows_and_a_long_labeled_one_is_cut():
    table = pd.concat([tickets(a=20, b=20), pd.DataFrame({"text": ["word " * 5000], "label": ["long"]})])
    data = tune_ssl.data(labeled=table, unlabeled=[[f"short {number}" for number in range(200)]])
    assert data["windows"] == {"train": 160, "validation": 20}
    assert data["longest_text"] == 128 and "Cut 1 labeled text to max_length=128 tokens." in data["notes"]


def test_label_budgets_are_nested():
    train = corpus_of(tickets(a=50, b=50, c=5)).train
    assert Counter(train.limited(10).labels) == {"a": 10, "b": 10, "c": 3}
    assert set(train.rows_within(4)) < set(train.rows_within(10))


def test_a_sample_of_unlabeled_text_is_bounded_and_the_same_in_any_order(monkeypatch):
    monkeypatch.setattr(unlabeled, "MAX_SAMPLE_BYTES", 100_000)
    texts, samples = [f"text {number}" for number in range(5000)], [unlabeled.Sample(HeldOut()) for _ in range(2)]
    samples[0].add(texts)
    samples[1].add(texts[::-1] * 2)
    assert samples[0].documents == samples[1].documents and 250 < len(samples[0].documents) < 600


@pytest.mark.parametrize(("rows", "batch_size"), [(100, 16), (3000, 128)])
def test_from_scratch_fits_the_data(rows, batch_size):
    options = {"labeled": tickets(a=rows, b=rows), "folds": "none"}
    settings = SearchState(Request.of("from_scratch", options)).configurations[0].settings
    assert (settings.batch_size, settings.pretext_size) == (batch_size, rows * 14 // 10)
    assert (
        SearchState(Request.of("from_scratch", options | {"set": {"batch_size": 7}}))
        .configurations[0]
        .settings.batch_size
        == 7
    )


def test_held_out_texts_are_found_line_by_line_and_in_another_width():
    table = tickets(a=20, b=20)
    Path("inbox.txt").write_text("\n".join([*(table.text + "?"), "something else"]))
    corpus = corpus_of(table.assign(text="Dear team\n" + table.text + "\uff1f"), unlabeled="inbox.txt")
    assert len(corpus.documents) == len(corpus.train) + 1


def test_a_column_number_is_for_the_labeled_table_and_a_shifted_label_is_refused():
    unlabeled = pd.DataFrame({"text": ["hello there"], "id": [1]})
    table = tickets(a=9, b=9)[["label", "text"]]
    assert corpus_of(table, unlabeled=unlabeled, text_column=2, label_column=1).documents == ["hello there"]
    Path("spare.csv").write_text(tickets(a=9, b=9).to_csv(index=False).replace("\n", ",,\n") + "hello, world,a,\n")
    with pytest.raises(InputError, match="'hello', the label stands in an unnamed column"):
        corpus_of("spare.csv")
