import itertools
from pathlib import Path

import pytest
import yaml

from tune_ssl.errors import InputError
from tune_ssl.spec.space_files import built_in_spaces, load_space
from tune_ssl.tuning.domain import Domain
from tune_ssl.tuning.request import Request


def from_text(text):
    Path("mine.yaml").write_text(text)
    return load_space("mine.yaml")


def values(space, name):
    return {getattr(configuration.settings, name) for configuration in space.grid()}


@pytest.mark.parametrize(
    ("name", "named", "distinct"),
    [
        ("configurations", 60, 60),
        ("as_published", 60, 60),
        ("data_size", 66, 66),
        ("one_at_a_time", 63, 63),
        ("two_at_a_time", 48, 48),
        ("thesis", 237, 219),
        ("lr_dropout", 60, 60),
    ],
)
def test_built_in_grids_have_the_thesis_s_trials(name, named, distinct):
    space = load_space(name)
    assert space.named_trials() == named
    for variant in space, space.shrunk():
        assert sum(len(configuration.seeds) for configuration in variant.grid()) == distinct


@pytest.mark.parametrize("name", built_in_spaces())
def test_the_space_in_study_yaml_reads_back(name):
    space = load_space(name)
    assert from_text(yaml.safe_dump(space.as_written())).designs == space.designs


def test_ranges_spread_into_points():
    space = from_text("axes:\n  lr: {log_range: [1e-4, 1e-2], points: 3}\n  epochs: {range: [1, 9], points: 3}")
    assert values(space, "lr") == {1e-4, 1e-3, 1e-2}
    assert values(space, "epochs") == {1, 5, 9}


def test_set_replaces_an_axis_and_stands_above_quick():
    changes = {"lr": 0.5, "model": ["gru", "seq2seq"], "epochs": [40, 50]}
    space = Request("lr_dropout", set=changes, quick=True, seeds=2).resolved_space
    assert (values(space, "lr"), values(space, "epochs"), values(space, "hidden_size")) == ({0.5}, {40, 50}, {64})
    assert space.named_trials() == 2 * 2 * 2 * 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("axis:\n  lr: [1]", "unknown key 'axis'. Did you mean 'axes'"),
        ("axes:\n  droput: [0.1]", "axes: unknown key 'droput'. Did you mean 'dropout'"),
        ("axes:\n  dropout: [0.1, 2]", "axes: dropout: dropout=2 is not valid"),
        ("lr: 0.1", "Settings go under fixed or axes"),
        ("base: soat", "Did you mean 'sota'"),
        ("combine: one-at-a-time", "Did you mean 'one_at_a_time'"),
        ("fixed: {lr: [1, 2]}", "move it to axes"),
        ("fixed: {lr: 1}\naxes: {lr: [1, 2]}", "lr is given in two places"),
        ("axes:\n  lr: [1]\n  lr: [2]", "line 3: 'lr' is given twice"),
        ("axes: {dropout: {log_range: [0, 0.5]}}", "must start above 0"),
        ("axes: {lr: {range: [2, 1]}}", "lowest, highest"),
        ("axes: {model: {range: [gru, seq2seq]}}", "List its values"),
        ("axes: {lr: []}", "has 0 values"),
        ("axes: {lr: [[1, 2]]}", "not valid"),
        ("seeds: 0", "from 1 to 1,000"),
        ("axes: [lr", "line 1"),
        ("", "found nothing"),
        ("a: &a [x, x]\nb: &b [*a, *a]\nc: [*b, *b]", "aliases"),
        ("[" * 5000, "nested more than"),
        ("#" * 200_000, "larger than"),
    ],
    ids=lambda text: text[:25],
)
def test_a_mistake_names_its_key_and_the_remedy(text, message):
    with pytest.raises(InputError, match=f"mine.yaml: .*{message}"):
        from_text(text)


def test_a_billion_points_are_refused_as_a_grid_and_can_be_sampled():
    axis = "{range: [1, 1000], points: 1000}"
    space = from_text(f"seeds: 1\naxes: {{hidden_size: {axis}, embedding_size: {axis}, batch_size: {axis}}}")
    with pytest.raises(InputError, match=r"1,000,000,000 trials.*--algorithm random"):
        space.grid()
    assert len({each.id for each in itertools.islice(Domain(space).shuffled(0), 50)}) == 50


@pytest.mark.parametrize("name", built_in_spaces())
def test_a_drawn_configuration_is_found_again_in_its_space(name):
    domain = Domain(load_space(name).shrunk())
    drawn = list(itertools.islice(domain.shuffled(1), 30))
    assert len({each.id for each in drawn}) == len(drawn) > 1
    for each in drawn:
        assert domain.at(domain.locate(each.settings)).id == each.id
        assert domain.locate(each.settings.replace(patience=7)) is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"algorithm": "optun"}, "Did you mean 'optuna'"),
        ({"samples": 5}, "add --algorithm"),
        ({"time_budget": "soon"}, "30m"),
        ({"time_budget": "1h30"}, "1h30m"),
        ({"seeds": 2, "set": {"seed": 1}}, "Give one of them"),
        ({"epochs": 2}, "Settings go in set"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Request.of("lr_dropout", options)


@pytest.mark.parametrize(
    ("given", "seconds"), [("30m", 1800), ("1h 30m", 5400), ("1.5h", 5400), (90, 90), ("2D", 172_800)]
)
def test_time_budgets(given, seconds):
    assert Request("lr_dropout", time_budget=given).budget_seconds == seconds
