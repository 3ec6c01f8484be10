"""The verbs that prepare an AWS account for `ray up`, and clear it again."""

import functools
import sys
from pathlib import Path

from tune_ssl.cluster.aws.account import connected
from tune_ssl.cluster.aws.checks import obstacles
from tune_ssl.cluster.aws.launch_file import LaunchFile
from tune_ssl.cluster.aws.stack import Stack
from tune_ssl.errors import InputError
from tune_ssl.wording import printable

LAUNCH_FILE = "cluster.yaml"


def cluster_setup(file: str | Path = LAUNCH_FILE, *, ssh_from: str | None = None, yes: bool = False) -> None:
    """Make the bucket, key, security group and role, and fill in the launch file. It asks first, unless `yes`."""
    with connected((launch := LaunchFile(file)).region) as session:
        has_changed = Stack(launch, session).set_up(ssh_from, functools.partial(_ask, yes))
    done = f"{file} is filled in" if has_changed else "Nothing had to change"
    print(printable(f"{done}. Next: `tune-ssl cluster check`, and `ray up {file}`."))


def cluster_check(file: str | Path = LAUNCH_FILE) -> list[str]:
    """What would make a search on that cluster wait for ever, each with its remedy."""
    with connected((launch := LaunchFile(file)).region) as session:
        return list(dict.fromkeys(obstacles(launch, session)))


def cluster_teardown(file: str | Path = LAUNCH_FILE, *, yes: bool = False) -> None:
    """Remove all that `cluster_setup` made, but for the bucket with the studies. It asks first, unless `yes`."""
    with connected((launch := LaunchFile(file)).region) as session:
        was_there = (stack := Stack(launch, session)).tear_down(functools.partial(_ask, yes))
    print(
        printable(f"Removed. The studies stay in s3://{stack.bucket}." if was_there else "There is nothing to remove.")
    )


def _ask(yes: bool, plan: str) -> None:
    print(printable(plan), flush=True)
    if not yes and not (sys.stdin.isatty() and input("Go on? [y/N] ").strip().lower() in ("y", "yes")):
        raise InputError("Nothing was changed. To go on without being asked, add --yes.")
