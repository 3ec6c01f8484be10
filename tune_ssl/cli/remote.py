"""The verbs for a cluster: preparing its account, and submitting, following and fetching its studies."""

import sys
from typing import Annotated, Any

import typer
from typer import Argument, Option

import tune_ssl
from tune_ssl.cli.options import JOBS_API, SEARCH, Json, Space, StudyName, StudyPath, flag, option, taking
from tune_ssl.cli.output import FAILED, show
from tune_ssl.wording import printable

app = typer.Typer()


@app.command(help="Hand a search to a running cluster, and return.")
@taking(SEARCH, JOBS_API)
def submit(space: Space, **options: Any) -> None:
    import shlex

    study = shlex.quote(tune_ssl.submit(space, **options))
    print(printable(f"Submitted {study}. `tune-ssl logs {study} -f` follows it, and `tune-ssl fetch {study}` gets it."))


@app.command(help="List the studies submitted to a cluster.")
@taking(JOBS_API)
def studies(as_json: Json = False, **options: Any) -> None:
    from tune_ssl.reporting.terminal.summaries import studies_text

    show(tune_ssl.studies(**options), studies_text, as_json)


@app.command(help="Show what a submitted search has printed.")
@taking(JOBS_API)
def logs(
    study: StudyName,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on until it ends.")] = False,
    **options: Any,
) -> None:
    for piece in tune_ssl.logs(study, follow=follow, **options):
        print(printable(piece), end="", flush=True)


@app.command(help="Stop a submitted search. Its results are kept.")
@taking(JOBS_API)
def stop(study: StudyName, **options: Any) -> None:
    tune_ssl.stop(study, **options)
    print(printable(f"{study} has stopped. Submitting it again goes on from there."))


@app.command(help="Copy a study from a cluster or a URI, and write its report.")
@taking(JOBS_API)
def fetch(
    study: Annotated[str, Argument(metavar="STUDY", help="The study's name on the cluster, or its URI.")],
    folder: Annotated[str | None, Argument(metavar="DIR", help="By default studies/<name>.")] = None,
    **options: Any,
) -> None:
    from tune_ssl.reporting.terminal.console import console
    from tune_ssl.reporting.terminal.results import print_results

    print_results(console(sys.stdout), tune_ssl.fetch(study, folder, **options))


cluster = typer.Typer(help="Prepare an AWS account for `ray up`, check it, or clear it.", no_args_is_help=True)
app.add_typer(cluster, name="cluster")
LaunchFile = Annotated[str, Argument(metavar="FILE", help="The launch file.")]
YES = {"yes": flag("--yes", "Don't ask first.")}


@cluster.command(help="Make the bucket, key, security group and role, and fill in the launch file.")
@taking({"ssh_from": option(str, "ADDRESS", "An address or network. By default this machine's public one.")}, YES)
def setup(file: LaunchFile = "cluster.yaml", **options: Any) -> None:
    tune_ssl.cluster_setup(file, **options)


@cluster.command(help="Name what would make a search wait for ever, before anything costs money.")
def check(file: LaunchFile = "cluster.yaml") -> None:
    found = tune_ssl.cluster_check(file)
    print(printable("\n".join(f"- {each}" for each in found) or "Nothing stands in the way."))
    raise typer.Exit(FAILED if found else 0)


@cluster.command(help="Remove what setup made, but for the bucket with the studies.")
@taking(YES)
def teardown(file: LaunchFile = "cluster.yaml", **options: Any) -> None:
    tune_ssl.cluster_teardown(file, **options)


@app.command(hidden=True, help="Print a study as one line of base64. `fetch` runs this on the head.")
def archive(study: StudyPath) -> None:
    import base64

    from tune_ssl.paths import StoragePath
    from tune_ssl.service import copying

    print(base64.b64encode(copying.archive(StoragePath.of(study))).decode())
