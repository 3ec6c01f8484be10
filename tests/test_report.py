import json
import re
from pathlib import Path

import pytest

import tune_ssl
from tests.helpers import run_cli, run_python
from tests.made_up import made_up_study, plausible
from tune_ssl.spec.space_files import load_space

HOSTILE = "</script><b>"
COMMON = {"gains", "losses", "importance", "best_so_far", "cost"}
SURFACES = {"surface_feedforward", "surface_gru", "surface_seq2seq"}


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
        assert page.evaluate(
            f"[...document.querySelectorAll('figure:not([hidden])')].every(f => f.querySelector('{marks}'))"
        )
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
    for words, rows in {
        "dropout=0": 30,
        "gru dropout=0.2 lr=1e-3": 5,
        "seed=3": 12,
        "layers=1": 60,
        "pretrain_lr=0.001": 30,
        "no=1": 0,
    }.items():
        table.locator("input").fill(words)
        assert table.locator("output").inner_text().endswith(f"of {rows} rows")
    page.evaluate("Plotly.relayout(document.querySelector('[data-name=arms] > div'), {'yaxis.range': [50, 60]})")
    table.locator("input").fill("SEQ2SEQ 0.0001")
    table.get_by_role("button", name="Gain").click()
    matching = study.trials.query("model == 'seq2seq' and lr == 0.0001").sort_values("ssl_performance")
    shown = table.locator("tbody td:first-child").all_inner_texts()
    assert [trial for trial in shown if trial in set(matching.trial_id)] == matching.trial_id.tolist() and len(
        shown
    ) < 20
    table.locator("tbody button").first.click()
    plot = "document.querySelector('[data-name=arms] .js-plotly-plot')"
    for trace, stage in (1, "supervised"), (3, "finetune"):
        assert page.evaluate(f"{plot}.data[{trace}].y") == pytest.approx(list(study.curves(shown[0])[stage].data[1].y))
    assert page.evaluate(f"{plot}.layout.yaxis.range[1]") < 2


def test_the_first_screen_has_the_answer_the_winner_s_settings_and_the_next_command(opened):
    study = made_up_study("lr_dropout", plausible())
    page = opened(tune_ssl.report(study))
    assert page.inner_text(".answer") == study.answer and study.answer.startswith("Pretraining helps, against random")
    assert page.locator(".next").all_inner_texts() == ["tune-ssl confirm study", "tune-ssl export study model"]
    assert page.locator(".first").bounding_box()["y"] + page.locator(".first").bounding_box()["height"] < 720
    Path("winner.yaml").write_text(page.inner_text(".settings"))
    assert [each.id for each in load_space("winner.yaml").grid()] == [study.best.id]

    winner = page.locator("[data-name=configurations] tr:has(mark) button")
    assert winner.inner_text() == study.name_of(study.best)
    winner.click()
    assert page.inner_text(".details pre") == page.inner_text(".settings")
    page.get_by_role("button", name="Show its trials").click()
    shown = page.locator("[data-name=trials] tbody td:first-child").all_inner_texts()
    assert set(shown) == set(study.trials.trial_id[study.trials.configuration_id == study.best.id])


def test_the_page_fits_paper_and_a_phone_and_follows_the_theme(opened):
    page = opened(tune_ssl.report(made_up_study("wide", plausible(), samples=12)))
    fills = (
        "getComputedStyle(document.body).backgroundColor + ' ' + document.querySelector('.main-svg').style.background"
    )
    assert page.evaluate(fills) == "rgb(255, 255, 255) white"
    page.emulate_media(color_scheme="dark")
    page.wait_for_function(f"() => ({fills}) == 'rgb(21, 25, 30) rgb(21, 25, 30)'")

    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function("() => !document.querySelector('.modebar-btn')")
    assert page.evaluate("[...document.querySelectorAll('.js-plotly-plot')].every(plot => !plot.layout.dragmode)")

    page.set_viewport_size({"width": 965, "height": 700})  # US Letter on its side, less the margins.
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("[data-name=trials] tbody tr").count() == 36
    edges = "[...document.querySelectorAll('table, .main-svg')].map(each => each.getBoundingClientRect().right)"
    assert max(page.evaluate(edges)) <= 965 and page.evaluate(fills) == "rgb(255, 255, 255) white"


def test_a_missing_figure_says_why_and_a_pruned_trial_its_rung(opened):
    ids = {}
    study = made_up_study(
        "wide",
        plausible(),
        samples=12,
        status=lambda each: "pruned" if ids.setdefault(each.configuration_id, len(ids)) > 3 else "completed",
    )
    page = opened(tune_ssl.report(study))
    assert "that completed with one baseline, and the count here is 4" in page.inner_text(".missing")
    assert "not tested" not in page.inner_text("main")
    page.locator("[data-name=trials] input").fill("status=pruned rung=22")
    assert page.inner_text("[data-name=trials] output") == "24 of 24 rows"


def test_a_comparison_names_the_better_study_and_what_differs(opened):
    studies = [made_up_study({"fixed": {"lr": lr}, "seeds": 5}, plausible(), f"s{lr}") for lr in (1e-4, 1e-3)]
    page = opened(tune_ssl.report(*studies))
    assert page.inner_text(".answer").startswith(
        "s0.001 has the best classifier: its loss leads that of s0.0001 by +0.07"
    )
    assert "lr=0.0001" in page.inner_text("[data-name=studies] tbody")
    assert page.get_by_role("link", name="s0.001").get_attribute("href") == "#study-2"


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
