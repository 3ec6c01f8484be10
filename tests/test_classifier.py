"""From a user's files to labels for new texts."""

import errno
import io
import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tune_ssl
from tests.helpers import COMMAND, SMALL, call_cli, loss_of, run_cli, run_python, sets
from tests.without_ray import run_in_this_process
from tune_ssl.corpus.demo import demo_corpus
from tune_ssl.corpus.options import DataOptions
from tune_ssl.corpus.sources import load_corpus
from tune_ssl.errors import InputError, StorageError

LABELS = {"weather": "007", "cooking": "NA", "travel": "-1", "money": "=cmd|```"}
STUDY = Path("studies/from_scratch")


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    folder, corpus = tmp_path_factory.mktemp("own"), demo_corpus()
    table = pd.DataFrame({"Message": corpus.validation.texts, "Category": map(LABELS.get, corpus.validation.labels)})
    table.to_csv(folder / "tickets.csv", sep=";", index=False)
    (folder / "inbox.txt").write_text("\n".join(corpus.documents[:100]).replace(". ", "\n"))
    small = sets(
        model="bag,feedforward",
        labels_per_class="2,4",
        lr=0.01,
        embedding_size=16,
        hidden_size=16,
        pretrain_epochs=3,
        dropout=0.4,
        layer_lr_decay=1,
    )
    data = "--labeled", "tickets.csv", "--unlabeled", "inbox.txt", "--folds", "none"
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        run_in_this_process(patch)
        done = call_cli("search", "--space", "from_scratch", *data, "--seeds", 2, "--metric", "loss", *small)
    assert done.returncode == 0, done.stderr
    assert "text from 'Message' and label from 'Category'" in done.stderr
    return folder


@pytest.fixture
def study(searched, no_ray):
    shutil.copytree(searched / "studies", "studies")
    return tune_ssl.Study.open(STUDY)


@pytest.fixture(scope="module")
def model(searched):
    return tune_ssl.export(searched / STUDY, searched / "model", arm="ssl", quiet=True)


def validation_loss(folder, searched):
    return loss_of(
        tune_ssl.load(folder), load_corpus(DataOptions(labeled=searched / "tickets.csv", folds="none")).validation
    )


def test_each_label_budget_has_its_reference_and_its_figures(study):
    assert study.reference.labels_per_class.tolist() == [2, 4]
    assert {"label_worth", "along_labels_per_class"} <= set(study.figures())
    assert re.search(r"2 labels a class are worth [^;]+; 4 are worth ", " ".join(study.findings))
    assert not [column for column in study.trials if "test" in column]


@pytest.mark.parametrize("arm", ["ssl", "supervised"])
def test_an_export_gives_the_validation_loss_that_its_trial_recorded(study, searched, arm):
    folder = tune_ssl.export(study, "model", arm=arm, quiet=True)
    trials = study.trials[study.trials.configuration_id == study.tuned_gain[f"{arm}_id"][0]]
    assert validation_loss(folder, searched) == pytest.approx(trials[f"{arm}_loss"].min(), abs=1e-5)
    assert {path.name for path in folder.iterdir()} == {
        "README.md",
        "config.json",
        "model.safetensors",
        "tokenizer.json",
    }
    card = (folder / "README.md").read_text()
    assert f" {tune_ssl.load(folder).tokens_read} tokens" in card
    assert "not confirmed" in card and "test texts" not in card and "````json" in card


def test_confirm_scores_the_test_split_on_new_seeds_and_export_follows_it(study, searched):
    done = call_cli("confirm", STUDY, "--seeds", 3)
    assert done.returncode == 0 and "On 3 new seeds and 76 test texts" in done.stdout, done.stderr
    confirmed = tune_ssl.Study.open(STUDY)
    rows = confirmed.confirmation
    assert len(rows) == 6 and rows.test_loss.notna().all() and not set(rows.seed) & set(study.trials.seed)
    assert confirmed.trials.equals(study.trials)
    assert "The winners on new seeds" in (STUDY / "report.html").read_text()

    assert "Text by text" in confirmed.findings[confirmed.best.arm == "reference"]

    better = rows.groupby("arm").validation_loss.mean().idxmin()
    done = call_cli("export", STUDY, "model", "--arm", better)
    assert done.returncode == 0 and "again" not in done.stderr and confirmed.best_network.arm == better, done.stderr
    assert validation_loss("model", searched) == pytest.approx(rows[rows.arm == better].validation_loss.min(), abs=1e-5)
    assert "| 76 test texts" in Path("model/README.md").read_text()


