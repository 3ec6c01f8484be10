import json
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

import tune_ssl
from tests.helpers import run_cli, run_python
from tests.made_up import made_up_study, plausible

HOSTILE = "</script><b>"
COMMON = {"gains", "losses", "importance", "best_so_far"}
SURFACES = {"surface_feedforward", "surface_gru", "surface_seq2seq"}


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not path:
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture
def opened(browser):
    """Opens a page with no network, and fails the test if it asks for any or logs an error."""
    page, complaints = browser.new_context(offline=True).new_page(), []
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("request", lambda request: request.url.startswith("file:") or complaints.append(request.url))

    def open_page(path):
        page.goto(path.resolve().as_uri())
        page.wait_for_selector("body[data-drawn]")
        marks = ".point, .js-line, .hm image, .contour path, .box"
        assert page.evaluate(f"[...document.querySelectorAll('figure')].every(f => f.querySelector('{marks}'))")
        return page

    yield open_page
    page.close()
    assert not complaints


@pytest.mark.parametrize(
    ("space", "samples", "expected"),
    [
        ("lr_dropout", None, {"spread", "parallel_coordinates", *SURFACES}),
        ("wide", 30, {"parallel_coordinates", *SURFACES}),
        (
            "thesis",
            None,
            {"spread", "along_pretext_size", "flips_1", "flips_2", "flips_3", "flips_4", "parallel_coordinates"},
        ),
    ],
)
def test_every_figure_that_suits_a_study_is_drawn(opened, space, samples, expected):
    study = made_up_study(space, plausible(), samples=samples)
    assert set(study.figures()) == COMMON | expected
    page = opened(tune_ssl.report(study))
    assert page.locator("figure").count() == len(COMMON | expected) + 3
    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 390")


def test_the_trial_table_sorts_filters_and_leads_to_curves(opened):
    study = made_up_study("lr_dropout", plausible(), epochs=5)
    page = opened(tune_ssl.report(study))
    table = page.locator(".table").last
    table.locator("input").fill("SEQ2SEQ 0.0001")
    table.get_by_role("button", name="Gain").click()
    matching = study.trials.query("model == 'seq2seq' and lr == 0.0001").sort_values("ssl_performance")
    shown = table.locator("tbody td:first-child").all_inner_texts()
    assert [trial for trial in shown if trial in set(matching.trial_id)] == matching.trial_id.tolist() and len(
        shown
    ) < 20
    table.locator("tbody button").first.click()
    drawn = page.evaluate("document.querySelector('[data-name=finetune] .js-plotly-plot').data[1].y")
    assert drawn == pytest.approx(list(study.curves(shown[0])["finetune"].data[1].y))


def test_users_text_stays_text_and_studies_can_be_compared(opened):
    statuses = ["completed", "completed", "pruned", "diverged", "failed"]
    studies = [
        made_up_study({"seeds": 5}, plausible(), f"{parent}{HOSTILE}/same", status=lambda s: statuses[s.seed])
        for parent in "ab"
    ]
    page = opened(tune_ssl.report(*studies))
    assert page.locator("b").count() == 0
    assert HOSTILE in page.title() and HOSTILE in page.locator("h1").nth(1).inner_text()
    assert HOSTILE in page.locator("[data-name=studies] .ytick").first.text_content()
    assert HOSTILE in page.locator(".table").last.inner_text()
    assert "2 completed, 1 pruned, 1 diverged, 1 failed" in page.inner_text("body")
    assert "tune-ssl search --space custom" in page.locator("footer").first.inner_text()


@pytest.mark.parametrize("status", ["failed", "pruned"])
def test_a_study_with_nothing_to_compare_still_has_a_page(opened, status):
    study = made_up_study({"seeds": 2}, plausible(), status=lambda settings: status)
    assert "nothing to compare" in opened(tune_ssl.report(study)).inner_text(".findings")


def test_the_command_prints_findings_or_json():
    study = made_up_study("configurations", plausible())
    assert study.findings[0] in run_cli("report", "study").stdout
    values = json.loads(run_cli("report", "study", "--json").stdout)
    assert values["findings"] == study.findings and len(values["comparisons"]) == 6 and Path(values["page"]).exists()
    missing = run_cli("report", "elsewhere")
    assert missing.returncode == 2 and "not a study" in missing.stderr


def test_the_manual_s_recipes_run_without_torch_or_ray():
    made_up_study("lr_dropout", plausible(), "studies/lr_dropout")
    manual = (Path(__file__).parents[1] / "docs" / "recipes.md").read_text()
    recipes = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    assert len(recipes) >= 5
    output = run_python("\n".join([*recipes, "import sys; print({'torch', 'ray'} & set(sys.modules))"]))
    assert output.splitlines()[-1] == "set()" and "seq2seq" in output
