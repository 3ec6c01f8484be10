"""A study and a model of each released format, made from the synthetic demo corpus. They are never rewritten."""

import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

import tune_ssl
from tests.helpers import loss_of, run_group, run_python
from tune_ssl.corpus.demo import demo_corpus
from tune_ssl.storage.schema import settings_of

STORED = Path(__file__).parent / "stored"


def test_a_study_of_format_1_opens_whole():
    study = tune_ssl.Study.open(shutil.copytree(STORED / "study-1", "study"))
    for name in "trials", "epochs", "rungs", "reference", "confirmation":
        stored = pd.read_parquet(STORED / "study-1" / f"{name}.parquet")
        pd.testing.assert_frame_equal(getattr(study, name)[stored.columns].astype(stored.dtypes), stored)
    assert study.trials.status.value_counts().to_dict() == {"diverged": 8, "completed": 6, "pruned": 2}
    # A search resumes a study by these ids, and recognizes its data by these fingerprints.
    assert [settings_of(row).trial_id for row in study.trials.to_dict("records")] == study.trials.trial_id.tolist()
    assert study.description["data"]["fingerprints"] == demo_corpus().fingerprints
    assert "rungs" in study.figures() and tune_ssl.report(study).exists()


@pytest.mark.parametrize("name", ["study-1", "study-2", "study-3"])
def test_a_stored_study_s_settings_give_its_ids_and_results_today(datasets, name):
    trials = tune_ssl.Study.open(STORED / name).trials
    for row in trials[trials.status == "completed"].to_dict("records"):
        settings = settings_of(row)
        (outcome,) = run_group(settings, datasets.for_settings(settings), "cache", seeds=(settings.seed,))
        assert settings.trial_id == row["trial_id"]
        assert outcome.scores()["ssl_loss"] == pytest.approx(row["ssl_loss"], abs=1e-3)


@pytest.mark.parametrize(("name", "configurations"), [("study-2", 7), ("study-3", 2)])
def test_a_study_of_a_later_format_opens_whole(name, configurations):
    study = tune_ssl.Study.open(shutil.copytree(STORED / name, "study"))
    stored = pd.read_parquet(STORED / name / "trials.parquet")
    pd.testing.assert_frame_equal(study.trials[stored.columns].astype(stored.dtypes), stored)
    assert len(study.comparisons) == configurations and tune_ssl.report(study).exists()


def test_a_study_of_format_4_opens_with_its_predictions_folds_and_confirmation():
    study = tune_ssl.Study.open(shutil.copytree(STORED / "study-4", "study"))
    stored = pd.read_parquet(STORED / "study-4" / "trials.parquet")
    pd.testing.assert_frame_equal(study.trials[stored.columns].astype(stored.dtypes), stored)
    assert [settings_of(row).trial_id for row in study.trials.to_dict("records")] == study.trials.trial_id.tolist()
    assert study.comparisons.gain.tolist() == pytest.approx([0.075, -0.0125]) and len(study.predictions) == 4 * 2 * 40
    assert all(each in " ".join(study.findings) for each in ("40 texts in 2 folds", "30 test texts"))
    assert tune_ssl.report(study).exists()


@pytest.mark.parametrize(
    ("name", "loss"), [("model-4", 0.0804), ("model-4-published", 1.0534), ("model-4-tfidf", 0.0717)]
)
def test_a_model_of_format_4_gives_the_loss_that_it_had(name, loss):
    validation = demo_corpus().validation
    assert loss_of(tune_ssl.load(STORED / name), validation, calibrated=True) == pytest.approx(loss, abs=1e-4)


def test_a_search_extends_a_study_of_format_1(no_ray):
    before = tune_ssl.Study.open(shutil.copytree(STORED / "study-1", "study")).trials
    space = {"base": {"model": "lstm", "embedding_size": 4, "hidden_size": 4, "epochs": 1, "freeze": "encoder"}}
    after = tune_ssl.search(space, data="demo", quick=True, seeds=1, study="study", quiet=True)
    pd.testing.assert_frame_equal(after.trials[:-1], before)
    assert after.description["format"] == 4 and not after.has_predictions and after.trials.freeze.iloc[-1] == "encoder"


@pytest.mark.parametrize("name", ["model-2", "model-2-published", "model-3", "model-3-published"])
def test_a_model_of_a_later_format_gives_the_loss_on_its_card(datasets, name):
    loss = loss_of(tune_ssl.load(STORED / name), datasets.corpus.validation)
    on_card = re.search(r"validation \| ([\d.]+)", (STORED / name / "README.md").read_text())[1]
    assert loss == pytest.approx(float(on_card), abs=1e-4)


def test_a_model_of_format_1_gives_the_loss_on_its_card():
    validation = demo_corpus().validation
    loss = loss_of(tune_ssl.load(STORED / "model-1"), validation)
    assert loss == pytest.approx(1.3842, abs=1e-4)


def test_a_new_boolean_setting_needs_no_new_format():
    package = Path(shutil.copytree(Path(tune_ssl.__file__).parent, "tune_ssl"))
    shutil.copytree(STORED / "study-3", "study")
    file = package / "spec" / "settings.py"
    file.write_text(
        file.read_text().replace("    seed: Ann", '    shiny: bool = False\n    """New."""\n    seed: Ann', 1)
    )
    code = """
import tune_ssl
from tune_ssl.storage.schema import settings_of, table_of
from tune_ssl.storage.writer import write_table
from tune_ssl.tuning.request import Request
study = tune_ssl.Study.open("study")
rows = study.trials.to_dict("records")
assert [settings_of(row).trial_id for row in rows] == study.trials.trial_id.tolist()
request = Request.of({}, {"set": {"shiny": ["false", True]}})
assert [each.settings.shiny for each in request.resolved_space.grid()] == [False, True]
rows = [row | {"shiny": row["model"] == "bag"} for row in rows]
write_table(study.location, "trials", table_of("trials", rows), study.description)
print(sorted(tune_ssl.Study.open("study").comparisons.configuration), tune_ssl.report("study").exists())
"""
    assert run_python(code).strip() == "['bag shiny=True', 'gru shiny=False'] True"
    with pytest.raises(tune_ssl.InputError, match=r"column shiny.*Upgrade tune-ssl"):
        tune_ssl.Study.open("study")
