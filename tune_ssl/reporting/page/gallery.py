"""The figures that suit a study, chosen by what it varied."""

from collections.abc import Iterator

import plotly.graph_objects as go

from tune_ssl.analysis.analysis import Analysis
from tune_ssl.analysis.arms import arm_costs
from tune_ssl.analysis.comparisons import by_seed_over_one_baseline
from tune_ssl.analysis.importance import MIN_SAMPLED
from tune_ssl.analysis.standings import ranked_by
from tune_ssl.errors import InputError
from tune_ssl.reporting.page import gain_figures, search_figures
from tune_ssl.reporting.page.search_figures import STAGE_LINES
from tune_ssl.reporting.page.style import by_model
from tune_ssl.storage.schema import STAGES


def figures(study: Analysis) -> dict[str, go.Figure]:
    compared, views = study.comparisons, study.views
    drawn: dict[str, go.Figure] = {}
    if len(compared):
        drawn["gains"] = gain_figures.intervals(compared, study.metric)
        drawn["losses"] = gain_figures.both_arms(compared, study.reference, study.metric)
    if len(study.calibration):
        drawn["calibration"] = search_figures.calibration(study.calibration)
    if len(compared) > 1:
        drawn["cost"] = search_figures.against_time(arm_costs(study), study.metric)
    if "spread" in views:
        drawn["spread"] = gain_figures.boxes(views["spread"])
    drawn |= {name: gain_figures.lines(view) for name, view in views.items() if name.startswith("along_")}
    if "label_worth" in views:
        drawn["label_worth"] = gain_figures.label_worth(views["label_worth"])
    if "flips" in views:
        for number, (title, flips) in enumerate(views["flips"].groupby("base", sort=False), start=1):
            drawn[f"flips_{number}"] = gain_figures.bars(str(title), flips)
    if len(study.importance) > 1:
        drawn["importance"] = gain_figures.importance(study.importance)
    if len(compared) > 2:
        drawn["best_so_far"] = search_figures.best_so_far(views["best_so_far"], ranked_by(study))
    if "rungs" in views:
        drawn["rungs"] = search_figures.rungs(views["rungs"])
    if "surface" in views:
        reach, on_a_grid = views["surface"].gain.abs().max() or 1, study.description["algorithm"] == "grid"
        for points, _ in by_model(views["surface"]):
            model = points.model.iloc[0]
            drawn[f"surface_{model}"] = gain_figures.surface(model, points, reach, on_a_grid)
    # With more axes than lines, as in `starter`, it would show nothing.
    if 1 < len(settings := [name for name in study.varied if name != "model"]) < len(compared):
        drawn["parallel_coordinates"] = search_figures.parallel_coordinates(compared, settings)
    return drawn


def missing(study: Analysis) -> Iterator[str]:
    """Why figures that a reader would look for are not there."""
    if len(study.varied) > 1 and study.importance.empty:
        yield (
            f"No figure shows which settings matter. That needs a grid of them or {MIN_SAMPLED} sampled configurations "
            f"that completed with one baseline, and the count here is {len(by_seed_over_one_baseline(study))}."
        )
    if not study.has_predictions:
        yield "Calibration and the classes are missing, since a study from before release 0.4.0 has no predictions."


def curves(study: Analysis, trial_id: str) -> dict[str, go.Figure]:
    """One trial's training and validation loss: of both `arms` together, and by stage."""
    if not (study.trials.trial_id == trial_id).any():
        raise InputError(
            f"{study.location} has no trial '{trial_id}'. The column trial_id of `Study.trials` lists them."
        )
    epochs = study.epochs[study.epochs.trial_id == trial_id]
    stages = [stage for stage in STAGES if stage != "self_training" or study.trials.self_training.any()]
    arms = search_figures.curves("Both arms", [stage for stage in stages if stage != "pretrain"], epochs)
    return {"arms": arms} | {each: search_figures.curves(STAGE_LINES[each][0], [each], epochs) for each in stages}
