"""The wheel, built and used outside the checkout."""

import csv
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT

from easyfirst.cli import COMMANDS


@pytest.mark.slow
def test_the_wheel_runs_a_demo_table_and_keeps_to_its_own_name(tmp_path):
    pytest.importorskip("hatchling")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir=dist", ROOT], check=True)
    [wheel] = Path("dist").iterdir()
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[0].split("-")[0] for name in names} == {"easyfirst"}
    assert {f"easyfirst/flat/{path.name}" for path in ROOT.glob("*.py")} <= set(names)
    subprocess.run([*pip, "install", "--no-deps", "--target=site", wheel], check=True)

    def installed(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site"), "PATH": ""}
        return subprocess.run(arguments, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout

    shown = installed(sys.executable, "-c", "from easyfirst.flat import concreteness, curricula, models; print(models)")
    assert str(tmp_path / "site") in shown
    assert all(
        f"usage: {script}" in installed("site/bin/easyfirst", name, "--help") for name, script in COMMANDS.items()
    )
    installed(
        "site/bin/easyfirst", "run-all", "--demo", "--tables", "concreteness_5", "epochs=2", "--seeds=1", "--jobs=1"
    )
    np.save("photo.npy", np.ones(768))
    assert len(installed("site/bin/easyfirst", "caption", "photo.npy").split()) > 3
    rows = list(csv.DictReader(Path("results/demo/concreteness_5.csv").read_text().splitlines()))
    assert len(rows) == 4 and all(-1 < float(row["opposites"]) < 1 for row in rows)
