"""Files as people, spreadsheets and annotation tools save them, read through the command line."""

import bz2
import gzip
import io
import json
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest

from tests.helpers import call_cli, write_files
from tune_ssl.corpus.options import DataOptions
from tune_ssl.corpus.sources import load_corpus
from tune_ssl.corpus.tokenizing import Splitter

WORDS, CLASSES = [f"w{number}" for number in range(30)], ["billing", "login", "parcel"]
TEXTS = [" ".join(np.random.RandomState(number).choice(WORDS, 12)) for number in range(300)]
TABLE = pd.DataFrame({"text": TEXTS[:60], "label": CLASSES * 20})
ROWS, PLAIN = list(TABLE.itertuples(index=False)), TABLE.to_csv(index=False)


def csv(**columns):
    return TABLE.assign(**columns).to_csv(index=False)


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def zipped(**members):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in members.items():
            archive.writestr(f"{name}.csv", text)
    return content.getvalue()


def run(files, *options):
    """`data` with the first file, or its folder, as the labeled one."""
    write_files(files)
    return call_cli("data", "--labeled", next(iter(files)).split("/")[0], "--json", *options)


def read(files, *options):
    done = run(files, *options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def labeled_part(summary):
    return {key: summary[key] for key in ("rows", "classes", "splits", "vocabulary", "labeled_samples")}


def label_studio(text, label):
    result = {"value": {"choices": [label]}, "type": "choices"}
    return {"id": 1, "data": {"text": text}, "annotations": [{"result": [result]}]}


LIKE_PLAIN = {
    "doccano.jsonl": jsonl({"id": 1, "text": text, "label": [label]} for text, label in ROWS),
    "choices.jsonl": jsonl({"text": text, "accept": [label], "answer": "accept"} for text, label in ROWS),
    "studio.json": json.dumps([label_studio(*row) for row in ROWS]),
    "fasttext.txt": "".join(f"__label__{label} {text}\n" for text, label in ROWS),
    "accept.jsonl": jsonl({"text": text, "Category": label, "accept": []} for text, label in ROWS),
    "answers.csv": csv(answer="reject"),
    "listed.csv": csv(label=[str([label]) for label in TABLE.label]),
    "t.csv.gz": gzip.compress(PLAIN.encode()),
    "t.csv.bz2": bz2.compress(PLAIN.encode()),
    "t.CSV.XZ": lzma.compress(PLAIN.encode()),
    "t.zip": zipped(t=PLAIN),
    "cases.csv": csv(label=[*TABLE.label[:50], *TABLE.label[50:].str.upper()]),
}


@pytest.mark.parametrize("name", LIKE_PLAIN)
def test_an_export_or_archive_reads_like_the_plain_table(name):
    assert labeled_part(read({name: LIKE_PLAIN[name]})) == labeled_part(read({"plain.csv": PLAIN}))


def test_a_folder_of_classes_reads_like_the_plain_table():
    files = {f"folder/{label}/{number}.txt": text + "\n" for number, (text, label) in enumerate(ROWS)}
    assert labeled_part(read(files | {"folder/.DS_Store": "x"})) == labeled_part(read({"plain.csv": PLAIN}))


def test_a_rejected_label_is_no_label_and_a_yes_or_no_question_is_two_classes():
    answers = ["accept", "reject"] * 30
    records = TABLE.assign(answer=answers).to_dict("records")
    assert read({"binary.jsonl": jsonl(records)})["rows"] == 30
    one = {"one.jsonl": jsonl(record | {"label": "BILLING"} for record in records)}
    assert "Add --label-column answer" in run(one).stderr
    assert read(one, "--label-column", "answer")["class_sizes"] == [30, 30]


def test_a_comma_in_fasttext_s_lines_is_text():
    found = read({"ft.txt": "".join(f"__label__{label} Hi, {text}\n" for text, label in ROWS)}, "--no-header")
    assert found["rows"] == 60 and {each["label"] for each in found["labeled_samples"]} <= set(CLASSES)


@pytest.mark.parametrize("options", [[], ["--separator", ";", "--quote", "'"]])
def test_single_quotes_beside_double_ones(options):
    content = """a;'one; two'\nb;"Save" is gone\na;'three; four'\nb;five six\n"""
    found = read({"quotes.csv": content}, "--no-header", *options)
    assert (found["rows"], found["classes"]) == (4, 2)


@pytest.mark.parametrize(
    ("spellings", "classes"),
    [
        (["1", "1.0", "2", "2.00"], 2),
        (["Café", "cafe\u0301", "CAFÉ", "tea"], 2),
        (["fee", "fee.", "\uff46\uff45\uff45", "tea"], 2),
        (["1", "1,5", "4,5", "5"], 4),
        (["007", "7", "1.1", "1.10"], 4),
    ],
)
def test_spellings_of_a_label_are_one_class_unless_an_option_says_otherwise(spellings, classes):
    files = {"t.csv": csv(label=spellings * 15)}
    found = read(files)
    assert found["classes"] == classes and ("as one class each" in " ".join(found["notes"])) == (classes < 4)
    assert read(files, "--labels-as-written")["classes"] == 4


def test_a_test_file_may_spell_its_numbers_in_another_way():
    files = {"t.csv": csv(label=[0.0, 1.0] * 30), "test.csv": csv(text=TEXTS[60:120], label=[0, 1] * 30)}
    assert read(files, "--test", "test.csv")["splits"]["test"] == 60


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (csv(label=["a", "b", "a#b"] * 20), "several labels, such as 'a#b'"),
        (csv(label=["['a']", "['b']", "['a', 'b']"] * 20), "several labels"),
        (csv(label=["[a]", "[b]", "[A, B]"] * 20), "several labels"),
        (csv(label=np.arange(60) % 20 / 4), "labels are scores"),
        (TABLE.rename(columns={"text": "question"}).assign(sentence="x").to_csv(), "'question' or in 'sentence'"),
        (zipped(one=PLAIN, two=PLAIN), "zip of 2 files"),
        (gzip.compress(PLAIN.encode())[:-30], "damaged"),
        (csv(text=TABLE.text + " café").encode("cp1252"), "--encoding t.csv=cp1252"),
    ],
    ids=["joined", "listed", "unquoted", "scores", "two texts", "two members", "cut off", "cp1252"],
)
def test_what_is_no_table_of_classes_is_refused(content, message):
    done = run({"t.csv": content})
    assert done.returncode == 2 and message in done.stderr


