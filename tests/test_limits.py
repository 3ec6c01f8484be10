"""Large, odd and changing things end in a result or in a message."""

import fcntl
import os
import shutil
import threading
import tracemalloc
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import yaml

from tests.helpers import call_cli
from tune_ssl.cluster.resources import Cluster
from tune_ssl.corpus.corpus import Corpus, LabeledTexts
from tune_ssl.corpus.options import DataOptions
from tune_ssl.corpus.sources import load_corpus
from tune_ssl.paths import StoragePath
from tune_ssl.stages.cache import StageCache
from tune_ssl.stages.reference import reference_predictions

LONG = "x" * 300


def reference_scores(corpus, budget=None, cache="cache"):
    made = [each for _, each, _ in reference_predictions(corpus, budget, None, StageCache(cache))]
    return {"accuracy": max(each.score("accuracy") for each in made), "loss": min(each.score("loss") for each in made)}


def test_the_reference_of_many_classes_takes_little_memory():
    rng = np.random.RandomState(0)
    names = ["".join(rng.choice(list("abcdef"), 9)) for _ in range(2000)]
    train, validation = (LabeledTexts([f"{word} {name}" for name in names], names) for word in ("on", "of"))
    corpus = Corpus("many", "a test", train, validation, [])
    tracemalloc.start()
    try:
        scores, (_, peak) = reference_scores(corpus), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 200 * 2**20 and scores["accuracy"] > 0.9 and scores["loss"] < 0.5


def test_a_network_that_no_memory_here_holds_is_refused(monkeypatch):
    monkeypatch.setattr(Cluster, "local", lambda *_: Cluster(cpus=2, memory=2**33))
    monkeypatch.setattr("tune_ssl.stages.timing.step_seconds", lambda *_: pytest.fail("it was built"))
    done = call_cli("plan", "--space", "lr_dropout", "--data", "demo", "--set=model=gru", "--set=hidden_size=16384")
    assert done.returncode == 2 and "hidden_size=16384" in done.stderr and "the machine has" in done.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ["data", "--labeled", LONG],
        ["plan", "--space", LONG],
        ["plan", "--space", "lr_dropout", "--data", "demo", "--study", LONG],
        ["status", LONG],
        ["predict", LONG],
    ],
)
def test_a_name_that_is_too_long_is_explained(arguments):
    done = call_cli(*arguments)
    assert done.returncode == 2 and "name too long" in done.stderr


@pytest.mark.parametrize("entry", ["data", "commands", "space", "versions", "objective"])
@pytest.mark.parametrize("value", [None, [3]])
def test_a_spoiled_description_names_its_entry(entry, value):
    file = Path(shutil.copytree(Path(__file__).parent / "stored" / "study-2", "study"), "study.yaml")
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | {entry: value}))
    done = call_cli("report", "study")
    assert done.returncode == 2 and "study.yaml" in done.stderr and entry in done.stderr


def test_only_a_handle_that_can_write_is_synced_as_windows_requires(monkeypatch):
    modes = []
    monkeypatch.setattr("os.fsync", lambda handle: modes.append(fcntl.fcntl(handle, fcntl.F_GETFL) & os.O_ACCMODE))
    StoragePath.of("file").write(b"content")
    assert modes and os.O_RDONLY not in modes


class Bucket(BaseHTTPRequestHandler):
    """One object of S3, which is replaced by the next of `versions` after each request."""

    def do_HEAD(self):
        versions, self.server.gets = self.server.versions, self.server.gets + (self.command == "GET")
        content = versions.pop(0) if len(versions) > 1 else versions[0]
        first, last = map(int, self.headers.get("Range", f"bytes=0-{len(content)}")[6:].split("-"))
        part = content[first : last + 1]
        self.send_response(206 if self.command == "GET" else 200)
        self.send_header("Content-Length", len(part))
        self.end_headers()
        self.wfile.write(part if self.command == "GET" else b"")

    do_GET = do_HEAD

    def log_message(self, *_):
        pass


@pytest.mark.parametrize("sizes", [[2**21], [2**20, 2**21], [2**21, 2**20], [2**21, 2**21, 2**20]])
def test_an_object_is_read_whole_while_it_is_replaced(sizes):
    versions = [bytes([number]) * size for number, size in enumerate(sizes)]
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        server.versions, server.gets = list(versions), 0
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        options = f"region=none&scheme=http&endpoint_override=127.0.0.1:{server.server_port}"
        try:
            is_whole = StoragePath.of(f"s3://key:secret@bucket/file?{options}").read() in versions
        finally:
            server.shutdown()
    assert is_whole and server.gets <= len(sizes)


def test_the_reference_is_as_accurate_by_either_solver(real_data, monkeypatch):
    corpus = load_corpus(DataOptions(labeled=real_data / "banking77" / "train.csv"))
    exact = reference_scores(corpus, 10)
    monkeypatch.setattr("tune_ssl.stages.tfidf.MOST_NEWTON_CLASSES", 0)
    lean = reference_scores(corpus, 10, "other")
    assert lean["accuracy"] > exact["accuracy"] - 0.02 and lean["loss"] < 1.1 * exact["loss"]
