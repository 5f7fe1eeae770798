"""The promises about files: three stand alone, imports point one way, and stored formats keep opening."""

import ast
import importlib
import inspect
import json
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from conftest import ROOT

import evaluate
import models
import train
from easyfirst import report
from easyfirst.config import load_config
from easyfirst.data import batches
from easyfirst.data.dataset import Dataset
from easyfirst.files import digest
from easyfirst.moved import MOVED
from easyfirst.runs import Run, load_checkpoint, run_name

SCRIPTS = {path.stem for path in ROOT.glob("*.py")} | {"baselines", "experiment"}
STAGES = ["data", "scoring", "runs", "study", "report"]
STORED = ROOT / "tests/stored/7ed8e01"


def imported(path):
    nodes = list(ast.walk(ast.parse(path.read_text())))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    return {name.split(".")[0] for name in names + [node.module for node in nodes if isinstance(node, ast.ImportFrom)]}


@pytest.mark.parametrize("name", ["models", "curricula", "concreteness"])
def test_a_copied_file_runs_its_usage_example_alone(name):
    path = Path(shutil.copy(ROOT / f"{name}.py", "."))
    assert imported(path) - sys.stdlib_module_names <= {"torch", "numpy", "annoy"}
    paragraphs = ast.get_docstring(ast.parse(path.read_text())).split("A batch has one scene")[0].splitlines()
    example = textwrap.dedent("\n".join(line for line in paragraphs if line.startswith("    ")))
    assert f"from {name} import" in example
    subprocess.run([sys.executable, "-E", "-c", example], check=True)


def test_the_package_imports_no_script():
    assert not {name for path in (ROOT / "easyfirst").rglob("*.py") for name in imported(path)} & SCRIPTS


def stages_imported(path):
    nodes = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)]
    names = [f"{node.module}.{alias.name}".split(".") for node in nodes for alias in node.names]
    return {name[1] for name in names if name[0] == "easyfirst"}


def test_a_stage_imports_only_earlier_ones_by_their_present_names():
    package = ROOT / "easyfirst"
    assert len(list(package.glob("*.py"))) <= 10
    for path in package.rglob("*.py"):
        stage = path.relative_to(package).parts[0]
        later = STAGES[STAGES.index(stage) + 1 :] if stage in STAGES else STAGES
        assert not stages_imported(path) & {*later, *MOVED}, path


def test_models_and_batches_agree_on_a_scene():
    assert repr(batches.Scenes.__annotations__).replace("easyfirst.data.batches", "models") == repr(
        models.Scenes.__annotations__
    )


INTERFACE = json.loads((STORED / "interface.json").read_text())


@pytest.mark.parametrize("module", INTERFACE)
def test_every_public_name_and_argument_of_the_release_remains(module):
    """interface.json lists each module's names, with their arguments in order. Those after * are keywords."""
    for name, arguments in INTERFACE[module].items():
        found = importlib.import_module(module)
        for part in name.split("."):
            found = getattr(found, part)
        if arguments is None:
            continue
        now = {key: value for key, value in inspect.signature(found).parameters.items() if key != "self"}
        ordered = arguments[: arguments.index("*")] if "*" in arguments else arguments
        assert list(now)[: len(ordered)] == ordered, name
        assert set(arguments) - {"*"} <= now.keys(), name
        added = [value for key, value in now.items() if key not in arguments]
        assert all(p.default is not p.empty or p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in added), name


def test_a_moved_module_is_one_object_under_both_names():
    for old, new in (("pool", "study.workers"), ("readers.subtitles", "data.readers.subtitles")):
        assert importlib.import_module(f"easyfirst.{old}") is importlib.import_module(f"easyfirst.{new}")
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("easyfirst.readers.absent")


def test_the_released_configs_keep_their_identity():
    """identities.json has a digest of each one's settings, without and with --demo."""
    now = {"own_images": "own_images_lstm"}  # own_images is a starting point, and follows the best recipe
    released = json.loads((STORED / "identities.json").read_text())
    as_released = {"corrected": False, "batch_size": 16}
    for name in ("activitynet_vanilla", "youcook2_vanilla", "activitynet_xl", "activitynet_xlrg"):
        assert [digest(load_config(name, as_released, demo).settings()) for demo in (False, True)] == released.pop(name)
    assert {
        name: [digest(load_config(now.get(name, name), demo=demo).settings()) for demo in (False, True)]
        for name in released
    } == released


@pytest.mark.parametrize("name", ["image", "pose", "video"])
def test_format_1_datasets_and_runs_open(name):
    shutil.copytree(STORED / name, name)
    dataset, run = Dataset(f"{name}/data"), Run(f"{name}/run")
    stored = json.loads(run.predictions("test").read_text())
    run.measures("test").unlink()
    evaluate.decode(run, dataset, ["test"], "cpu")
    assert json.loads(run.predictions("test").read_text()) == stored
    config = load_config(run.folder / "config.yaml", {"data": dataset.folder, "out": run.folder})
    assert (STORED / "results/scores" / f"{run_name(config, dataset)}.json").exists()
    run.trained.unlink()
    train.train(config, quiet=True)  # resumes from the last checkpoint, which is at the end
    assert (
        json.loads(run.trained.read_text())["log"] == load_checkpoint(STORED / name / "run/last.pt")["progress"]["log"]
    )


@pytest.mark.parametrize(
    "folder",
    [STORED / "results", *(ROOT / "results" / name for name in ("flickr8k", "charades", "mocap", "youcook2_speech"))],
    ids=lambda path: path.name,
)
def test_stored_results_rebuild_their_tables(folder, monkeypatch):
    monkeypatch.setattr("easyfirst.report.figures.draw", lambda *_: [])
    for part in ("plans", "scores"):
        shutil.copytree(folder / part, Path("copy") / part)
    report.build(Path("copy"))
    assert {p.name: p.read_text() for p in Path("copy").glob("*.csv")} == {
        p.name: p.read_text() for p in folder.glob("*.csv")
    }
