"""The promises about files: three stand alone, imports point one way, and stored formats keep opening."""

import ast
import json
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from helpers import ROOT

import train
from easyfirst import report
from easyfirst.config import load_config
from easyfirst.data.dataset import Dataset
from easyfirst.runs import decoding
from easyfirst.runs.checkpoints import load_checkpoint
from easyfirst.runs.folder import Run
from easyfirst.runs.names import run_name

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


@pytest.mark.parametrize("name", ["image", "pose", "video"])
def test_format_1_datasets_and_runs_open(name):
    shutil.copytree(STORED / name, name)
    dataset, run = Dataset(f"{name}/data"), Run(f"{name}/run")
    stored = json.loads(run.predictions("test").read_text())
    run.measures("test").unlink()
    decoding.decode(run, dataset, ["test"], "cpu")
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