def test_export_refuses_other_data_and_other_people_s_folders(study, searched):
    with pytest.raises(InputError, match=r"not the data.*unlabeled texts differ"):
        tune_ssl.export(study, "model", labeled=searched / "tickets.csv")
    with pytest.raises(InputError, match="holds other files"):
        tune_ssl.export(study, "studies")


def test_predict_keeps_every_row_in_order_and_formulas_as_text(model):
    texts = ["rain wind cold", "", '=HYPERLINK("x") pay cash price', "-5", "fry, pan\ntasty", "trip " * 9999]
    pd.DataFrame({"id": range(6), "text": texts}).to_csv("new.csv", index=False)
    done = run_cli("predict", model, "new.csv")
    table = pd.read_csv(io.StringIO(done.stdout), dtype=str, keep_default_na=False)
    assert table.text.tolist() == [*texts[:2], "'" + texts[2], *texts[3:]]
    assert table.label[[0, 1, 2, 4]].tolist() == ["007", "", "'=cmd|```", "NA"]
    in_python = tune_ssl.load(model).predict(texts)
    assert in_python.label.isna().tolist() == (table.label == "").tolist()
    np.testing.assert_allclose(pd.to_numeric(table.probability), in_python.probability, rtol=1e-5)
    assert run_cli("predict", model, input=Path("new.csv").read_text()).stdout == done.stdout
    assert len(run_cli("predict", model, "-", input="rain, wind\n\ncash, pay\n").stdout.splitlines()) == 4


@pytest.mark.parametrize("method", ["predict", "probabilities"])
def test_one_text_is_one_row_and_a_table_is_refused(model, method):
    call = getattr(tune_ssl.load(model), method)
    pd.testing.assert_frame_equal(call("rain wind"), call(["rain wind"]))
    with pytest.raises(InputError, match="Pass its column"):
        call(pd.DataFrame({"text": ["rain"]}))


def test_a_model_loads_without_ray(model):
    code = f"import sys, tune_ssl; print(tune_ssl.load({str(model)!r}).predict('rain').label[0], 'ray' in sys.modules)"
    assert run_python(code).split() == ["007", "False"]


def test_a_damaged_or_newer_model_is_explained(model):
    shutil.copytree(model, "copy")
    Path("copy/model.safetensors").write_bytes(b"oops")
    with pytest.raises(InputError, match="damaged"):
        tune_ssl.load("copy")
    Path("copy/config.json").write_text(json.dumps({"tune_ssl_format": 99}))
    with pytest.raises(InputError, match="Upgrade tune-ssl"):
        tune_ssl.load("copy")


def predicted(model, name, content, *options):
    Path(name).write_text(content)
    done = call_cli("predict", model, name, *options)
    assert done.returncode == 0, done.stderr
    return pd.read_csv(io.StringIO(done.stdout), dtype=str, keep_default_na=False)


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("lines.txt", "Hi, question\nrain\ncash, pay\n", ["Hi, question", "rain", "cash, pay"]),
        ("lines.txt", "Hi,question\nrain\n", ["Hi,question", "rain"]),
        ("lines.txt", "is __label__x here\nrain\ncash\n", ["is __label__x here", "rain", "cash"]),
        ("piped", "question\nrain\n", ["question", "rain"]),
        ("repeats.csv", "text\nrain\ntext\ncash\n", ["rain", "text", "cash"]),
    ],
)
def test_predict_writes_a_row_for_each_that_it_reads(model, name, content, texts):
    table = predicted(model, name, content)
    assert table.text.tolist() == texts and (table.label != "").all()


