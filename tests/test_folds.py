"""Few labels: cross-validation, the reference on the same folds, and an export that learns from every label."""

import json
import shutil
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline

import tune_ssl
from tests.helpers import CPU, call_cli, pair_of, run_group, run_python, wait_for
from tests.test_own_data import tickets
from tests.without_ray import run_in_this_process
from tune_ssl import InputError, Settings
from tune_ssl.background import in_background
from tune_ssl.corpus.copies import copy_key
from tune_ssl.corpus.corpus import LabeledTexts
from tune_ssl.corpus.dataset import Datasets
from tune_ssl.corpus.demo import demo_corpus
from tune_ssl.corpus.options import DataOptions
from tune_ssl.corpus.sources import load_corpus
from tune_ssl.corpus.splits import deal_folds
from tune_ssl.corpus.tokenizing import UNKNOWN
from tune_ssl.stages.cache import StageCache
from tune_ssl.stages.reference import reference_predictions
from tune_ssl.stages.sparse_products import FastSparse
from tune_ssl.stages.tfidf import ngram_counter
from tune_ssl.tuning.request import Request
from tune_ssl.tuning.state import SearchState

BAG = {"model": "bag", "embedding_size": 8, "lr": 0.05, "batch_size": 16, "epochs": 4, "pretext_size": 30}
SPACE = {"fixed": BAG | {"pretrain_epochs": 1}, "seeds": 2}
INBOX = [[f"some other text about number {number}" for number in range(200)]]


def corpus_of(labeled, **options):
    return load_corpus(DataOptions.of({"labeled": labeled, **options}))


def demo_rows(rows):
    part = demo_corpus().validation
    return pd.DataFrame({"text": part.texts, "label": part.labels})[rows]


@given(st.lists(st.tuples(st.sampled_from(["a b", "A  b", *"cdefghi"]), st.sampled_from("xyz")), min_size=1))
def test_folds_lose_no_row_part_no_copies_and_train_on_every_label(rows):
    pool = LabeledTexts(*map(list, zip(*rows, strict=True)))
    folds, unscored = deal_folds(pool, 3)
    assert sorted(row for part in (*folds, unscored) for row in part) == list(range(len(rows)))
    keys = [{copy_key(pool.texts[row]) for row in part} for part in (*folds, unscored)]
    assert sum(map(len, keys)) == len(set().union(*keys))
    assert all(
        {label for row, label in enumerate(pool.labels) if row not in fold} == set(pool.labels) for fold in folds
    )


def test_only_a_small_set_without_its_own_validation_split_gets_folds():
    small = tickets(a=20, b=10)
    corpus = corpus_of(small)
    assert len(corpus.validation) == len(corpus.train) == 30 and not len(corpus.test)
    assert [Counter(fold.validation.labels) for fold in corpus.folds] == [{"a": 2, "b": 1}] * 10
    assert corpus_of(small[::-1]).fingerprints == corpus.fingerprints != corpus_of(small, folds=3).fingerprints
    for other in corpus_of(small, validation=small[18:22]), corpus_of(tickets(a=1500, b=600)), demo_corpus():
        assert not other.fold_sizes
    with pytest.raises(InputError, match="comes with a validation split"):
        corpus_of(small, validation=small[18:22], folds=5)


@pytest.mark.parametrize(("unlabeled", "pretrainings"), [(INBOX, 1), ((), 3)])
def test_no_fold_learns_from_the_texts_that_it_scores(unlabeled, pretrainings):
    table = tickets(a=30, b=30).assign(
        text=lambda rows: [f"only{row} only{row} {text}" for row, text in rows.text.items()]
    )
    settings = Settings(**BAG)
    dataset = Datasets(corpus_of(table, folds=3, unlabeled=unlabeled)).for_settings(settings)
    assert pair_of(settings, dataset, CPU).pretrain.folds == pretrainings
    for fold in dataset.folds:
        assert (fold.labeled.validation.tokens[:, 0] == UNKNOWN).all() and len(fold.labeled.train) == 40
        assert (fold.labeled.train.tokens[:, 0] != UNKNOWN).all()


