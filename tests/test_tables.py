import io
import json
from pathlib import Path

import datasets
import openpyxl
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tune_ssl.errors import InputError
from tune_ssl.tables.columns import LABEL_NAMES, TEXT_NAMES, Column
from tune_ssl.tables.delimited import Dialect
from tune_ssl.tables.table import Table

ROWS = [
    ["my card, sadly, broke", "NA"],
    ['a "quoted" word', "007"],
    ["two\nlines", "-1"],
    ["我的卡丢了", "NA"],
    ["null", "007"],
]
FRAME = pd.DataFrame(ROWS, columns=["text", "label"])
PLAIN = "".join(f"plain text {number},a\n" for number in range(5))


def read(content, name="table.csv", text=None, label=None, labeled=True, every_row=False, **options):
    if isinstance(content, str | bytes):
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        content = Path(name)
    columns = [Column(TEXT_NAMES, "--text-column", text), Column(LABEL_NAMES, "--label-column", label)]
    return list(Table(content, columns[: 1 + labeled], name, Dialect(**options), every_row))


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


SAVED = {
    "plain.csv": FRAME.to_csv(index=False),
    "semicolons.csv": FRAME.to_csv(index=False, sep=";"),
    "excel.csv": "\ufeffsep=;\r\n" + FRAME.to_csv(index=False, sep=";", lineterminator="\r\n"),
    "tabs.tsv": FRAME.to_csv(index=False, sep="\t"),
    "tabs.txt": FRAME.to_csv(index=False, sep="\t"),
    "no extension": FRAME.to_csv(index=False),
    "[brackets].csv": FRAME.rename(columns={"text": " Message ", "label": "CATEGORY"}).to_csv(),
    "titled.csv": "Tickets, March\n\n" + FRAME.to_csv(index=False) + ",\n\n",
    "unnamed.csv": FRAME.assign(a=["", "stray", "", "", ""], b="").to_csv(
        index=False, header=["text", "label", "", ""]
    ),
    "joined.csv": FRAME[:2].to_csv(index=False) + FRAME[2:].to_csv(index=False),
    "lines.jsonl": FRAME.to_json(orient="records", lines=True) + "\n",
    "lines": FRAME.rename(columns=str.title).to_json(orient="records", lines=True),
    "array.json": FRAME.to_json(orient="records", indent=2),
    "table.parquet": FRAME.to_parquet(),
    "book.xlsx": workbook(
        notes=[["read me"]], data=[["Tickets"], [], ["Text", "Label"], *ROWS[:2], [], ["two\nlines", -1], *ROWS[3:]]
    ),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(name):
    assert read(SAVED[name], name) == ROWS


def test_tables_in_memory():
    classes = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["x", "y"]))
    assert read(FRAME) == read(datasets.Dataset.from_pandas(FRAME)) == ROWS
    assert read(datasets.Dataset.from_dict({"text": ["a", "b"], "label": [1, -1]}, classes)) == [["a", "y"], ["b", ""]]
    assert read(pd.DataFrame({"text": ["a", None], "label": [3, None]})) == [["a", "3"], ["", ""]]


@given(
    st.lists(
        st.text("ab ,;|\t\"'\\\n#é", min_size=1).filter(lambda text: text == text.strip()), min_size=1, max_size=8
    ),
    st.sampled_from(",;\t"),
)
def test_any_text_survives_a_well_formed_file(texts, separator):
    assume(not any("\t" in text and "\n" in text for text in texts) or separator != "\t")
    table = pd.DataFrame({"text": texts, "label": "x"})
    assert read(table.to_csv(index=False, sep=separator)) == table.to_numpy().tolist()


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("text,label\n'hi, there',a\n'yo',b\n", [["hi, there", "a"], ["yo", "b"]]),
        ("text,label\n'it\\'s, ok',a\n'yo',b\n", [["it's, ok", "a"], ["yo", "b"]]),
        ("text,label\n'tis fine,a\nthe dogs',b\nok,c\n", [["'tis fine", "a"], ["the dogs'", "b"], ["ok", "c"]]),
        ('text\tlabel\n"hi there\ta\nyo\tb\n5 inch"\ta\n', [['"hi there', "a"], ["yo", "b"], ['5 inch"', "a"]]),
        ('text\tlabel\n"hi" there\ta\n', [['"hi" there', "a"]]),
        ('text, label\n"hi, you", a\n#tag, b\nno label\n', [["hi, you", "a"], ["#tag", "b"], ["no label", ""]]),
        ("text;label\nhi, you;a\nyo, there;b\n", [["hi, you", "a"], ["yo, there", "b"]]),
    ],
)
def test_quotes_never_merge_rows(content, rows):
    assert read(content) == rows


