import re
from pathlib import Path

import pytest
from commands import cli
from recordings import ROOT

from streamdenoise import DenoiseError
from streamdenoise.config_files import read_toml
from streamdenoise.live.settings import StationSettings
from streamdenoise.settings import Settings
from streamdenoise.training.config import TrainConfig


def settings_from(text, encoding="utf-8", **options):
    Path("c.toml").write_bytes(text.encode(encoding))
    return Settings.from_options("c.toml", **options)


def test_flags_override_the_file():
    settings = settings_from("strength = 0.5\ntemporal = false", strength=0.8, temporal=None)
    assert (settings.strength, settings.temporal) == (0.8, False)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(encoding):
    assert settings_from("# café\r\nstrength = 0.5\r\n", encoding).strength == 0.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("strenght = 1", "c.toml: unknown key 'strenght'; did you mean 'strength'?"),
        ("strength = 7", "c.toml: strength: should be less than or equal to 2, not 7"),
        ("strength = 0,5", "c.toml: not valid TOML"),
        ('start = "noon"', "such as 1:30.5"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(DenoiseError, match=re.escape(message)):
        settings_from(text)


@pytest.mark.parametrize("written", ["90.5", '"90.5"', '"1:30.5"', "00:01:30.5"])
def test_times(written):
    assert settings_from(f"start = {written}").start == 90.5


def test_the_reference_config_holds_every_key_at_its_default():
    reference = ROOT / "configs/default.toml"
    assert Settings.from_options(reference).model_dump() == Settings().model_dump()
    keys = re.findall(r"^(?:# )?(\w+) = ", reference.read_text(), re.MULTILINE)
    assert sorted(keys) == sorted(Settings.model_fields)


def test_help_states_the_real_defaults():
    text = " ".join(cli("run", "--help").out.split())
    for key in ("model", "strength", "radius", "crf", "preset"):
        stated = re.search(rf"--{key} .*?\[default: (\w+)\]", text)[1]
        assert stated == str(getattr(Settings(), key))


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/**/*.toml")), ids=lambda path: path.name)
def test_shipped_configs_are_valid(path):
    kinds = {"train": TrainConfig, "surveillance": StationSettings}
    kind = kinds.get(path.parent.name) or kinds.get(path.stem, Settings)
    assert kind.checked(read_toml(path)).model_fields_set
