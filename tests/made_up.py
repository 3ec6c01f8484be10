"""Studies with chosen results, written through the product's own writer."""

import itertools

import numpy as np

from tests.helpers import CPU, result_of
from tune_ssl import Study
from tune_ssl.corpus.corpus import Corpus, LabeledTexts
from tune_ssl.corpus.splits import splits_table
from tune_ssl.paths import StoragePath
from tune_ssl.scoring.metrics import METRIC_SIGNS
from tune_ssl.spec.space_files import load_space
from tune_ssl.stages.trials import FULL_LEVEL, TrialGroup, rows_of
from tune_ssl.storage.schema import ARMS, settings_of, table_of
from tune_ssl.storage.writer import StudyWriter
from tune_ssl.training.config import Epoch, History
from tune_ssl.tuning.domain import Domain


def history(lowest, epochs, seconds=1.0):
    """A curve that falls to `lowest` halfway, and rises again."""
    away = np.abs(np.arange(epochs) - epochs // 2) / epochs
    return History(
        [Epoch(lowest * (1 - step / epochs), lowest + rise, 1 / (1 + lowest)) for step, rise in enumerate(away)],
        seconds,
    )


def _writer(space, folder, samples, splits, trials=0, metric="loss", **data):
    fingerprints = {"validation": {"rows": int((splits.split == "validation").sum()) or 1, "hash": "0"}}
    description = {
        "name": space.name,
        "commands": [f"tune-ssl search --space {space.name} --seeds 1 --set lr=1"],
        "spaces": [space.name],
        "quick": False,
        "algorithm": "random" if samples else "grid",
        "objective": "ssl_performance",
        "metric": metric,
        "space": space.as_written(),
        "data": {"name": "made up", "origin": "a test", "fingerprints": fingerprints} | data,
        "versions": {},
    }
    return StudyWriter(StoragePath.of(folder), description, None, splits, trials)


def scored_study(space, predictions, folder="study", metric="accuracy", samples=None, epochs=1, copies=1):
    """`predictions` gives an arm's from its settings and name. Each text is there so many times, side by side."""
    space = load_space(space)
    configurations = itertools.islice(Domain(space).shuffled(0), samples) if samples else space.grid()
    trials, writer = [each.settings.replace(seed=seed) for each in configurations for seed in each.seeds], None
    for settings in trials:
        made = {"supervised": predictions(settings, "supervised"), "finetune": predictions(settings, "ssl")}
        if not writer:
            labels = [f"class {label:03}" for label in made["finetune"].label]
            texts = LabeledTexts([f"text {row // copies}" for row in range(len(labels))], labels)
            splits = splits_table(Corpus("made up", "a test", texts, texts, []))
            writer = _writer(space, folder, samples, splits, len(trials), metric)
        histories = {
            stage: History([Epoch(1.0, each.score("loss"), each.score("accuracy"))] * epochs, 1.0)
            for stage, each in made.items()
        }
        outcome = result_of(settings.seed, FULL_LEVEL, histories | {"pretrain": history(5, epochs)}, predictions=made)
        writer.add(settings.trial_id, rows_of(TrialGroup(settings, (settings.seed,), CPU), [outcome]))
    writer.save({})
    return Study.open(folder)


def rescored(study, predictions):
    """The same study with other predictions, for simulations that needn't touch the disk."""
    if "settings" not in vars(study):
        study.settings = [settings_of(row) for row in study.trials.to_dict("records")]
    made = {arm: [predictions(each, arm) for each in study.settings] for arm in ARMS}
    scores = {f"{arm}_{name}": [each.score(name) for each in made[arm]] for arm in ARMS for name in METRIC_SIGNS}
    trials = study.trials.assign(**scores, ssl_performance=lambda rows: rows.supervised_loss - rows.ssl_loss)
    other = Study(study.location, study.description, {"trials": trials, "epochs": study.epochs, "rungs": study.rungs})
    places = {key: place for place, key in enumerate(zip(trials.configuration_id, trials.seed, strict=True))}
    other.blocks = lambda name, arm, seeds: [made[arm][places[name, seed]] for seed in seeds]
    for name in "has_predictions", "prediction_files", "distinct", "data_size", "varied":
        setattr(other, name, getattr(study, name))
    return other


def made_up_study(space, losses, folder="study", samples=None, epochs=3, status=lambda settings: "completed", **data):
    """`losses` gives a trial's supervised and SSL loss from its settings."""
    space = load_space(space)
    configurations = itertools.islice(Domain(space).shuffled(0), samples) if samples else space.grid()
    writer = _writer(space, folder, samples, table_of("splits"), **data)
    for settings in (each.settings.replace(seed=seed) for each in configurations for seed in each.seeds):
        supervised, ssl = losses(settings)
        wanted = status(settings)
        ssl = float("nan") if wanted == "diverged" else ssl
        histories = {
            "supervised": history(supervised, epochs),
            "pretrain": history(5, epochs, 3.0),
            "finetune": history(ssl, epochs),
        }
        outcome = result_of(settings.seed, 3 if wanted == "pruned" else FULL_LEVEL, histories, seconds=5.0)
        outcome.error = "RuntimeError: </script><b>made up" if wanted == "failed" else None
        job = TrialGroup(settings, (settings.seed,), CPU, {3: 22} if wanted == "pruned" else {})
        writer.add(settings.trial_id, rows_of(job, [outcome]))
    writer.save({})
    return Study.open(folder)


def plausible(seed=0):
    """Losses in which the learning rate matters most, and more data and a recurrent model help."""
    rng = np.random.RandomState(seed)

    def losses(settings):
        supervised = {"feedforward": 0.9, "gru": 0.5}.get(settings.model, 0.4) + rng.normal(0, 0.01)
        gain = 0.1 * (0.9 - supervised) + 0.1 * (np.log10(settings.lr) + 3.2) + 0.1 * settings.dropout
        return supervised, supervised - gain - 0.01 * np.log2(settings.pretext_size / 25_000) + rng.normal(0, 0.005)

    return losses
