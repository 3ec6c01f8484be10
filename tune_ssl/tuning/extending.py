"""Whether a search may add to the study in its folder, without mixing what doesn't belong together."""

import shlex
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from tune_ssl.corpus.dataset import Datasets
from tune_ssl.errors import InputError
from tune_ssl.spec.space import Configuration
from tune_ssl.stages.arms import arms_of, stages_of
from tune_ssl.stages.stage import code_version
from tune_ssl.stages.trials import ran_on
from tune_ssl.storage.reader import Results
from tune_ssl.storage.schema import SPACE_IN_MEMORY
from tune_ssl.training.config import Hardware
from tune_ssl.tuning.request import Request
from tune_ssl.wording import count


def check_same_space(study: Results, request: Request, configurations: Iterable[Configuration]) -> None:
    """Refuse another space of the same name, which would land in this study's folder unasked."""
    others = set(study.trials.configuration_id) - {each.id for each in configurations}
    if request.study or not others:
        return
    if known := study.description.get("spaces"):
        is_same = request.space_digest in known
    else:  # Formats 1 and 2 have only the space's path.
        given = SPACE_IN_MEMORY if isinstance(request.space, dict) else str(request.space)
        is_same = any(Path(shlex.split(each)[3]) == Path(given) for each in study.description["commands"])
    if not is_same:
        raise InputError(
            f"{study.location} is the study of another space of this name, and holds "
            f"{count(len(others), 'configuration')} that this one lacks. Choose a new folder with --study; or to "
            f"compare them all in one study, add --study {shlex.quote(str(study.location))}"
        )


def check_has_scores(study: Results, request: Request) -> None:
    lacking = study.trials.supervised_loss.notna() & study.trials.supervised_macro_f1.isna()
    if lacking.any() and (request.metric == "macro_f1" or request.objective == "ssl_macro_f1"):
        raise InputError(
            f"{study.location} has trials of an earlier release, which kept no predictions to take macro-F1 from. "
            "Search again with a new --study."
        )


def check_code_version(study: Results) -> None:
    trials = study.trials[study.trials.status != "failed"]
    if outdated := sorted({row.model for row in trials.itertuples() if row.code_version != code_version(row.model)}):
        raise InputError(
            f"{study.location} trained model={outdated[0]} with the code of another release, which gives other "
            "results; the changelog says how. It can be read as it is. To train more, search again with a new --study."
        )


def hardware_for(
    study: Results | None, configurations: Iterable[Configuration], datasets: Datasets, offered: Hardware, asked: str
) -> Hardware:
    """The hardware that gives each configuration the precision of its earlier seeds. `auto` may fall to fp32."""
    trials = study.trials[study.trials.status != "failed"].drop_duplicates("configuration_id") if study else None
    earlier = {} if trials is None else {row["configuration_id"]: ran_on(row) for row in trials.to_dict("records")}
    ran = [(each.settings, earlier[each.id]) for each in configurations if each.id in earlier]

    def differing(hardware: Hardware) -> Hardware | None:
        for settings, was in ran:
            if was != hardware:
                both = (stages_of(arms_of(settings, datasets.for_settings(settings), each)) for each in (was, hardware))
                if len({tuple(stage.hardware.precision for stage in stages.values()) for stages in both}) > 1:
                    return was
        return None

    if not (was := differing(offered)):
        return offered
    if asked == "auto" and not differing(exact := replace(offered, precision="fp32")):
        return exact
    raise InputError(
        f"{study and study.location} has seeds that ran in {was.precision} on {was.device}, and this search would "
        f"run in {offered.precision}. Add --precision {was.precision} to go on likewise, or choose a new --study."
    )