def test_without_pretraining_the_gain_under_folds_is_exactly_zero():
    settings = Settings(**BAG, pretrain_epochs=0)
    dataset = Datasets(corpus_of(demo_rows(slice(60)), folds=3, unlabeled=INBOX)).for_settings(settings)
    (result,) = run_group(settings, dataset, "cache")
    assert result.scores()["ssl_performance"] == 0 and len(result.predictions["finetune"].loss) == 60
    assert result.predictions["finetune"].score("loss") == pytest.approx(result.scores()["ssl_loss"])


def test_class_weights_find_a_rare_class_and_starter_tries_them():
    rows = demo_rows(slice(None))
    rows = rows[(rows.label == "weather") | (rows.index < 40)]
    datasets, found = Datasets(corpus_of(rows, folds=3, unlabeled=INBOX)), {}
    for weight in None, "balanced":
        settings = Settings(**BAG | {"lr": 0.01, "pretrain_epochs": 0, "class_weight": weight})
        found[weight] = run_group(settings, datasets.for_settings(settings), "cache")[0].scores()["ssl_macro_f1"]
    assert found["balanced"] > found[None] + 0.1
    for table, weights, metric in (rows, {None, "balanced"}, "macro_f1"), (demo_rows(slice(80)), {None}, "accuracy"):
        state = SearchState(Request.of("starter", {"labeled": table}))
        assert {each.settings.class_weight for each in state.configurations} == weights and state.metric == metric


@pytest.mark.parametrize("few_rows", [0, 1000])
@pytest.mark.parametrize(("classes", "weight"), [(4, None), (2, "balanced")])
def test_the_reference_is_scikit_learn_s_on_the_same_folds(monkeypatch, classes, weight, few_rows):
    monkeypatch.setattr("tune_ssl.stages.tfidf.FEW_ROWS", few_rows)
    rows = demo_rows(slice(80))
    corpus = corpus_of(rows.assign(label=rows.label == "money") if classes == 2 else rows, folds=3)
    (_, (penalty, made, _), _) = reference_predictions(corpus, None, weight, StageCache("cache"))
    features = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    plain = make_pipeline(features, LogisticRegression(C=penalty, class_weight=weight, tol=1e-7, max_iter=999))
    scores = [plain.fit(*vars(fold.train).values()).predict_proba(fold.validation.texts) for fold in corpus.folds]
    np.testing.assert_allclose(np.exp(-made.loss), np.concatenate(scores)[np.arange(80), made.label], atol=0.02)


def test_scikit_learn_uses_the_fast_products_and_they_equal_scipy_s():
    rng = np.random.RandomState(0)
    plain = rng.rand(30, 20).astype("f4") * (rng.rand(30, 20) < 0.1)  # Some rows and columns are empty.
    fast, right, left = FastSparse(plain), rng.rand(20, 3).astype("f4"), rng.rand(3, 30).astype("f4")
    np.testing.assert_allclose(fast @ right, plain @ right, rtol=1e-5)
    np.testing.assert_allclose(left @ fast, left @ plain, rtol=1e-5)
    with mock.patch("torch.nn.functional.embedding_bag", wraps=F.embedding_bag) as product:
        LogisticRegression(solver="newton-cg").fit(fast, np.arange(30) % 3)
    assert {len(call.args[1]) for call in product.call_args_list} == {20, 30}


def test_a_fit_in_the_background_ends_when_its_caller_leaves():
    """Python would abort if it exited while that thread was inside torch."""
    fast, products = FastSparse(np.eye(3, dtype="f4")), []

    def fit():
        while True:
            products.append(fast @ np.ones((3, 2), "f4"))

    with in_background(fit) as thread:
        wait_for(lambda: products)
    assert wait_for(lambda: not thread.is_alive())


def test_the_reference_reads_an_accent_the_same_however_it_is_stored():
    composed, apart = ngram_counter((2, 5)).fit_transform(["Caf\u00e9", "cafe\u0301"]).toarray()
    assert composed.tolist() == apart.tolist()


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("folds")
    demo_rows(slice(60)).to_csv(folder / "few.csv", index=False)
    demo_rows(slice(60, 260)).to_csv(folder / "new.csv", index=False)
    options = {"labeled": folder / "few.csv", "test": folder / "new.csv", "folds": 3}
    with pytest.MonkeyPatch.context() as patch:
        run_in_this_process(patch)
        tune_ssl.search(SPACE, **options, study=folder / "studies" / "few", quiet=True)
    return folder


