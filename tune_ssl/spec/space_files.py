"""Finding a space by name or path, and checking what its file says."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tune_ssl.errors import InputError, unknown
from tune_ssl.paths import local_path
from tune_ssl.spec.axis import Axis, parse_axis, parse_count
from tune_ssl.spec.catalog import PRESETS
from tune_ssl.spec.settings import CONFIGURATIONS, SETTING_NAMES, Value, parse_value
from tune_ssl.spec.space import ALGORITHMS, COMBINATIONS, FITTABLE, MAX_TRIALS, Design, Space
from tune_ssl.spec.yaml_text import read_yaml

MAX_SEEDS = 1000
MAX_DESIGNS = 100
DESIGN_KEYS = ("base", "fixed", "for_each", "axes", "combine", "seeds", "fit")
SPACE_KEYS = ("description", "algorithm", "samples", "include", *DESIGN_KEYS)


def built_in_spaces() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    # A wheel holds the folder inside the package, and a checkout beside it.
    folder = package / "search_spaces" if (package / "search_spaces").is_dir() else package.parent / "search_spaces"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def find_space(name: str | Path) -> Path:
    built_in = built_in_spaces()
    path = built_in.get(str(name), local_path(name))
    if not path.is_file():
        raise InputError(f"{unknown('space', name, built_in)} Or give a YAML file; there is none at that path.")
    return path


def load_space(source: str | Path | Mapping[str, Any], unnamed: str = "custom") -> Space:
    """A built-in space by name, a file, or a mapping with a file's keys."""
    if isinstance(source, Mapping):
        return _space(unnamed, source)
    path = find_space(source)
    with _within(str(path)):
        space = _space(path.stem, read_yaml(path))
    return space if str(source) in built_in_spaces() else replace(space, folder=path.absolute().parent)


@contextlib.contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _space(name: str, given: Any) -> Space:
    given = _mapping(given, SPACE_KEYS)
    own = {key: value for key, value in given.items() if key in DESIGN_KEYS and key != "fit"}
    fit = _fit(given)
    designs = [_design(own, fit)] if own or "include" not in given else []
    with _within("include"):
        for part in _listed(given["include"]) if "include" in given else []:
            if isinstance(part, str):
                included = load_space(_choice("built-in space", part, tuple(built_in_spaces())))
                designs += [design.fitting(fit, design.varied) for design in included.designs]
            else:
                designs.append(_design(_mapping(part, DESIGN_KEYS), fit))
    algorithm = _choice("algorithm", given.get("algorithm", Space.algorithm), ALGORITHMS)
    samples = parse_count("samples", given.get("samples", Space.samples), MAX_TRIALS)
    return Space(name, str(given.get("description", "")), tuple(designs), algorithm, samples)


def _fit(given: Mapping[str, Any]) -> tuple[str, ...]:
    with _within("fit"):
        return (
            tuple(_choice("setting to fit", each, FITTABLE) for each in _listed(given["fit"])) if "fit" in given else ()
        )


def _design(given: Mapping[str, Any], fit: tuple[str, ...]) -> Design:
    with _within("base"):
        bases = tuple(_base(base) for base in _listed(given.get("base", "sota")))
    sections = {section: _axes(section, given.get(section) or {}) for section in ("fixed", "for_each", "axes")}
    names = [name for axes in sections.values() for name in axes] + ["seed"] * ("seeds" in given)
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{repeated[0]} is given in two places. Keep one of them.")
    if listed := [name for name, axis in sections["fixed"].items() if len(axis.extremes) > 1]:
        raise InputError(f"fixed: {listed[0]} has several values. Give it one, or move it to axes.")

    combine = _choice("combine", given.get("combine", "full"), COMBINATIONS)
    seeds = tuple(range(parse_count("seeds", given.get("seeds", 3), MAX_SEEDS)))
    design = Design(
        bases, {}, {name: axis for name, axis in sections["axes"].items() if name != "seed"}, combine, seeds
    )
    for name, axis in (sections["fixed"] | sections["for_each"] | sections["axes"]).items():
        if name not in design.axes:
            design = design.with_axis(name, axis)
    return design.fitting(_fit(given) + fit, names)


def _base(given: Any) -> dict[str, Value]:
    """A named configuration or preset, or settings that may start `from` one."""
    settings = dict(_mapping({"from": given} if isinstance(given, str) else given, ("from", *SETTING_NAMES)))
    if "seed" in settings:
        raise InputError("a base has no seed. Give `seeds: N`, or list `seed` under for_each.")
    name = _choice("configuration", settings.pop("from", "sota"), (*CONFIGURATIONS, *PRESETS))
    start = CONFIGURATIONS.get(name) or CONFIGURATIONS["sota"] | {"preset": name}
    return start | {name: parse_value(name, value) for name, value in settings.items()}


def _axes(section: str, given: Any) -> dict[str, Axis]:
    axes = {}
    with _within(section):
        for name, values in _mapping(given, SETTING_NAMES).items():
            with _within(name):
                axes[name] = parse_axis(name, values)
    return axes


def _mapping(given: Any, keys: tuple[str, ...]) -> Mapping[str, Any]:
    if not isinstance(given, Mapping):
        found = repr(given)[:60] if given else "nothing"
        raise InputError(f"expected lines of `key: value` with keys such as {', '.join(keys[:6])}, but found {found}.")
    for key in given:
        if key not in keys:
            misplaced = " Settings go under fixed or axes." if key in SETTING_NAMES else ""
            raise InputError(unknown("key", key, keys) + misplaced)
    return given


def _listed(given: Any) -> list[Any]:
    listed = list(given) if isinstance(given, list | tuple) else [given]
    if not 1 <= len(listed) <= MAX_DESIGNS:
        raise InputError(f"it has {len(listed)} entries. Give it from 1 to {MAX_DESIGNS}.")
    return listed


def _choice(kind: str, given: object, valid: tuple[str, ...]) -> str:
    if (name := str(given).lower()) not in valid:
        raise InputError(unknown(kind, given, valid))
    return name
