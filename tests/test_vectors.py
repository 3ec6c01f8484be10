from pathlib import Path

import numpy as np
import pytest
import torch

from tests.helpers import CPU, TINY, build_task, pair_of, run_group
from tune_ssl.corpus.dataset import Datasets
from tune_ssl.corpus.demo import TOPICS
from tune_ssl.errors import InputError
from tune_ssl.imported.vector_file import read_vectors
from tune_ssl.tuning.request import Request
from tune_ssl.tuning.state import SearchState

ENTRIES = {"Rain": [9, 9, 9], "rain": [1, 2, 3], "Café": [4, 5.5, -6], "CAFÉ": [9, 9, 9], "unused": [0, 0, 0]}
GLOVE = "".join(f"{word} {' '.join(map(str, vector))}\n" for word, vector in ENTRIES.items())


def binary(entries, end=b"\n"):
    records = (word.encode() + b" " + np.array(vector, "<f4").tobytes() + end for word, vector in entries.items())
    return f"{len(entries)} 3\n".encode() + b"".join(records)


def read(content):
    Path("vectors").write_bytes(content if isinstance(content, bytes) else content.encode())
    return {
        name: array.tolist() for name, array in read_vectors(Path("vectors"), ["<pad>", "café", "x", "rain"]).items()
    }


@pytest.mark.parametrize(
    "content",
    [
        GLOVE,
        "5 3\n" + GLOVE.replace("\n", " \n"),
        "\ufeff\r\n" + GLOVE.replace(" ", "\t").replace("\n", "\r\n\r\n"),
        GLOVE.replace("rain 1", "rain or shine 7 7 7\nrain 1").rstrip(),
        binary(ENTRIES),
        binary(ENTRIES, end=b""),
        binary({"first": [0, 2, 0]} | ENTRIES),
    ],
)
def test_each_format_gives_the_same_vectors(content):
    assert read(content) == {"words": [1, 3], "vectors": [[4, 5.5, -6], [1, 2, 3]]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "begins with ''"),
        ("My vectors\n" + GLOVE, "begins with 'My vectors'"),
        (GLOVE.replace(" ", ","), "spaces between"),
        (GLOVE.encode("utf-16"), "UTF-8"),
        (b"\x1f\x8b\x08", "compressed"),
        ("9 3\n" + GLOVE, "5 of the 9 words"),
        (binary(ENTRIES)[:-5], "4 of the 5 words"),
        (GLOVE[:-3], "'unused' doesn't hold 3 numbers"),
        (GLOVE.replace("1 2 3", "1.125 2 3 4"), "'rain' doesn't hold 3 numbers"),
        (GLOVE.replace("5.5", "nan"), "'Café' holds a value that is not a number"),
        ("other 1 2 3\n", "no word of the texts"),
    ],
)
def test_a_bad_file_is_explained(content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_the_file_decides_the_size_and_padding_stays_zero():
    Path("v.txt").write_text("<pad> 5 5\nrain 1 2\nwind 2 1\n")
    space = {"fixed": {"vectors": "v.txt", "pretext_size": "none"}, "axes": {"embedding_size": [2, 100]}}
    state = SearchState(Request.of(space, {"data": "demo", "quick": True}))
    assert list(state.left_out) == ["the vectors of v.txt need embedding_size=2"]
    dataset = state.datasets.for_settings(state.configurations[0].settings)
    assert [dataset.vocabulary[word] for word in dataset.parts.weights.arrays["words"]] == ["rain", "wind"]
    with pytest.raises(InputError, match="no such file"):
        SearchState(Request.of(space, {"data": "demo", "set": {"vectors": "~" + "x" * 300}}))


def test_the_ssl_arm_alone_starts_from_the_file(datasets):
    by_topic = zip(TOPICS.values(), np.eye(8), strict=False)
    Path("v.txt").write_text(
        "".join(f"{w} {' '.join(map(str, row))}\n" for sets, row in by_topic for w in " ".join(sets).split())
    )
    settings = TINY.replace(model="bag", vectors="v.txt", epochs=10, pretext_size=3000)
    dataset = Datasets(datasets.corpus).for_settings(settings)
    pair, number = pair_of(settings, dataset, CPU), dataset.vocabulary.index
    assert (
        pair.pretrain is None
        and pair.supervised
        == pair_of(
            settings.replace(vectors=None), datasets.for_settings(settings.replace(vectors=None)), CPU
        ).supervised
    )
    plain, started = (build_task(stage, dataset).encoder.vectors.whole_table() for stage in pair.stages)
    assert torch.equal(started[number("rain")], started[number("gale")])
    assert torch.equal(started[number("the")], plain[number("the")])
    assert run_group(settings, dataset, "cache")[0].scores()["ssl_performance"] > 0.1

    further = pair_of(settings.replace(pretrain_epochs=1), dataset, CPU)
    assert torch.equal(build_task(further.pretrain, dataset).encoder.vectors.table.weight, started)
    Path("v.txt").write_text("rain 1 0 0 0 0 0 0 0")
    assert pair_of(settings, Datasets(datasets.corpus).for_settings(settings), CPU).finetune.key != pair.finetune.key
