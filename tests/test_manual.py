"""The manual's examples run, in order, on made-up data and at a tiny size.

Those of `extending.md` and `recipes.md` have tests of their own, and those of `cluster.md` run in the lab.
"""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from tests.helpers import call_cli, write_files
from tests.networks import publish
from tune_ssl.corpus import language
from tune_ssl.corpus.demo import demo_corpus
from tune_ssl.spec.space_files import load_space
from tune_ssl.tuning.request import Request

ROOT = Path(__file__).parents[1]
TINY = {"embedding_size": 8, "hidden_size": 8, "epochs": 1, "pretext_size": 30}
NEEDS_NO_TRAINING = ("searching.md", "pretraining.md", "reproduction.md", "data.md", "report.md")


def examples(page):
    """Each command of tune-ssl as its words, and each block of Python as text."""
    for kind, block in re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        if kind == "python":
            yield block
        commands = re.findall(r"^(?:\$ )?tune-ssl (.*)", block, re.MULTILINE)
        yield from (shlex.split(command, comments=True) for command in commands)


@pytest.fixture
def users_files(no_ray, monkeypatch):
    """Every search takes one seed of tiny networks, and the demo corpus in place of the thesis's data."""
    corpus, of = demo_corpus(), Request.of
    table = pd.DataFrame({"text": corpus.validation.texts, "label": corpus.validation.labels})[:80].to_csv(index=False)
    inbox = "\n".join(corpus.documents[:100])
    write_files({"tickets.csv": table, "checked_tickets.csv": table, "new_tickets.csv": "text\nWhere is my card?"})
    write_files({"inbox.txt": inbox, "archive/a.txt": inbox})
    for name in "distilbert/distilbert-base-uncased", language.ENGLISH:
        publish("distilbert", name)
    monkeypatch.setattr("tune_ssl.tuning.fitting.encoders_for", lambda texts: (language.ENGLISH,))

    def tiny(space, options, **more):
        data = {"folds": 2} if "labeled" in options else {"data": "demo"}
        sizes = TINY | ({} if space == "starter" else {"pretrain_epochs": 1})
        return of(space, options | data | {"seeds": 1, "set": sizes | options.get("set", {})}, **more)

    monkeypatch.setattr(Request, "of", tiny)


def run(page, variables):
    found = list(examples(page))
    assert found
    for example in found:
        if isinstance(example, str):
            exec(example, variables)
        else:
            done = call_cli(*example)
            assert done.returncode == 0, f"{example}: {done.stderr[-500:]}"


def test_the_readme_and_the_tutorial(users_files):
    run("README.md", {})
    Path("studies/starter").rename("studies/first")
    run("docs/tutorial.md", variables := {})
    assert variables["model"].labels == demo_corpus().classes


def test_the_pages_for_look_up(users_files, no_training):
    """With trials that take no time, since these examples are about what a search is asked to do."""
    for page in NEEDS_NO_TRAINING:
        if page == "report.md":
            Path("studies/as_published").rename("studies/small")
            Path("studies/configurations").rename("studies/big")
        run(f"docs/{page}", {})


def test_the_space_file_s_example():
    Path("mine.yaml").write_text(re.search("```yaml\n(.*?)```", (ROOT / "docs/settings.md").read_text(), re.DOTALL)[1])
    assert load_space("mine.yaml").named_trials() == 2 * 3 * 3 * 2 * 5
