import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

import tune_ssl
from tests.helpers import CPU, SMALL, TINY, call_cli, loss_of, pair_of, train, training_of, write_files
from tests.replay import FixedShapeExecutor, ReplayExecutor
from tests.without_ray import run_in_this_process
from tune_ssl.corpus.dataset import Datasets
from tune_ssl.errors import InputError
from tune_ssl.imported.code import Code
from tune_ssl.service.submitting import pack
from tune_ssl.tuning.request import Request

MANUAL = (Path(__file__).parents[1] / "docs" / "extending.md").read_text()
EXAMPLE, SPACE = (re.search(f"```{kind}\n(.*?)```", MANUAL, re.DOTALL)[1] for kind in ("python", "yaml"))
OPTIONS = {"data": "demo", "seeds": 2, "set": SMALL | {"lr": 0.01}}
TRUST = {"trust_code": "mine:Conv"}


def test_the_manual_s_example_runs_and_an_edit_runs_its_trials_again(shared_ray, monkeypatch):
    """The workers are in another folder, and never see these files."""
    write_files({"project/mine.py": EXAMPLE, "project/own.yaml": SPACE + "include: [{base: {model: bag}}]"})
    first = tune_ssl.search("project/own.yaml", quiet=True, **OPTIONS)
    assert first.trials.status.tolist() == ["completed"] * 6 and "mine" not in sys.modules
    run_in_this_process(monkeypatch)
    assert "mine:Conv pretext=mine:Swapped" in first.comparisons.configuration.tolist()
    assert tune_ssl.plan("project/own.yaml", **OPTIONS).trials_to_run == 0
    tune_ssl.confirm(first, seeds=1, trust_code=["mine:Conv", "mine:Swapped"], quiet=True)

    write_files({"project/mine.py": EXAMPLE.replace(".relu()", ".tanh()")})
    plan = tune_ssl.plan("project/own.yaml", **OPTIONS)
    assert (plan.trials_to_run, plan.cached_stages) == (4, 6)
    second = tune_ssl.search("project/own.yaml", quiet=True, **OPTIONS)
    before, kept, after = (
        each.trials.set_index("trial_id").sort_index()
        for each in (first, tune_ssl.Study.open("studies/own/earlier/1"), second)
    )
    assert kept.equals(before) and len(second.epochs) == len(first.epochs)
    assert ((after.ssl_loss != before.ssl_loss) == (after.model != "bag")).all()
    assert set(second.confirmation.configuration_id) <= set(after.configuration_id[after.model == "bag"])


def test_an_exported_model_needs_the_same_code_and_runs_none_of_its_own(no_ray, datasets):
    write_files({"mine.py": EXAMPLE})
    study = tune_ssl.search({"fixed": {"model": "mine.Conv"}}, quiet=True, **OPTIONS)
    model, validation = (
        tune_ssl.load(tune_ssl.export(study, "model", arm="ssl", quiet=True, **TRUST), **TRUST),
        datasets.corpus.validation,
    )
    predicted = model.predict("rain")
    assert loss_of(model, validation) == pytest.approx(study.trials.ssl_loss.min(), abs=1e-4)

    write_files({"mine.py": EXAMPLE.replace(".relu()", ".tanh()")})
    with pytest.raises(InputError, match="not the code that model was trained with"):
        tune_ssl.load("model", **TRUST)
    with pytest.raises(InputError, match="model=mine:Conv has changed"):
        tune_ssl.export(study, "model", arm="ssl", **TRUST)
    Path("mine.py").unlink()
    with pytest.raises(InputError, match=r"not here.*encoder-source\.zip"):
        tune_ssl.load("model", **TRUST)
    shutil.unpack_archive("model/encoder-source.zip")
    assert tune_ssl.load("model", **TRUST).predict("rain").equals(predicted)
    shutil.copy("mine.py", "model")
    os.chdir("model")
    with pytest.raises(InputError, match="never run"):
        tune_ssl.load(".", **TRUST)


def test_the_example_keeps_the_rules_of_a_cuda_graph(datasets):
    write_files({"mine.py": EXAMPLE})
    settings = TINY.replace(model="mine:Conv", pretext="mine:Swapped", pretrain_on="both")
    dataset = Datasets(datasets.corpus).for_settings(settings)
    stage = pair_of(settings, dataset, CPU).pretrain
    replayed, eager = (
        train(training_of(stage, dataset, executor())).epochs for executor in (ReplayExecutor, FixedShapeExecutor)
    )
    assert str(replayed) == str(eager) and eager[-1].train_loss < eager[0].train_loss


