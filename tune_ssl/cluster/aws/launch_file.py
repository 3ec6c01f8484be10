"""Reading `cluster.yaml`, and filling in its marked lines without losing the rest of its text."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from tune_ssl.errors import InputError
from tune_ssl.paths import StoragePath, local_path

UNFILLED, FILLED = "!CHANGE_ME ", "  # from `cluster setup`"
STUDIES = "-"
"""The key of the one marked line that is an item of a list."""
_OURS = re.compile(rf"^( *(\w+(?=:)|-):? )(?:{UNFILLED}(.*)|(.*){re.escape(FILLED)})$", re.MULTILINE)


class LaunchFile:
    """A line that the user has filled in by hand has neither mark, and is never changed."""

    def __init__(self, path: str | Path):
        self.path = local_path(path)
        try:
            self._text = self.path.read_text("utf-8")
            self.config = config = yaml.safe_load(self._text.replace(UNFILLED, ""))
            self.name, self.region = str(config["cluster_name"]), str(config["provider"]["region"])
            self.nodes: dict[str, Any] = config["available_node_types"]
            self.instance_types = sorted({node["node_config"]["InstanceType"] for node in self.nodes.values()})
        except FileNotFoundError:
            raise InputError(f"There is no {path} here. Run this in the checkout, or name the file.") from None
        except (OSError, ValueError, KeyError, TypeError, AttributeError, yaml.YAMLError) as error:
            raise InputError(f"{path} is no launch file for AWS ({error}). Start from cluster.yaml.") from error

    @property
    def unfilled(self) -> list[str]:
        return [line[2] for line in _OURS.finditer(self._text) if line[3] is not None]

    def value(self, key: str) -> Any:
        """Of the head's node config, unless it is still to be filled in."""
        return None if key in self.unfilled else self.nodes[self.config["head_node_type"]]["node_config"].get(key)

    def fill(self, values: Mapping[str, Any]) -> bool:
        """Say whether that changed the file."""
        text = _OURS.sub(lambda line: f"{line[1]}{json.dumps(values[line[2]])}{FILLED}", self._text)
        if has_changed := text != self._text:
            StoragePath.of(self.path).write(text.encode())
        return has_changed

    def forget(self) -> None:
        """Take the lines that were filled in as unfilled. They may be of another region or account."""
        self._text = _OURS.sub(lambda line: f"{line[1]}{UNFILLED}{line[3] or line[4]}", self._text)

    def unfill(self) -> None:
        self.forget()
        StoragePath.of(self.path).write(self._text.encode())
