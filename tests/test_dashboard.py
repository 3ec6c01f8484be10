"""The dashboard in Chromium, on a server of the test's own."""

import contextlib
import http.client
import re
import subprocess
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect

import tune_ssl
from tests.helpers import COMMAND, SMALL, call_cli, sets, write_files
from tests.made_up import made_up_study, plausible
from tune_ssl.corpus.demo import demo_corpus

PATIENCE = 120_000
"""Milliseconds. Other tests share the cores."""


@contextlib.contextmanager
def running(*arguments):
    with subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The folder, the port and the server's process."""
    with running("dashboard", root := tmp_path_factory.mktemp("served"), "--port=0") as process:
        yield root, int(re.search(r"127.0.0.1:(\d+)", process.stdout.readline())[1]), psutil.Process(process.pid)


def get(port, path, host="localhost"):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path, headers={"Host": host})
        response = connection.getresponse()
        return response.status, response.read().decode()


def test_it_follows_a_search_from_running_to_finished_and_keeps_the_reader_s_place(served, browser):
    (root, port, server), page, errors = served, browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.set_default_timeout(PATIENCE)
    page.goto(f"http://127.0.0.1:{port}")
    # The second configuration waits for this test. A time budget keeps the two in their order.
    write_files({"waiting.py": WAITING})
    options = sets(**SMALL | {"model": "waiting:Waiting", "epochs": 6, "dropout": "0,0.1", "patience": "none"})
    space = "--space=space.yaml", "--data=demo", "--cpus-per-trial=2", f"--study={root / 'live'}"
    write_files({"space.yaml": "seeds: 2"})
    with running("search", *space, *options, "--time-budget=5m") as search:
        expect(page.locator("tr:has-text('live') [data-verdict]")).to_have_text("running", timeout=PATIENCE)
        page.get_by_role("link", name="live").click()
        expect(page.locator("main .state")).to_contain_text("The search is running: 2 of 4", timeout=PATIENCE)
        page.wait_for_selector("[data-name=running] .point")
        page.locator("[data-name=trials] input").fill("seed=1")
        page.locator(".curves select").select_option(index=1)
        (heading := page.get_by_role("heading", name="Configurations")).evaluate("each => each.scrollIntoView()")
        chosen = page.input_value(".curves select")
        Path("go").touch()
        expect(page.locator("main .state")).to_have_attribute("data-state", "finished", timeout=PATIENCE)
        assert search.wait() == 0
    expect(page.locator("[data-name=trials] output")).to_have_text("2 of 2 rows")
    assert page.input_value(".curves select") == chosen and page.evaluate("document.activeElement.value") == "seed=1"
    assert page.evaluate("scrollY") > 0 and abs(heading.bounding_box()["y"]) < 2
    assert page.inner_text(".answer") == tune_ssl.Study.open(root / "live").answer and not errors
    assert sorted(page.locator("[data-name=classes] tbody td:first-child").all_inner_texts()) == demo_corpus().classes
    assert (
        page.locator("[data-name=confusions] tbody tr").count()
        and page.locator("[data-name=calibration] .point").count()
    )
    assert not [each.path for each in server.memory_maps() if re.search("/(torch|ray)/", each.path)]


WAITING = """
import pathlib, time, torch, tune_ssl

GO = pathlib.Path(__file__).with_name("go")

class Waiting(tune_ssl.Encoder):
    validations = 0

    def __init__(self, shape):
        super().__init__(shape)
        self.feature_size = shape.embedding_size

    def forward(self, batch):
        self.validations += not self.training
        while self.shape.dropout and self.validations > 3 and not GO.exists():
            time.sleep(0.05)
        return batch.mean(self.embed(batch))
"""


@pytest.mark.parametrize("path", ["/", "/study/shown"])
def test_its_pages_fit_a_phone_and_paper_in_both_themes(served, browser, path):
    root, port, _ = served
    if not (root / "shown").exists():
        made_up_study({"seeds": 2}, plausible(), root / "shown")
    with browser.new_page(viewport={"width": 390, "height": 800}) as page:
        page.goto(f"http://127.0.0.1:{port}{path}")
        page.wait_for_selector("tbody tr")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
        page.emulate_media(color_scheme="dark")
        expect(page.locator("body")).to_have_css("background-color", "rgb(21, 25, 30)")
        page.set_viewport_size({"width": 965, "height": 700})
        page.emulate_media(media="print")
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        assert page.evaluate(
            "[...document.querySelectorAll('table')].every(t => t.getBoundingClientRect().right <= 965)"
        )
        expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_it_serves_nothing_but_studies_on_loopback_and_changes_no_file(served):
    root, port, server = served
    made_up_study({"seeds": 2}, plausible(), root / "a <b> #1")
    (root / "secret.txt").write_text("secret")
    before = {file: file.stat().st_mtime_ns for file in (root / "a <b> #1").rglob("*")}
    assert get(port, "/study/a%20%3Cb%3E%20%231")[0] == 200 and "<b>" not in get(port, "/")[1]
    assert get(port, "/", host="example.com")[0] == 400
    for path in (
        "/secret.txt",
        "/study/secret.txt",
        "/study/..",
        "/study/%2e%2e%2fa",
        "/study/a%20%3Cb%3E%20%231/study.yaml",
    ):
        assert get(port, path)[0] == 404
    assert {each.laddr.ip for each in server.net_connections() if each.status == "LISTEN"} == {"127.0.0.1"}
    assert {file: file.stat().st_mtime_ns for file in (root / "a <b> #1").rglob("*")} == before

    refused = call_cli("dashboard", root, f"--port={port}")
    assert refused.returncode == 2 and "Choose another with --port" in refused.stderr
    assert "not a folder" in call_cli("dashboard", "nowhere").stderr


@pytest.mark.parametrize(("ended", "said"), [("true", "was stopped after 1 of 3"), ("false", "died after 1 of 3")])
def test_a_stopped_or_dead_search_says_so_in_both_pages(served, ended, said):
    root, port, _ = served
    made_up_study({"seeds": 1}, plausible(), root / ended)
    (root / ended / "progress.json").write_text(f'{{"trials": 3, "finished": 1, "ended": {ended}}}')
    assert said in get(port, f"/study/{ended}")[1] and said in tune_ssl.report(root / ended).read_text()


def test_a_damaged_study_is_listed_and_its_page_names_the_damage(served):
    root, port, _ = served
    made_up_study({"seeds": 1}, plausible(), root / "broken")
    for name in "trials.parquet", "progress.json":
        (root / "broken" / name).write_text("[")
    status, text = get(port, "/study/broken")
    assert "broken" in get(port, "/")[1] and status == 500 and "trials.parquet" in text
