"""The `tune-ssl` command. Each verb imports what it needs when it runs, so that `--help` answers at once."""

import atexit
import contextlib
import io
import json
import os
import signal
import sys
from typing import Annotated, Any

import typer
from typer import Argument, Option

import tune_ssl
from tune_ssl.cli import remote
from tune_ssl.cli.options import (
    CACHE,
    CLUSTER,
    DATA,
    DEVICE,
    LABELS,
    SEARCH,
    TEXTS,
    TRUST,
    Json,
    Space,
    StudyPath,
    flag,
    option,
    taking,
)
from tune_ssl.cli.output import BAD_INPUT, FAILED, INTERRUPTED, show
from tune_ssl.errors import InputError, StorageError
from tune_ssl.patching import collect_less_often
from tune_ssl.wording import printable

app = typer.Typer(
    help="Does pretraining on unlabeled text help your classifier? Paired studies on Ray Tune.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.add_typer(remote.app)

ModelFolder = Annotated[str, Argument(metavar="MODEL_DIR", help="The classifier's folder.")]


@app.command(help="Run a study, or resume or extend it.")
@taking(SEARCH, CLUSTER)
def search(space: Space, **options: Any) -> None:
    from tune_ssl.api.searching import run
    from tune_ssl.tuning.request import Request

    try:
        _, has_failures = run(Request.of(space, options), quiet=False)
    except KeyboardInterrupt:
        print("Interrupted. Finished trials and stages are kept; the same command goes on from there.", file=sys.stderr)
        raise typer.Exit(INTERRUPTED) from None
    if has_failures:
        raise typer.Exit(FAILED)


@app.command(help="Show a search's trials, stages and time, without running it.")
@taking(SEARCH, CLUSTER)
def plan(space: Space, as_json: Json = False, **options: Any) -> None:
    from dataclasses import asdict

    from tune_ssl.reporting.terminal.summaries import plan_text

    planned = tune_ssl.plan(space, **options)
    print(json.dumps(asdict(planned)) if as_json else plan_text(planned))


@app.command(help="Show what the data options read.")
@taking(DATA, {"set": option(list[str], "KEY=VALUE", "Give a setting one value, such as window=20.")})
def data(as_json: Json = False, **options: Any) -> None:
    from tune_ssl.reporting.terminal.summaries import data_text

    show(tune_ssl.data(**options), data_text, as_json)


@app.command(help="List the built-in spaces, or print one to copy.")
def spaces(name: Annotated[str | None, Argument(metavar="NAME", help="The space to print.")] = None) -> None:
    found = tune_ssl.spaces(name)
    if isinstance(found, str):
        sys.stdout.buffer.write(found.encode())
    else:
        print("\n".join(f"{space:16}{description}" for space, description in found.items()))


@app.command(help="Show a study's progress and its best so far, also while it runs.")
@taking({"address": option(str, "URL", "Ask a cluster's Jobs API about a submitted study.")})
def status(study: StudyPath, as_json: Json = False, **options: Any) -> None:
    from tune_ssl.reporting.terminal.summaries import status_text

    show(tune_ssl.status(study, **options), status_text, as_json)


@app.command(help="Print a study's findings and write its page, or compare several.")
def report(
    studies: Annotated[list[str], Argument(metavar="STUDY...", help="The folder or URI of each study.")],
    output: Annotated[
        str | None, Option(metavar="FILE", help="The page. By default it goes in the first study.")
    ] = None,
    as_json: Json = False,
) -> None:
    from tune_ssl.api.reading import report_values
    from tune_ssl.reporting.terminal.console import console
    from tune_ssl.reporting.terminal.results import print_answer, print_findings

    opened = [tune_ssl.Study.open(study) for study in studies]
    page = tune_ssl.report(*opened, output=output)
    if as_json:
        values = [report_values(study) for study in opened]
        print(json.dumps({"page": str(page)} | ({"studies": values} if len(values) > 1 else values[0])))
        return
    out = console(sys.stdout)
    for study in opened:
        print_findings(out, study)
        print_answer(out, study)
        out.print()
    out.print(printable(f"Report: {page}"))


@app.command(help="Show the studies of a folder in a browser, live.")
@taking({"port": option(int, "N", "On this machine's loopback. By default 8266; 0 takes any that is free.")})
def dashboard(
    folder: Annotated[str | None, Argument(metavar="FOLDER|URI", help="By default studies.")] = None, **options: Any
) -> None:
    with contextlib.suppress(KeyboardInterrupt):
        tune_ssl.dashboard(folder, **options)


@app.command(help="Rerun the winners on new seeds, and score the test split.")
@taking(
    {
        "seeds": option(int, "N", "New seeds for each arm. By default 5."),
        "precision": option(str, "NAME", "fp32, bf16 or auto. By default as the winners ran."),
    },
    TRUST | CACHE | CLUSTER | DEVICE | DATA,
)
def confirm(study: StudyPath, **options: Any) -> None:
    tune_ssl.confirm(study, **options)


@app.command(help="Save the best classifier.")
@taking(
    {
        "arm": option(str, "NAME", "ssl, supervised or reference. By default the best one."),
        "format": option(str, "NAME", "tune-ssl (the default), transformers or onnx."),
        "exact": flag("--exact", "The very model that was scored, not trained again on all the labels."),
    },
    TRUST | CACHE | DATA,
)
def export(study: StudyPath, folder: ModelFolder, **options: Any) -> None:
    tune_ssl.export(study, folder, **options)


@app.command(help="Label the texts of a file, as CSV on standard output.")
@taking({"min_probability": option(float, "P", "Leave a text unlabeled below this probability.")}, TEXTS, TRUST)
def predict(
    model: ModelFolder,
    file: Annotated[str, Argument(metavar="FILE", help="A table, a text file, or - for standard input.")] = "-",
    **options: Any,
) -> None:
    with open(sys.stdout.fileno(), "w", encoding="utf-8", newline="", closefd=False) as output:
        tune_ssl.predict(model, file, output, **options)


@app.command(help="Score a classifier on new labeled texts.")
@taking(LABELS, TEXTS, TRUST)
def evaluate(
    model: ModelFolder,
    file: Annotated[str, Argument(metavar="FILE", help="A table, a folder of classes, or a Hub id.")],
    as_json: Json = False,
    **options: Any,
) -> None:
    from tune_ssl.reporting.terminal.evaluation import evaluation_text

    show(tune_ssl.evaluate(model, file, **options), evaluation_text, as_json)


@app.command(help="Show the size of the stage cache, or prune it.")
@taking(CACHE, {"keep": option(str, "SIZE", "With --prune, keep this much of the latest used, such as 2GB.")})
def cache(
    prune: Annotated[bool, Option("--prune", help="Delete cached stages. No study loses a result.")] = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    from tune_ssl.reporting.terminal.summaries import cache_text

    show(tune_ssl.cache(prune=prune, **options), cache_text, as_json)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Users' text may not fit the terminal's encoding.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        try:
            app(prog_name="tune-ssl")
        finally:
            sys.stdout.flush()
    except OSError as error:
        # Python would try to flush the same output again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        what = f"use {error.filename}" if error.filename else "write the output"
        print(
            printable(f"Error: could not {what}: {error.strerror or error}. Check that, and try again."),
            file=sys.stderr,
        )
        sys.exit(FAILED)
    except (InputError, StorageError) as error:
        print(f"Error: {printable(error)}", file=sys.stderr)
        sys.exit(BAD_INPUT if isinstance(error, InputError) else FAILED)


def run_and_exit() -> None:
    """Run the command, and leave as soon as Python's exit handlers have run.

    Taking torch's, Ray's and transformers' modules apart one by one would add seconds to every command.
    """

    collect_less_often()
    code: int | None = None

    def leave() -> None:
        if code is not None:
            with contextlib.suppress(OSError):
                sys.stderr.flush()
            os._exit(code)

    atexit.register(leave)  # Before any other, so that it runs after them all.
    try:
        main()
    except SystemExit as ending:
        code = ending.code if isinstance(ending.code, int) else None
        raise
