"""The `tune-ssl` command. Each verb imports what it needs when it runs, so that `--help` answers at once."""

import json
import signal
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer import Argument, Option

import tune_ssl
from tune_ssl.errors import InputError, StorageError

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130

app = typer.Typer(
    help="Does pretraining on unlabeled text help your classifier? Paired studies on Ray Tune.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _option(metavar: str, help: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=help)


Data = Annotated[str, _option("NAME|DIR", "thesis (from the Hub), demo or demo-shuffled (synthetic), or a folder.")]
Sets = Annotated[
    list[str] | None, _option("KEY=VALUE", "Fix a setting, or give it a list: model=gru,seq2seq.", "--set")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
StudyPath = Annotated[str, Argument(metavar="STUDY", help="The study's folder.")]


@app.command("plan", help="Show a search's trials, stages and time here, without running it.")
@app.command("search", help="Run a study. Run it again to resume or extend it.")
def search_or_plan(
    context: typer.Context,
    space: Annotated[str, _option("NAME|FILE", "A built-in space (see `tune-ssl spaces`) or a YAML file.")],
    data: Data = "thesis",
    sets: Sets = None,
    quick: Annotated[bool, Option("--quick", help="Small models and few epochs, for a laptop.")] = False,
    seeds: Annotated[int | None, _option("N", "Paired repeats of each configuration, seeds 0 to N-1.")] = None,
    algorithm: Annotated[str | None, _option("NAME", "grid, random or optuna. By default the space's own.")] = None,
    samples: Annotated[int | None, _option("N", "The study's total of configurations, for random and optuna.")] = None,
    asha: Annotated[bool, Option("--asha", help="Stop poor configurations after part of their pretraining.")] = False,
    objective: Annotated[str, _option("NAME", "ssl_performance, ssl_loss or ssl_accuracy.")] = "ssl_performance",
    search_seed: Annotated[int, _option("N", "Decides what random and optuna draw.")] = 0,
    time_budget: Annotated[str | None, _option("TIME", "Stop after this long, such as 30m or 2h.")] = None,
    study: Annotated[str | None, _option("DIR", "Where the study lives. By default studies/<space>.")] = None,
    cache: Annotated[str | None, _option("DIR", "Finished stages. By default .cache beside the study.")] = None,
    precision: Annotated[str, _option("NAME", "fp32, bf16, or auto: bf16 where the hardware has it.")] = "auto",
    cpus_per_trial: Annotated[
        int | None, _option("N", "Cores for each configuration. By default sized to fit.")
    ] = None,
    gpus_per_trial: Annotated[float | None, _option("SHARE", "Its share of a GPU. By default sized to fit.")] = None,
    as_json: Json = False,
) -> None:
    from dataclasses import asdict

    from tune_ssl.api.searching import search_and_count_failures
    from tune_ssl.terminal.summaries import plan_text
    from tune_ssl.tuning.request import Request

    options = {name: value for name, value in context.params.items() if name not in ("space", "sets", "as_json")}
    options["set"] = _parse_sets(sets)
    if context.info_name == "plan":
        plan = tune_ssl.plan(space, **options)
        print(json.dumps(asdict(plan)) if as_json else plan_text(plan))
        return
    try:
        finished, failures = search_and_count_failures(Request.of(space, options), quiet=as_json)
    except KeyboardInterrupt:
        print("Interrupted. Finished trials and stages are kept; the same command goes on from there.", file=sys.stderr)
        raise typer.Exit(INTERRUPTED) from None
    if as_json:
        print(json.dumps(tune_ssl.status(finished.path)))
    if failures:
        raise typer.Exit(FAILED)


@app.command(help="Show what the data options read.")
def data(data: Data = "thesis", sets: Sets = None, as_json: Json = False) -> None:
    from tune_ssl.terminal.summaries import data_text

    _show(tune_ssl.data(data, set=_parse_sets(sets)), data_text, as_json)


@app.command(help="List the built-in spaces, or print one to copy.")
def spaces(name: Annotated[str | None, Argument(metavar="[NAME]", help="The space to print.")] = None) -> None:
    from tune_ssl.space.files import built_in_spaces, find_space, load_space

    if name:
        load_space(name)
        sys.stdout.buffer.write(find_space(name).read_bytes())
    else:
        print("\n".join(f"{space:16}{load_space(space).description}" for space in built_in_spaces()))


@app.command(help="Show a study's progress and its best so far, also while it runs.")
def status(study: StudyPath, as_json: Json = False) -> None:
    from tune_ssl.terminal.summaries import status_text

    _show(tune_ssl.status(study), status_text, as_json)


@app.command(help="Print a study's findings and write its page. Give several studies to compare them.")
def report(
    studies: Annotated[list[str], Argument(metavar="STUDY...", help="The folder of each study.")],
    output: Annotated[str | None, _option("FILE", "The page. By default it goes in the first study.")] = None,
    as_json: Json = False,
) -> None:
    from tune_ssl.api.reading import report_values
    from tune_ssl.terminal.console import console
    from tune_ssl.terminal.results import print_findings

    opened = [tune_ssl.Study.open(study) for study in studies]
    page = tune_ssl.report(*opened, output=output)
    if as_json:
        values = [report_values(study) for study in opened]
        print(json.dumps({"page": str(page)} | ({"studies": values} if len(values) > 1 else values[0])))
        return
    out = console(sys.stdout)
    for study in opened:
        print_findings(out, study)
    out.print(f"Report: {page}")


@app.command(help="Show the size of the stage cache, or prune it.")
def cache(
    cache: Annotated[str, _option("DIR", "The cache's folder.")] = "studies/.cache",
    prune: Annotated[bool, Option("--prune", help="Delete cached stages. No study loses a result.")] = False,
    keep: Annotated[
        str | None, _option("SIZE", "With --prune, keep this much of the latest used, such as 2GB.")
    ] = None,
    as_json: Json = False,
) -> None:
    from tune_ssl.terminal.summaries import cache_text

    _show(tune_ssl.cache(cache, prune=prune, keep=keep), cache_text, as_json)


def _show(values: dict[str, Any], as_text: Callable[[dict[str, Any]], str], as_json: bool) -> None:
    print(json.dumps(values) if as_json else as_text(values))


def _parse_sets(assignments: list[str] | None) -> dict[str, Any]:
    from tune_ssl.space.text import parse_yaml

    settings: dict[str, Any] = {}
    for assignment in assignments or []:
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


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="tune-ssl")
    except (InputError, StorageError) as error:
        from tune_ssl.wording import printable

        print(f"Error: {printable(error)}", file=sys.stderr)
        sys.exit(BAD_INPUT if isinstance(error, InputError) else FAILED)
