import subprocess
import sys

import pytest
from helpers import ROOT

from easyfirst.config import CONFIGS, KEYS, load_config, parse_overrides
from easyfirst.errors import UserError
from easyfirst.io import read_yaml
from easyfirst.study import table_specs


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("epoch=3", "Did you mean 'epochs'"),
        ("difficulty=concretness", "Did you mean 'concreteness'"),
        ("mish=ture", "Did you mean 'true'"),
        ("epochs=2.5", "whole number"),
        ("dropout=1", "below 1"),
        ("lr=nan", "must be a number"),
        ("seed", "key=value"),
        ("selection=soft", "needs difficulty=loss"),
    ],
)
def test_a_mistake_names_its_remedy(argument, message):
    with pytest.raises(UserError, match=message):
        load_config("coco_vanilla", parse_overrides([argument]))


def test_each_read_of_yaml_gives_the_files_present_content_and_a_copy_of_its_own(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text("set: {beam: 3}")
    read_yaml(path)["set"]["beam"] = 9
    assert (read_yaml(path), read_yaml(path, ["beam"])) == ({"set": {"beam": 3}}, {"set": {"beam": "3"}})
    path.write_text("set: {beam: 4}")
    assert read_yaml(path) == {"set": {"beam": 4}}


def test_overrides_beat_the_demo_which_beats_the_file_which_beats_its_base(tmp_path):
    (tmp_path / "mine.yaml").write_bytes(
        b"\xef\xbb\xbfbase: flickr8k_vanilla\r\nLR: 1e-3\r\nnoise: Ramp\r\nbeam: 3\r\n"
    )
    config = load_config("mine.yaml", parse_overrides(["beam=5", "splits=val"]))
    assert (config.width, config.lr, config.noise, config.beam, config.splits) == (256, 0.001, "ramp", 5, ("val",))
    assert (load_config("mine.yaml", demo=True).width, load_config("mine.yaml", {"width": 8}, True).width) == (48, 8)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lr: 1\nlr: 2", "appears twice"),
        ("base: mine", "its own base"),
        ("- a", "key: value"),
        ("a: " + "[" * 5000, "not valid YAML"),
        ("lr: [1]", "one value"),
    ],
)
def test_a_broken_file_is_named(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(UserError, match=f"mine.yaml.*{message}"):
        load_config("mine.yaml")


def test_short_runs_scale_their_schedules():
    spans = [
        (config.stage1, config.peak) for config in (load_config("coco_vanilla", {"epochs": n}) for n in (12, 30, 60))
    ]
    assert spans == [(2, 6), (5, 15), (5, 25)]


def test_every_bundled_config_and_table_loads():
    assert all(load_config(path, demo=demo).data for path in CONFIGS.glob("*.yaml") for demo in (False, True))
    assert sum(bool(table_specs.load(name).get("quotes")) for name in table_specs.bundled()) == 7 + 9


def test_the_manual_lists_every_key():
    page = (ROOT / "docs/config.md").read_text()
    assert [name for name in KEYS if f"`{name}`" not in page] == []


def test_a_new_pacing_is_one_line(tmp_path):
    line = '    "steep": lambda progress, start: start + (1 - start) * progress**2,\n'
    source = (ROOT / "curricula.py").read_text()
    (tmp_path / "curricula.py").write_text(source.replace('    "linear": lambda', line + '    "linear": lambda'))
    program = f"""
import sys; sys.path.append({str(ROOT)!r})

from easyfirst.config import load_config
from easyfirst.study.table_specs import comparison
config = load_config("coco_vanilla", {{"pacing": "Steep"}})
print(config.pacing, comparison("coco_vanilla", config, "image", ["norms+steep"])["rows"][1]["set"]["pacing"])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "steep steep\n"