@pytest.mark.parametrize(("label", "message"), [("other", "no training row has: other"), (-1, "labels withheld")])
def test_a_test_file_is_blamed_for_its_own_labels(label, message):
    error = run({"t.csv": PLAIN, "later.csv": csv(text=TEXTS[60:120], label=label)}, "--test", "later.csv").stderr
    assert error.startswith("Error: later.csv") and message in error


def test_conflicting_labels_are_counted():
    table = pd.concat([TABLE, TABLE[:7].assign(label=CLASSES[1:] + CLASSES + CLASSES[:2])])
    assert "Found 7 texts with conflicting labels" in " ".join(read({"t.csv": table.to_csv()})["notes"])


def test_annotations_that_disagree_are_conflicting_rows():
    tasks = [label_studio(*row) for row in ROWS]
    tasks[0]["annotations"] += [tasks[0]["annotations"][0], tasks[1]["annotations"][0]]
    found = read({"studio.json": json.dumps(tasks)})
    assert found["rows"] == 61 and "Found 1 text with conflicting labels" in " ".join(found["notes"])


def test_the_labeled_file_in_an_unlabeled_folder_gives_only_its_texts():
    write_files({"all/data.txt": TABLE.to_csv(sep=";", header=["Nachricht", "Art"])})
    options = {"labeled": "all/data.txt", "unlabeled": "all", "text_column": 2, "label_column": 3, "folds": "none"}
    corpus = load_corpus(DataOptions.of(options))
    assert corpus.documents == sorted(corpus.train.texts)


def test_several_text_columns_are_joined():
    found = read({"t.csv": csv(more="the end")}, "--text-column", "text", "--text-column", "more")
    assert found["longest_text"] == 14 and found["labeled_samples"][0]["text"].endswith(" the end")


def test_rows_without_a_label_are_unlabeled_text():
    def partly(missing):
        return {"t.csv": pd.DataFrame({"text": TEXTS, "label": CLASSES * 20 + [missing] * 240}).to_csv()}

    blank, marked = read(partly("")), read(partly(-1))
    assert (blank["rows"], blank["documents"]) == (60, 240)
    assert read(partly(""), "--folds=none")["documents"] == 240 + 42
    assert marked["classes"] == 4 and "Does it mean unlabeled? Then add --missing-label=-1" in " ".join(marked["notes"])
    assert read(partly(-1), "--missing-label", "-1") == blank


