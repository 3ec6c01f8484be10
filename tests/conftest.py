import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from tests.faults import Instant
from tests.helpers import TINY
from tests.without_ray import run_in_this_process
from tune_ssl.cluster.resources import Cluster
from tune_ssl.cluster.session import ray_session
from tune_ssl.corpus.dataset import Datasets
from tune_ssl.corpus.demo import demo_corpus
from tune_ssl.patching import collect_less_often

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")

collect_less_often()

# No test may reach the Hub, or an earlier download. Those of the Hub's code start a server of their own.
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(Path(tempfile.gettempdir(), "tune-ssl-tests-no-models")))
# Nor a cloud's metadata address, nor a cluster or a folder of studies that the developer has set up.
os.environ.update(AWS_EC2_METADATA_DISABLED="true", RAY_ADDRESS="local", TUNE_SSL_STUDIES="")

# Ray's workers would otherwise give way to the other tests' processes, while their own test waits for them.
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112

# The experiment trackers may not report to their makers.
os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")


def pytest_collection_modifyitems(items):
    """The slowest files first, so that none is left to run alone at the end."""
    slowest = ["command", "search", "hooks", "cluster", "contract", "classifier", "own_classes", "corpus", "manual"]
    ranks = {f"test_{name}": rank for rank, name in enumerate(slowest)}
    items.sort(key=lambda item: ranks.get(item.path.stem, len(ranks)))


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("TUNE_SSL_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not (folder / "banking77").is_dir():
        pytest.skip("set TUNE_SSL_TEST_DATA to a folder with the thesis's data")
    return folder


@pytest.fixture(scope="session")
def datasets():
    return Datasets(demo_corpus())


@pytest.fixture(scope="session")
def dataset(datasets):
    return datasets.for_settings(TINY)


@pytest.fixture(scope="module")
def shared_ray():
    """One private Ray for a module's searches, with a pretend GPU, and with these tests importable in its workers."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
        with ray_session(cpus=2, gpus=1):
            yield


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not path:
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=path, args=[rules])


@pytest.fixture
def instant(monkeypatch):
    """Searches whose trials take no time, in one worker."""
    monkeypatch.setattr("tune_ssl.tuning.tuner.GroupTrainable", Instant)
    monkeypatch.setattr(Cluster, "local", lambda *_: Cluster(cpus=1, memory=2**34))


@pytest.fixture
def no_ray(monkeypatch):
    run_in_this_process(monkeypatch)


@pytest.fixture
def no_training(monkeypatch):
    """As `instant`, and without Ray. Their reports have no figures, which would take most of the time."""
    run_in_this_process(monkeypatch, instant=True)
    monkeypatch.setattr("tune_ssl.reporting.page.gallery.figures", lambda study: {})
