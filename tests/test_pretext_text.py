"""The settings that choose what pretraining reads."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import tune_ssl
from tests.helpers import write_thesis_folder
from tune_ssl.corpus.corpus import Corpus, LabeledTexts
from tune_ssl.corpus.dataset import Datasets
from tune_ssl.corpus.options import DataOptions
from tune_ssl.corpus.sources import load_corpus
from tune_ssl.errors import InputError
from tune_ssl.spec.settings import Settings
from tune_ssl.stages.conflicts import conflict

LABELED = LabeledTexts([f"label{row} label{row} tag tag" for row in range(40)], ["x", "y"] * 20)


def corpus_of(documents, **more):
    return Corpus("test", "test", LABELED, LABELED, documents, **more)


def texts(corpus, part="train", **settings):
    dataset = Datasets(corpus).for_settings(Settings(**{"pretext_size": None} | settings))
    return [[dataset.vocabulary[token] for token in row if token] for row in getattr(dataset.unlabeled, part).tokens]


def posts(*lengths):
    return [". ".join(" ".join([f"p{post}s{size}"] * size) for size in lengths) for post in range(100)]


@pytest.mark.parametrize(
    ("window", "extra_word", "a_post"), [(10, "counted", 2), (10, "dropped", 4), (4, "counted", 15)]
)
def test_a_window_s_length_and_its_extra_word(window, extra_word, a_post):
    rows = texts(corpus_of(posts(12, 10, 5)), window=window, extra_word=extra_word)
    assert len(rows) == 80 * a_post and {len(row) for row in rows} == {window}


def test_adjacent_windows_hold_each_word_once():
    rows = texts(corpus_of(posts(12, 5)), windowing="adjacent")
    assert [len(row) for row in rows] == [10, 2, 5] * 80


def test_without_the_extra_word_it_is_out_of_the_vocabulary():
    datasets = Datasets(corpus_of([" ".join([f"w{post}"] * 10 + ["eleventh"]) for post in range(2000)]))
    # The first window of a post holds no more than ten words.
    counted, dropped = (
        datasets.source(Settings(extra_word=each)).split(1, 1, 2, True) for each in ("counted", "dropped")
    )
    assert [text.words[text.counted[0, -1]] == "eleventh" for text in (counted, dropped)] == [True, False]


@pytest.mark.parametrize("thesis_rules", [True, False])
def test_whole_sentences_are_cut_only_past_max_length(thesis_rules):
    rows = texts(corpus_of(posts(14, 3, 6), thesis_rules=thesis_rules), window=None, max_length=10)
    stop = not thesis_rules  # The thesis deletes it.
    assert [len(row) for row in rows[:4]] == [10, 4 + stop, 3 + stop, 6]


@pytest.mark.parametrize("split", ["documents", "windows"])
def test_the_shares_of_the_split(split):
    shares = {
        "pretext_train_share": 0.29,
        "pretext_validation_share": 0.71,
        "pretext_split": split,
        "pretext_size": 100,
    }
    assert [len(texts(corpus_of(posts(15)), part, **shares)) for part in ("train", "validation")] == [29, 71]
    assert "more than 1" in conflict(Settings(pretext_train_share=0.95), Datasets(corpus_of([])))


@pytest.mark.parametrize(
    ("source", "size", "labeled"), [("unlabeled", 50, 0), ("labeled", 40, 32), ("both", 50, 20), ("both", None, 40)]
)
def test_pretraining_on_the_labeled_training_texts(source, size, labeled):
    corpus = replace(corpus_of(posts(11)), validation=LabeledTexts(["held out"], ["x"]))
    rows = texts(corpus, pretrain_on=source, pretext_size=size, labels_per_class=1)
    assert sum("tag" in row for row in rows) == labeled


def test_a_labeled_text_needs_no_extra_word():
    labeled = LabeledTexts([" ".join([f"w{row}"] * 10 + ["last"]) for row in range(40)], LABELED.labels)
    assert texts(replace(corpus_of([]), train=labeled), pretrain_on="labeled")[1][-1] == "last"


def test_all_twenty_groups_and_the_whole_corpus(real_data):
    datasets = Datasets(load_corpus(DataOptions(real_data)))
    windows = [datasets.source(Settings(newsgroups=groups)).available(10**7) for groups in (15, 20)]
    assert windows == pytest.approx([1.06e6, 1.41e6], rel=0.01)


def test_the_thesis_s_settings_read_the_same_examples_in_every_release(real_data):
    dataset = Datasets(load_corpus(DataOptions(real_data))).for_settings(Settings())
    assert [split.fingerprint[:8] for split in (dataset.labeled, dataset.unlabeled)] == ["caedf145", "3f3c14c2"]


def test_more_groups_need_the_thesis_s_data(datasets):
    assert "thesis's data" in conflict(Settings(newsgroups=20), datasets)
    folder = write_thesis_folder(Path("data"))
    sizes = [tune_ssl.data(folder, set={"newsgroups": each, "pretext_size": "none"})["windows"] for each in (15, "20")]
    assert sizes[1]["train"] == 2 * sizes[0]["train"]


PAIRS = [(f"The rain, w{row}.", f"Der Regen, {row % 7} sagt er.") for row in range(30)]


def pairs_in(content):
    Path("pairs.tsv").write_text(content)
    return load_corpus(DataOptions("demo", parallel="pairs.tsv")).pairs


@pytest.mark.parametrize(
    "save",
    [
        lambda table: table.to_csv(index=False),
        lambda table: table.to_csv(index=False, header=False, sep="\t"),
        lambda table: table.assign(credit="CC BY 2.0, a name").to_csv(index=False, header=False, sep="\t"),
        lambda table: table.set_axis(["English", "de"], axis=1).to_csv(index=False, sep=";"),
        lambda table: "Pairs\n\n" + table[["target", "source"]].rename(columns=str.upper).to_csv() + ",,\n",
    ],
)
def test_pairs_read_the_same_however_they_were_saved(save):
    assert pairs_in(save(pd.DataFrame(PAIRS, columns=["source", "target"]))) == PAIRS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pd.DataFrame(PAIRS)[[1, 0]].to_csv(index=False, header=["de", "en"]), "second of its columns"),
        (pd.DataFrame(PAIRS).to_csv(header=["en", "de"]), "holds no words"),
        ("source,target\nrain,\n", "no row with both"),
        ("only one column\nrain\n", "no column of its own"),
    ],
)
def test_doubtful_pairs_are_explained(content, message):
    with pytest.raises(InputError, match=message):
        pairs_in(content)


def test_pairs_hold_no_validation_text_and_share_one_packing(datasets):
    held_out = datasets.corpus.validation.texts[0]
    pairs = pairs_in(pd.DataFrame([*PAIRS, (held_out.upper(), "x")], columns=["source", "target"]).to_csv())
    assert pairs == PAIRS
    split = (
        Datasets(corpus_of([], pairs=pairs)).for_settings(Settings(pretext="translate", pretext_size=None)).unlabeled
    )
    assert (len(split.train), len(split.validation)) == (24, 3)
    assert (set(split.train.lengths), set(split.train.packed_lengths)) == ({3}, {7})
    assert "--parallel" in conflict(Settings(pretext="translate"), Datasets(corpus_of([])))
