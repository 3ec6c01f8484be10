"""How soon the dashboard's list of 200 studies opens in Chromium, and how soon a study's page shows a change.

python -m benchmarks.dashboard
"""

import json
import re
import shutil
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.made_up import made_up_study, plausible
from tests.test_dashboard import running

STUDIES = 200


def main(root: Path) -> None:
    made_up_study("lr_dropout", plausible(), root / "0")
    for number in range(1, STUDIES):
        shutil.copytree(root / "0", root / str(number))
    with running("dashboard", root, "--port=0") as server, sync_playwright() as playwright:
        address = re.search(r"http://[\d.]+:\d+", server.stdout.readline())[0]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for which in "first", "second":
            began = time.perf_counter()
            page.goto(address)
            page.wait_for_selector("tbody tr")
            print(f"The list, a {which} time: {time.perf_counter() - began:.1f} s")
        page.goto(f"{address}/study/0")
        page.wait_for_selector("body[data-drawn]")
        (root / "0" / "progress.json").write_text(json.dumps({"trials": 61, "finished": 60, "ended": True}))
        began = time.perf_counter()
        page.get_by_text("was stopped after 60 of 61").wait_for()
        print(f"A change on a study's page: {time.perf_counter() - began:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
