"""The shipped cluster files, edited as a user would."""

import re
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[1]
AWS, OWN_MACHINES = ROOT / "cluster.yaml", ROOT / "docs" / "own-machines.yaml"


def edited(path, values=None, leave=None):
    """The file without its marks, but for the one numbered `leave`. `values` replaces the marked examples."""
    numbers = iter(range(100))

    def edit(mark):
        if next(numbers) == leave:
            return mark[0]
        line = mark[2]
        for example, value in (values or {}).items():
            line = line.replace(example, str(value))
        return mark[1] + line

    return re.sub(r"^([^#\n]*)!CHANGE_ME (.*)$", edit, path.read_text(), flags=re.MULTILINE)


def config_of(path, values=None):
    return yaml.safe_load(edited(path, values))