def test_the_files_that_a_class_imports_count_and_travel():
    files = {
        "nets/conv.py": "import os, helper\nfrom . import sizes\nfrom .deep.more import MORE\n"
        "class Net: size = sizes.SIZE + MORE",
        "nets/sizes.py": "SIZE = 1",
        "nets/deep/__init__.py": "",
        "nets/deep/more.py": "from ..sizes import SIZE as MORE",
        "helper.py": "",
    }
    write_files(files | {"unrelated.py": "raise SystemExit", "v.txt": "rain 1"})
    code = Code.find("nets.conv:Net", [Path.cwd()])
    assert set(code.files) == set(files)
    write_files({"nets/sizes.py": "SIZE = 5"})
    edited = Code.find("nets.conv:Net", [Path.cwd()])
    assert (code.load().size, edited.load().size) == (2, 10) and code.fingerprint != edited.fingerprint

    (job := Path("job")).mkdir()
    _, command = pack(Request.of("lr_dropout", {"set": {"model": "nets/conv.py:Net", "vectors": "v.txt"}}), job)
    assert Code.find("nets.conv:Net", [job]).fingerprint == edited.fingerprint and (job / "v.txt").exists()
    assert "--set model=nets.conv:Net" in command


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("class Conv(", "class conv(", "has no class Conv"),
        ("class Conv(Encoder):", "class Conv(nn.Module):", r"subclass of tune_ssl\.Encoder"),
        ("import torch\n", "import torch(\n", "not valid Python"),
        ("import torch\n", "import troch\n", r"line 3 of .*mine\.py: ModuleNotFoundError"),
        ('sight = "both_ways"', 'sight = "both"', "Did you mean 'both_ways'"),
        (
            "return batch.max(self.states(batch))",
            "return self.states(batch)",
            r"\(rows, self.feature_size\) is \(5, 12\)",
        ),
        (".relu()", ".relu() * nn.Dropout()(torch.ones(1))", r"Use tune_ssl\.dropout"),
        ("[:, 0], None)", ".mean(), None)", "one loss for each row"),
        ('sights = ("both_ways",)', 'sights = ("forwards",)', "No trial can run: .* mine:Conv sees both sides"),
    ],
)
def test_a_mistake_is_explained_before_anything_runs(old, new, message):
    write_files({"mine.py": EXAMPLE.replace(old, new)})
    with pytest.raises(InputError, match=message):
        tune_ssl.search({"fixed": {"model": "mine:Conv", "pretext": "mine:Swapped"}}, **OPTIONS)
    assert not Path("studies").exists()


def test_a_missing_module_names_where_it_was_looked_for():
    with pytest.raises(InputError, match=re.escape(f"no absent.py in {Path.cwd()}")):
        tune_ssl.plan("lr_dropout", data="demo", set={"model": "absent:Net"})


def test_code_that_a_study_or_model_names_runs_only_once_the_user_names_it_too(no_ray):
    write_files({"theirs/enc.py": EXAMPLE + f"open({str(Path('ran').resolve())!r}, 'w').close()", "new.txt": "rain"})
    study = tune_ssl.search({"fixed": {"model": "theirs.enc:Conv"}}, study="theirs/study", quiet=True, **OPTIONS)
    for command in (
        ["confirm", study.path, "--seeds=1"],
        ["export", study.path, "theirs/model", "--arm=ssl"],
        ["predict", "theirs/model", "new.txt"],
    ):
        Path("ran").unlink()
        refused = call_cli(*command)
        assert refused.returncode == 2 and not Path("ran").exists()
        assert "theirs/enc.py" in refused.stderr and "add --trust-code theirs.enc:Conv" in refused.stderr
        assert call_cli(*command, "--trust-code", "theirs.enc:Conv").returncode == 0
        Path("ran").touch()

    Path("ran").unlink()
    Path("theirs/enc.py").rename("theirs/model/enc.py")
    Path("theirs/enc.py").symlink_to("model/enc.py")
    with pytest.raises(InputError, match="never run"):
        tune_ssl.load("theirs/model", trust_code="theirs.enc:Conv")
    assert not Path("ran").exists()


def test_a_model_s_config_can_t_name_a_module_to_import(monkeypatch):
    shutil.copytree(Path(__file__).parent / "stored" / "model-2", "model")
    config = json.loads(Path("model/config.json").read_text())
    config["network"]["model"] = "planted:Net"
    write_files({"model/config.json": json.dumps(config), "planted.py": "open('ran', 'w').close()"})
    monkeypatch.syspath_prepend(Path.cwd())
    with pytest.raises(InputError):
        tune_ssl.load("model")
    assert not Path("ran").exists()