def test_rare_layouts():
    assert read('"text","label"\n"1","hi","a"\n"2","yo","b"\n') == [["hi", "a"], ["yo", "b"]]
    assert read(",0,1\n0,hi,a\n1,yo,b\n", text=0, label=1) == [["hi", "a"], ["yo", "b"]]
    assert read(workbook(data=[[None, "x", "y"], [None, "hi", "a"]]), "a.xlsx", text=2, label=3) == [["hi", "a"]]
    assert read('text,label\n"say \\"hi\\" in C:\\temp",a\n') == [['say "hi" in C:\\temp', "a"]]
    assert read("text,label\n'it's ok, really',a\n'two\nlines',b\n'c',a\n'd',a\n")[:2] == [
        ["it's ok, really", "a"],
        ["two\nlines", "b"],
    ]
    assert read("id,text\n1,a\n,\n\n3,b\n,\n", labeled=False, every_row=True) == [["a"], [""], ["b"]]


@pytest.mark.parametrize("rows", [5000, 9999])
def test_texts_of_several_lines_stay_whole_past_the_sample(rows):
    texts = [f"Hello, ticket {number}\nmy card is lost\nKind regards, Ann" for number in range(rows)]
    assert read(pd.DataFrame({"text": texts}).to_csv(index=False), labeled=False) == [[text] for text in texts]


def test_a_label_that_is_a_usual_name_makes_no_header():
    with pytest.raises(InputError, match=r"1\. Ticket"):
        read("Ticket,Type\nhello,bug\nhow do I,question\nbye,bug\n", labeled=False)


def test_json_numbers_keep_their_spelling():
    assert read('{"text": 1.50, "label": true}\n{"label": 10, "text": "b"}\n{"text": "c"}', "t.jsonl") == [
        ["1.50", "true"],
        ["b", "10"],
        ["c", ""],
    ]


@pytest.mark.parametrize("separator", ",;\t")
def test_no_header(separator):
    content = FRAME[["label", "text"]].to_csv(index=False, header=False, sep=separator)
    assert read(content, no_header=True) == read(content, text=2, label="1", no_header=True) == ROWS
    for columns in {}, {"text": 2, "label": 1}:
        with pytest.raises(InputError, match="--no-header"):
            read(content, **columns)


def test_columns_can_be_chosen_by_name_or_number():
    content = "v1,v2,,\nham,hi,,\nspam,win,x,\n"
    assert read(content, text="V2", label="v1") == read(content, text=2, label=1) == [["hi", "ham"], ["win", "spam"]]
    with pytest.raises(InputError, match=r"(?s)1\. v1: 'ham'.*2\. v2: 'hi'.*--text-column.*--label-column"):
        read(content)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_has_to_be_named(encoding):
    content = "text,label\n“Grüße” for 5 €,a\n".encode(encoding)
    assert read(content, encoding=encoding) == [["“Grüße” for 5 €", "a"]]
    with pytest.raises(InputError, match=r"not UTF-8.*--encoding"):
        read(content)


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.txt", 'text\n"hi, you\n\nyo; b\n', ["text", '"hi, you', "", "yo; b"]),
        ("a", "hi, you\nyo, there\n", ["hi, you", "yo, there"]),
        ("a", "id,Text\n1,hi\n", ["hi"]),
        ("a.csv", 'text\nhi, you\n"a, b"\nc|d\n', ["hi, you", "a, b", "c|d"]),
        ("a.csv", "id,text\n1,\n2,b\n", ["", "b"]),
        ("a.txt", "id\ttext\n1\thi\n", ["hi"]),
        ("a", '[\n  {"text": "hi"}\n]', ["hi"]),
    ],
)
def test_texts_without_labels(name, content, texts):
    assert read(content, name, labeled=False) == [[text] for text in texts]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "empty"),
        ("a.jsonl", "\n", "empty"),
        ("a.csv", f"text,label\n{PLAIN}hi, you,a\n{PLAIN}", "'hi', 'you', 'a' has 3 cells where the table has 2"),
        ("a.csv", f'text,label\n{PLAIN}"a, b",c\n"open,a\n{PLAIN}', "line 8|3 cells"),
        ("a.csv", 'text,label\n"two\nlines",a\n"Great" service,b\n', "line 4"),
        ("a.tsv", 'text\tlabel\tnote\n"open\ta\nnext\tb\tx\n15"\ta\n', "like several rows"),
        ("a.csv", "text,text,label\na,b,c\n", "2 columns named 'text'"),
        ("a.jsonl", '{"text": "a", "label": "b"}\n{oops\n', "line 2 is not JSON"),
        ("a.jsonl", json.dumps({"text": "a", "label": ["b", "c"]}), "several labels"),
        ("a.jsonl", json.dumps({"text": "a", "label": {"b": 1}}), "not one text or one label"),
        ("a.jsonl", '{"a":' * 100_000, "not JSON"),
        ("a.xlsx", workbook(one=[["text", "label"]], two=[["text", "label"]]), "sheets one, two"),
        ("a.xlsx", SAVED["book.xlsx"][:300], "spreadsheet"),
        ("a.parquet", SAVED["table.parquet"][:300], "whole Parquet"),
        ("a.csv.gz", b"\x1f\x8b\x08", "compressed"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_file_is_explained(name, content, message):
    with pytest.raises(InputError, match=f"{name}: .*({message})"):
        read(content, name)
