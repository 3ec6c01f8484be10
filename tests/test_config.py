import re
from pathlib import Path

import pytest

from tune_ssl.errors import InputError
from tune_ssl.spec.settings import SETTING_NAMES, Settings, parse_value


@pytest.mark.parametrize(
    ("name", "given", "value"),
    [
        ("lr", "1e-4", 1e-4),
        ("pretext_size", "25k", 25_000),
        ("pretext_size", "25_000", 25_000),
        ("patience", "None", None),
        ("model", " GRU", "gru"),
        ("model", "./nets/Mine.py:Conv", "nets.Mine:Conv"),
        ("pretrained", "Owner/Net", "Owner/Net"),
        ("newsgroups", "20", 20),
    ],
)
def test_values_are_read_as_people_type_them(name, given, value):
    assert parse_value(name, given) == value


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("dropuot", 0.1, "Did you mean 'dropout'"),
        ("dropout", 2, "dropout takes a number from 0 to below 1"),
        ("masked_tokens", 513, "from 1 up to 512"),
        ("newsgroups", 17, "15, 20"),
        ("model", "mine.py", "module:Class"),
        ("model", "gur", "Did you mean 'gru'"),
        ("epochs", 2.5, "whole number"),
        ("epochs", True, "whole number"),
        ("lr", "nan", "above 0"),
        ("patience", 0, "or none"),
    ],
)
def test_a_bad_value_names_the_setting_and_what_works(name, given, message):
    with pytest.raises(InputError, match=message):
        parse_value(name, given)


def test_ids_follow_the_resolved_settings_and_stay_fixed():
    assert Settings(epochs=5).trial_id == Settings(epochs=5, pretrain_epochs=5).trial_id
    assert Settings(epochs=5).trial_id != Settings(epochs=5, pretrain_epochs=200).trial_id
    assert Settings(seed=3).configuration_id == Settings().configuration_id
    # Stored studies are resumed by these.
    assert Settings(epochs=2).trial_id == "ee3cd96a2668-0"


def test_the_manual_lists_every_setting():
    manual = (Path(__file__).parents[1] / "docs" / "settings.md").read_text()
    assert set(SETTING_NAMES) <= set(re.findall(r"^\| `(\w+)`", manual, re.MULTILINE))
