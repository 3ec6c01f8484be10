"""A study as users hold it in Python: its tables, its numbers and its figures. It loads neither torch nor Ray."""

from typing import TYPE_CHECKING

from tune_ssl.analysis.analysis import Analysis
from tune_ssl.analysis.answer import answer
from tune_ssl.analysis.findings import findings

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


class Study(Analysis):
    """Open one with `Study.open(path)`. It is the folder as it was then; open it again to see what was added."""

    @property
    def answer(self) -> str:
        """The study's answer in one sentence."""
        return answer(self).sentence

    @property
    def findings(self) -> list[str]:
        """What it found, in plain sentences."""
        return findings(self)

    def figures(self) -> dict[str, "Figure"]:
        """The figures that suit what the study varied, by name."""
        from tune_ssl.reporting.page import gallery

        return gallery.figures(self)

    def curves(self, trial_id: str) -> dict[str, "Figure"]:
        """A trial's training and validation loss, as a figure of both `arms` and one for each stage."""
        from tune_ssl.reporting.page import gallery

        return gallery.curves(self, trial_id)