@pytest.fixture
def study(searched, no_ray):
    shutil.copytree(searched, ".", dirs_exist_ok=True)
    return tune_ssl.Study.open("studies/few")


def test_a_study_records_its_folds_keeps_them_and_holds_no_text(study):
    assert study.splits.fold.value_counts().tolist() == [20] * 3 and (study.splits.split == "test").sum() == 200
    assert len(study.predictions) == 2 * 2 * 60 and "60 texts in 3 folds" in " ".join(study.findings)
    text = demo_rows(slice(1)).text[0]
    tables = (pd.read_parquet(file).to_csv() for file in study.path.glob("*.parquet"))
    assert not any(text in each for each in (*tables, (study.path / "report.html").read_text()))
    options = {"labeled": "few.csv", "test": "new.csv", "study": "studies/few", "quiet": True}
    assert tune_ssl.search(SPACE, **options, metric="macro_f1").trials.equals(study.trials)
    assert tune_ssl.search(SPACE, **options).metric == "macro_f1"
    with pytest.raises(InputError, match="it has 3 folds, and this search 5"):
        tune_ssl.search(SPACE, **options, folds=5)


def test_where_the_reference_wins_it_leads_and_is_exported(study):
    assert study.findings[0].startswith("A TF-IDF logistic regression beats every network")
    tune_ssl.export(study, "model", quiet=True)
    assert "trained on 60 labeled texts" in Path("model/README.md").read_text()
    code = "import sys, tune_ssl; print(tune_ssl.load('model').predict('rain wind').label[0], 'torch' in sys.modules)"
    assert run_python(code).split() == ["weather", "False"]


def test_confirm_scores_what_export_saves(study):
    confirmed = tune_ssl.confirm(study, seeds=1, quiet=True)
    assert "200 test texts" in (said := " ".join(confirmed.findings)) and "TF-IDF's accuracy is" in said
    found = tune_ssl.evaluate(tune_ssl.export(study, "model", arm="ssl", quiet=True), "new.csv")
    assert found["accuracy"] == confirmed.confirmation.set_index("arm").test_accuracy["ssl"]
    assert json.loads(Path("model/config.json").read_text())["temperature"] != 1
    with pytest.raises(InputError, match="no one exact model"):
        tune_ssl.export(study, "model", exact=True)


def test_with_one_split_an_export_learns_from_the_held_out_texts_too(no_ray):
    study = tune_ssl.search(SPACE, labeled=(rows := demo_rows(slice(60))), folds="none", seeds=1, quiet=True)
    for exact, texts in (False, 60), (True, 44):
        folder = tune_ssl.export(study, "model", arm="ssl", exact=exact, labeled=rows, quiet=True)
        assert f"trained on {texts} labeled texts" in (folder / "README.md").read_text()


def test_evaluate_counts_unseen_labels_and_lists_the_worst_mistakes(study):
    model = tune_ssl.load(tune_ssl.export(study, "model", quiet=True))
    rows = demo_rows(slice(60, 260))
    rows.loc[60:64, "label"], rows.loc[65, "label"] = "never seen", ""
    rows.assign(label=rows.label.str.upper()).to_csv("odd.csv", sep=";")
    found, rows = json.loads(call_cli("evaluate", "model", "odd.csv", "--json").stdout), rows[rows.label != ""]
    predicted = model.predict(rows.text).label
    assert (found["rows"], found["skipped_rows"], found["unseen_labels"]) == (199, 1, {"NEVER SEEN": 5})
    assert found["accuracy_low"] < found["accuracy"] == (predicted == rows.label).mean() < found["accuracy_high"]
    assert found["macro_f1"] == pytest.approx(f1_score(rows.label, predicted, average="macro"))
    worst = rows.text[model.predict(rows.text).probability[predicted != rows.label].idxmax()]
    assert found["worst_mistakes"][0]["text"] == worst and worst in call_cli("evaluate", "model", "odd.csv").stdout
    assert model.evaluate(["rain"], ["other"])["loss"] is None

    texts = ["rain wind cold", "the"]
    doubtful = model.predict(texts, min_probability=model.predict(texts).probability.mean())
    assert doubtful.label.isna().tolist() == [False, True] and doubtful.probability.notna().all()
    assert "from 0 to 1" in call_cli("predict", "model", "new.csv", "--min-probability", 80).stderr