def test_a_compressed_unlabeled_file_and_an_encoding_for_one_file():
    files = {"t.csv": csv(text=TABLE.text + " é").encode("cp1252"), "u.bz2": bz2.compress("café au lait".encode())}
    write_files(files)
    options = {"labeled": "t.csv", "unlabeled": "u.bz2", "encoding": "t.csv=cp1252"}
    assert load_corpus(DataOptions.of(options)).documents == ["café au lait"]
    assert read(files, "--unlabeled", "u.bz2", "--encoding", "t.csv=cp1252")["documents"] == 1


def test_invisible_marks_and_a_turkish_i_make_no_new_words():
    assert Splitter().tokens("İyi İYİ iyi") == ["iyi"] * 3
    marked = csv(text=TABLE.text.str.replace("w1", "w\u00ad1").str.replace(" w2", " \u200ew\u200b2"))
    assert read({"marked.csv": marked})["vocabulary"] == read({"plain.csv": PLAIN})["vocabulary"]


def test_every_word_of_a_training_text_is_known_where_pretraining_reads_those_texts():
    files = {"t.csv": csv(text=[f"once{number} {text}" for number, text in enumerate(TABLE.text)])}
    assert read(files, "--set", "window=none")["vocabulary"] > 4 + len(WORDS) + 30
    assert read(files | {"u.txt": "\n".join(TEXTS[60:])}, "--unlabeled", "u.txt")["vocabulary"] == 4 + len(WORDS)


@pytest.mark.parametrize("first", ["", "new york", "route 66"])
@pytest.mark.parametrize("header", ["31 3\n", ""])
def test_a_file_of_vectors_may_begin_with_a_blank_word_or_a_phrase(first, header):
    vectors = header + "".join(f"{word} 0.125 -0.5 {number}.25\n" for number, word in enumerate([first, *WORDS]))
    found = read({"t.csv": PLAIN, "v.vec": vectors}, "--set", "embedding_size=3", "--set", "vectors=v.vec")
    assert "The file of vectors has 30 of the 34 words." in found["notes"]


@pytest.mark.parametrize("copy", ["{} can't ?", "{} CAN\u2019T?", "{}, cant.", "  {} can\u00b4t"])
def test_copies_that_differ_in_punctuation_spacing_or_case_stay_on_one_side(copy):
    texts = [*TABLE.text + " can't?", *map(copy.format, TABLE.text)]
    corpus = load_corpus(DataOptions(labeled=pd.DataFrame({"text": texts, "label": CLASSES * 40}), folds="none"))
    sides = [{tuple(Splitter().tokens(text)[:12]) for text in part.texts} for part in (corpus.train, corpus.test)]
    assert len(corpus.test) == 18 and len(sides[1]) == 9 and sides[0].isdisjoint(sides[1])


@pytest.mark.parametrize(
    "unlabeled",
    [
        {},
        {"other.txt": "\n".join(TABLE.text + ".")},
        {"other.txt": TABLE.to_csv(header=False)},
        {"other.txt": TABLE.assign(text=TABLE.text.str.replace(" ", ", ")).to_csv(header=False)},
        {"other.txt": TABLE[::-1].to_csv(sep="\t", header=False, index=False)},
    ],
)
def test_no_held_out_text_is_pretrained_on(unlabeled):
    write_files({"data.txt": TABLE.to_csv(sep="\t", header=False, index=False), **unlabeled})
    options = {"labeled": "data.txt", "unlabeled": next(iter(unlabeled), "data.txt"), "no_header": True}
    corpus = load_corpus(DataOptions.of(options | {"folds": "none"}))
    read_in_pretraining = "\n".join(corpus.documents).replace(", ", " ")
    assert all(text in read_in_pretraining for text in corpus.train.texts)
    assert not any(text in read_in_pretraining for text in corpus.validation.texts + corpus.test.texts)


def test_a_clean_file_keeps_the_split_of_earlier_releases():
    corpus = load_corpus(DataOptions(labeled=TABLE.assign(text=TABLE.text + ", café?"), folds="none"))
    assert {name: part["hash"][:8] for name, part in corpus.fingerprints.items()} == {
        "train": "a462f947",
        "validation": "4af1cb8b",
        "test": "8917d005",
        "unlabeled": "45a35556",
    }