def test_predict_drops_no_text_as_a_title(model):
    Path("new.csv").write_text("rain\ncash\ntext\nwind\n")
    assert "add --no-header" in call_cli("predict", model, "new.csv").stderr


def test_predict_keeps_the_other_columns(model):
    table = predicted(model, "new.csv", "ticket_id,text,Label\n007,rain wind cold,old\n  \n=8,,\n")
    assert table.drop(columns="probability").to_dict("list") == {
        "text": ["rain wind cold", ""],
        "label": ["007", ""],
        "ticket_id": ["007", "'=8"],
        "input_Label": ["old", ""],
    }
    assert predicted(model, "new.csv", "ticket_id,text,Label\n").columns.equals(table.columns)


def test_predictions_can_be_assigned_to_a_shuffled_table(model):
    classifier, frame = tune_ssl.load(model), pd.DataFrame({"text": demo_corpus().validation.texts[:50]})
    shuffled = frame.sample(frac=1, random_state=0)
    shuffled["guess"] = classifier.predict(shuffled.text).label
    assert shuffled.guess.sort_index().tolist() == classifier.predict(frame.text).label.tolist()
    assert classifier.probabilities(shuffled.text).index.equals(shuffled.index)


def test_a_text_is_cut_by_its_tokens_as_in_training(model):
    first, second = tune_ssl.load(model).probabilities(["rain wind", " " * 130_000 + "rain wind"]).to_numpy()
    np.testing.assert_allclose(first, second)


def test_predict_reads_the_columns_that_the_model_was_trained_on(no_ray):
    part = demo_corpus().validation
    pd.DataFrame({"one": part.texts, "two": "the", "label": part.labels}).to_csv("pairs.csv")
    space = {"fixed": SMALL | {"model": "bag", "pretrain_epochs": 0}, "seeds": 1}
    study = tune_ssl.search(space, labeled="pairs.csv", text_column=["one", "two"], quiet=True)
    table = predicted(tune_ssl.export(study, "model", quiet=True), "new.csv", "two,one\nthe,rain\n")
    assert table.text.tolist() == ["rain\nthe"]


def test_weights_with_one_wrong_bit_are_refused(model):
    weights = Path(shutil.copytree(model, "copy"), "model.safetensors")
    weights.write_bytes((content := weights.read_bytes())[:-4] + bytes([content[-4] ^ 1]) + content[-3:])
    with pytest.raises(InputError, match=r"damaged.*checksum"):
        tune_ssl.load("copy")


def test_an_export_on_a_full_disk_leaves_the_earlier_model_whole(study, monkeypatch):
    def files():
        return {path.name: path.read_bytes() for path in Path("model").iterdir()}

    def no_room_for_weights(descriptor):
        if "safetensors" in Path(f"/dev/fd/{descriptor}").resolve().name:
            raise OSError(errno.ENOSPC, "No space left on device")

    for arm in "supervised", "ssl":  # The first leaves its weights in the cache.
        tune_ssl.export(study, "model", arm=arm, quiet=True)
    before = files()
    monkeypatch.setattr("os.fsync", no_room_for_weights)
    with pytest.raises(StorageError, match=r"model\.safetensors: No space left"):
        tune_ssl.export(study, "model", arm="supervised", quiet=True)
    assert files() == before


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_predict_to_a_full_disk_says_so(model):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*COMMAND, "predict", model], input=b"rain", stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1 and done.stderr.startswith(b"Error: could not write the output: No space left")


def test_export_saves_the_best_classifier_of_any_label_budget(no_ray):
    few, every = {"fixed": {"labels_per_class": 1}}, {"fixed": {"pretrain_epochs": 0}}
    chosen = SMALL | {"model": "bag", "lr": 0.05}
    study = tune_ssl.search({"include": [few, every]}, data="demo", set=chosen, seeds=1, quiet=True)
    part, model = demo_corpus().validation, tune_ssl.load(tune_ssl.export(study, "model", arm="supervised", quiet=True))
    best = study.trials.supervised_loss.min()
    assert loss_of(model, part) == pytest.approx(best, abs=1e-4)
    assert best < study.tuned_gain.supervised_loss[0]
