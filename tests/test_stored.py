"""A study and a model of each released format, made from the synthetic demo corpus. They are never rewritten."""

import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

import tune_ssl
from tests.helpers import run_job
from tune_ssl.corpus.demo import demo_corpus
from tune_ssl.results.schema import settings_of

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
        (outcome,) = run_job(settings, datasets.for_settings(settings), "cache", seeds=(settings.seed,))
        assert settings.trial_id == row["trial_id"]
        assert outcome.scores()["ssl_loss"] == pytest.approx(row["ssl_loss"], abs=1e-3)


@pytest.mark.parametrize(("name", "configurations"), [("study-2", 7), ("study-3", 2)])
def test_a_study_of_a_later_format_opens_whole(name, configurations):
    study = tune_ssl.Study.open(shutil.copytree(STORED / name, "study"))
    stored = pd.read_parquet(STORED / name / "trials.parquet")
    pd.testing.assert_frame_equal(study.trials[stored.columns].astype(stored.dtypes), stored)
    assert len(study.comparisons) == configurations and tune_ssl.report(study).exists()


def test_a_search_extends_a_study_of_format_1(shared_ray):
    before = tune_ssl.Study.open(shutil.copytree(STORED / "study-1", "study")).trials
    space = {"base": {"model": "lstm", "embedding_size": 4, "hidden_size": 4, "epochs": 1, "freeze": "encoder"}}
    after = tune_ssl.search(space, data="demo", quick=True, seeds=1, study="study", quiet=True)
    pd.testing.assert_frame_equal(after.trials[:-1], before)
    assert after.description["format"] == 3 and after.trials.freeze.iloc[-1] == "encoder"


@pytest.mark.parametrize("name", ["model-2", "model-2-published", "model-3", "model-3-published"])
def test_a_model_of_a_later_format_gives_the_loss_on_its_card(datasets, name):
    if "published" in name:
        pytest.importorskip("transformers")
    loss, _ = tune_ssl.load(STORED / name).score(datasets.corpus.validation.texts, datasets.corpus.validation.labels)
    on_card = re.search(r"validation \| ([\d.]+)", (STORED / name / "README.md").read_text())[1]
    assert loss == pytest.approx(float(on_card), abs=1e-4)


def test_a_model_of_format_1_gives_the_loss_on_its_card():
    validation = demo_corpus().validation
    loss, _ = tune_ssl.load(STORED / "model-1").score(validation.texts, validation.labels)
    assert loss == pytest.approx(1.3842, abs=1e-4)
