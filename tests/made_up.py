"""Studies with chosen results, written through the product's own writer."""

import itertools

import numpy as np

from tests.helpers import CPU, result_of
from tune_ssl import Study
from tune_ssl.paths import StoragePath
from tune_ssl.spec.space_files import load_space
from tune_ssl.stages.trials import FULL_LEVEL, TrialGroup, rows_of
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


def made_up_study(space, losses, folder="study", samples=None, epochs=3, status=lambda settings: "completed", **data):
    """`losses` gives a trial's supervised and SSL loss from its settings."""
    space = load_space(space)
    configurations = itertools.islice(Domain(space).shuffled(0), samples) if samples else space.grid()
    description = {
        "name": space.name,
        "commands": [f"tune-ssl search --space {space.name} --seeds 1 --set lr=1"],
        "spaces": [space.name],
        "quick": False,
        "algorithm": "random" if samples else "grid",
        "objective": "ssl_performance",
        "space": space.as_written(),
        "data": {"name": "made up", "origin": "a test", "fingerprints": {"validation": {"rows": 1, "hash": "0"}}}
        | data,
        "versions": {},
    }
    writer = StudyWriter(StoragePath.of(folder), description, None)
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
