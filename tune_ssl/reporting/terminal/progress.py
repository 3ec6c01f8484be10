"""The display of a running search: redrawn in place in a terminal, and plain lines elsewhere."""

import time
from collections.abc import Mapping
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from tune_ssl.reporting.terminal.summaries import activity_text, plan_text
from tune_ssl.tuning.planning import Plan
from tune_ssl.wording import duration, printable

REDRAW_SECONDS = 0.5
SHOWN_STAGES = 8


class ProgressDisplay:
    def __init__(self, out: Console):
        self._out = out
        self._live = Live(console=out, transient=True, auto_refresh=False, redirect_stdout=False, redirect_stderr=False)
        self._started = self._shown = time.monotonic()

    def note(self, text: str) -> None:
        self._out.print(printable(text))

    def planned(self, plan: Plan) -> None:
        self._out.print(plan_text(plan))
        self._started, self._shown = time.monotonic(), 0.0 if self._out.is_interactive else time.monotonic()
        if self._out.is_interactive:
            self._live.start()

    def progressed(self, progress: Mapping[str, Any]) -> None:
        now = time.monotonic()
        elapsed = now - self._started
        # In a log, lines come every ten seconds at first, and ever less often in a long search.
        if now - self._shown < (REDRAW_SECONDS if self._out.is_interactive else min(max(10, elapsed / 10), 600)):
            return
        self._shown = now
        count = (
            f"{progress['finished']:,}/{progress['trials']:,} trials, about {duration(progress['seconds_left'])} left"
        )
        stages = [printable(activity_text(**stage)) for stage in progress["running"]]
        if len(stages) > SHOWN_STAGES:
            stages[SHOWN_STAGES:] = [f"and {len(stages) - SHOWN_STAGES} more"]
        stages += progress["waiting"]
        if self._out.is_interactive:
            line = Table.grid(padding=(0, 1))
            line.add_row(ProgressBar(progress["trials"], progress["finished"], width=24), count)
            lines = (Text(f"  {stage}", no_wrap=True, overflow="ellipsis") for stage in stages)
            self._live.update(Group(line, *lines), refresh=True)
        else:
            self._out.print(" | ".join([f"[{duration(elapsed)}] {count}", *stages]))

    def close(self) -> None:
        self._live.stop()
