"""The options that several commands share, each declared once."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Argument, Option

from tune_ssl.errors import InputError

Group = dict[str, Any]
Command = Callable[..., None]


def option(kind: Any, metavar: str, help: str) -> Any:
    return Annotated[kind | None, Option(metavar=metavar, help=help)]


def flag(name: str, help: str) -> Any:
    return Annotated[bool, Option(name, help=help)]


StudyPath = Annotated[str, Argument(metavar="STUDY", help="The study's folder or URI.")]
Space = Annotated[str, Option(metavar="NAME|FILE", help="A built-in space (see `tune-ssl spaces`) or a YAML file.")]
StudyName = Annotated[str, Argument(metavar="STUDY", help="The study's name on the cluster, as `studies` lists it.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]

CACHE = {"cache": option(str, "DIR|URI", "Finished stages. By default .cache beside the studies.")}
CLUSTER = {"address": option(str, "HOST:PORT", "A Ray cluster, or local. By default the one that this machine heads.")}
JOBS_API = {"address": option(str, "URL", "The cluster's Jobs API. By default http://127.0.0.1:8265.")}
TEXTS = {
    "text_column": option(
        list[str], "NAME|N", "The column with the texts, by name or from 1. Repeat it to join several."
    ),
    "no_header": flag("--no-header", "The first row is data."),
    "encoding": option(list[str], "[FILE=]NAME", "Of one text file or of all, such as cp1252. By default UTF-8."),
    "separator": option(
        list[str], "[FILE=]SIGN", "Between a table's cells, such as ; or tab. By default its header's."
    ),
    "quote": option(list[str], "[FILE=]SIGN", "Around a cell that holds the separator, or none."),
}
LABELS = {
    "label_column": option(str, "NAME|N", "The column with the labels, if it has no usual name."),
    "missing_label": option(list[str], "LABEL", "A label that means unlabeled, such as -1."),
    "labels_as_written": flag("--labels-as-written", "Every different spelling of a label is a class."),
}
TRUST = {"trust_code": option(list[str], "MODULE:CLASS", "Run this encoder or pretext, which the folder names.")}
DATA = {
    "data": option(
        str, "NAME|DIR", "thesis (the default, from the Hub), demo or demo-shuffled (synthetic), or a folder."
    ),
    "labeled": option(str, "FILE|DIR|ID", "Your labeled texts: a table, a folder of classes, or a Hub id."),
    "unlabeled": option(list[str], "FILE|DIR|ID", "Your unlabeled texts. Repeat it for several sources."),
    "validation": option(str, "FILE|ID", "Your own validation split. By default folds, or 15% of the labeled texts."),
    "test": option(str, "FILE|ID", "Your own test split. Without folds, by default 15% of the labeled texts."),
    "folds": option(str, "N", "Cross-validate in N folds, or none. By default auto: up to 2,000 labeled texts."),
    "parallel": option(str, "FILE", "A table of texts and their translations, for pretext=translate."),
    **LABELS,
    **TEXTS,
}
DEVICE = {"device": option(str, "NAME", "cpu, cuda or auto (the default): a GPU if there is one.")}
SEARCH = {
    **DATA,
    "set": option(list[str], "KEY=VALUE", "Fix a setting, or give it a list: model=gru,seq2seq."),
    "quick": flag("--quick", "Small models and few epochs, for a laptop."),
    "seeds": option(int, "N", "Paired repeats of each configuration, seeds 0 to N-1."),
    "algorithm": option(str, "NAME", "grid, random or optuna. By default the space's own."),
    "samples": option(int, "N", "The study's total of configurations, for random and optuna."),
    "asha": flag("--asha", "Stop poor configurations after part of their pretraining."),
    "objective": option(
        str, "NAME", "What a sampler seeks: ssl_performance (the default), ssl_loss, ssl_accuracy or ssl_macro_f1."
    ),
    "metric": option(str, "NAME", "What picks winners and gets the verdict: loss, accuracy or macro_f1."),
    "search_seed": option(int, "N", "Decides what random and optuna draw."),
    "time_budget": option(str, "TIME", "Stop after this long, such as 30m or 2h."),
    "study": option(str, "DIR|URI", "Where the study lives. By default studies/<space>."),
    **CACHE,
    "log_to": option(list[str], "NAME", "Also send settings and curves to tensorboard, mlflow or wandb."),
    **DEVICE,
    "precision": option(str, "NAME", "fp32, bf16 where that is quicker, or auto (the default): by the hardware."),
    "cpus_per_trial": option(int, "N", "Cores for each configuration. By default sized to fit."),
    "gpus_per_trial": option(float, "SHARE", "Its share of a GPU. By default sized to fit."),
}


def taking(*groups: Group) -> Callable[[Command], Command]:
    """Give a command these options. Those that the user sets arrive in its `**options`."""
    declared = {name: annotation for group in groups for name, annotation in group.items()}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**values: Any) -> None:
            given = {
                name: value
                for name, value in values.items()
                if name not in declared or (value is not None and value is not False)
            }
            command(**given | ({"set": _parse_sets(given["set"])} if "set" in given else {}))

        own = [each for each in inspect.signature(command).parameters.values() if each.kind != each.VAR_KEYWORD]
        added = [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=False if kind.__origin__ is bool else None,
                annotation=kind,
            )
            for name, kind in declared.items()
        ]
        run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in (*own, *added)}
        return run

    return decorate


def _parse_sets(assignments: list[str]) -> dict[str, Any]:
    from tune_ssl.spec.yaml_text import parse_yaml

    settings: dict[str, Any] = {}
    for assignment in assignments:
        name, _, value = (part.strip() for part in assignment.partition("="))
        if not value:
            raise InputError(f"--set takes KEY=VALUE, such as epochs=5 or model=gru,seq2seq, not '{assignment}'.")
        if name in settings:
            raise InputError(f"--set gives {name} twice. List its values once, with commas between them.")
        if value[0] in "[{":
            settings[name] = parse_yaml(value.encode())
        else:
            settings[name] = value.split(",") if "," in value else value
    return settings
