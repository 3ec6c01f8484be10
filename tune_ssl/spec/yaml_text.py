"""The YAML of a space file, within limits and with every value left as text for the settings to judge."""

from pathlib import Path
from typing import Any

import yaml

from tune_ssl.errors import InputError

MAX_BYTES = 100_000
MAX_DEPTH = 12


class _Loader(yaml.BaseLoader):
    """The base loader guesses no types. PyYAML's guesses would make `1e-4` text and `010` eight."""

    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        mark = self.peek_event().start_mark
        if self.check_event(yaml.AliasEvent):
            raise yaml.MarkedYAMLError(
                problem="aliases (*name) are not supported; write the values out", problem_mark=mark
            )
        if self.depth >= MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"it is nested more than {MAX_DEPTH} deep", problem_mark=mark)
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        mapping: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key = str(self.construct_object(key_node)).lower()
            if key in mapping:
                raise yaml.MarkedYAMLError(
                    problem=f"'{key}' is given twice; keep one", problem_mark=key_node.start_mark
                )
            mapping[key] = self.construct_object(value_node, deep)
        return mapping


def read_yaml(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"it can't be read: {error.strerror}.") from error
    return parse_yaml(content)


def parse_yaml(content: bytes) -> Any:
    if len(content) > MAX_BYTES:
        raise InputError(f"it is larger than {MAX_BYTES:,} bytes. Use `range` and `points` for long lists.")
    try:
        return yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InputError(f"{line}{error.problem}. `tune-ssl spaces lr_dropout` prints a valid file.") from error
    except yaml.YAMLError as error:
        raise InputError(f"it is not YAML text; save it as UTF-8. {str(error).splitlines()[0]}") from error
