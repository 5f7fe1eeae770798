"""Sweeps through the real command, on a small video table, whose scores other than METEOR need no Java."""

import csv
import json
import os
import random
import re
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
import yaml
from conftest import command, needs_java, run

from easyfirst import report, tables
from easyfirst.config import Config, load_config
from easyfirst.pool import Job, run_jobs
from easyfirst.runs import Run, load_checkpoint

ROWS = [{"name": "Plain"}, {"name": "Student", "use": "word_soft_loss"}, {"name": "Ramps", "use": ["noise", "dropout"]}]


def table_file(path, demo_data, rows=ROWS, **settings):
    small = {
        "data": str(demo_data / "activitynet"),
        "model": "vanilla",
        "subset": 32,
        "epochs": 5,
        "batch_size": 4,
        "lr": 0.02,
        "width": 16,
        "validate_steps": 10,
    }
    path.write_text(
        yaml.safe_dump(
            {
                "config": "activitynet_vltint",
                "set": small | {"device": "cpu", "threads": 1, "checkpoint_seconds": 0} | settings,
                "metrics": ["rouge_l_mart", "bleu1_mart", "meteor_mart"],
                "rows": rows,
                "figures": ["effects", "curves", "ramps", "paragraphs"],
                "claims": [{"claim": "The last row helps", "row": rows[-1]["name"]}],
            }
        )
    )
    return ["--demo", "--seeds=2", "--jobs=2", "--tables", path]


def csvs(folder=Path()):
    return {path.name: path.read_bytes() for path in (folder / "results/demo").glob("*.csv")}


def lines(name="small.csv"):
    return list(csv.DictReader((Path("results/demo") / name).read_text().splitlines()))


def about(path):
    """A file under /proc, or "" if its process or thread has just ended."""
    try:
        return Path("/proc", path).read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def descendants(pid):
    try:
        threads = list(Path(f"/proc/{pid}/task").iterdir())
    except (FileNotFoundError, ProcessLookupError):
        return []
    children = [int(child) for thread in threads for child in about(thread / "children").split()]
    return children + [grandchild for child in children for grandchild in descendants(child)]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def ended(pid):
    status = about(f"{pid}/status")
    return not status or "(zombie)" in status


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, demo_data):
    """The arguments of a small sweep, and the folder in which it ran undisturbed."""
    folder = tmp_path_factory.mktemp("unbroken")
    arguments = table_file(folder / "small.yaml", demo_data)
    assert (
        "Java is not installed"
        in run("sweep.py", *arguments, cwd=folder, env=os.environ | {"PATH": ""}).stderr.splitlines()[0]
    )
    return arguments, folder


def test_a_table_has_its_numbers_and_reasons_and_a_second_call_trains_nothing(unbroken, no_java, monkeypatch):
    arguments, folder = unbroken
    monkeypatch.chdir(folder)
    plain, student, _ = lines()
    assert (plain["rouge_l_mart_n"], plain["data"], plain["difference"]) == ("2", "demo", "") and float(
        plain["rouge_l_mart"]
    ) > 5
    assert float(student["low"]) < float(student["difference"]) < float(student["high"])
    assert float(student["difference"]) == pytest.approx(
        float(student["rouge_l_mart"]) - float(plain["rouge_l_mart"]), abs=2e-4
    )
    assert plain["meteor_mart"] == "" and "meteor_mart: Java is not installed" in plain["note"]
    assert [(claim["verdict"], claim["n"]) for claim in lines("claims.csv")] == [("inconclusive", "2")]
    before = csvs(), {path: path.stat().st_mtime_ns for path in folder.glob("runs/*/*/*.pt")}
    assert "6 runs, 0 to do" in run("sweep.py", *arguments).stderr
    assert before == (csvs(), {path: path.stat().st_mtime_ns for path in folder.glob("runs/*/*/*.pt")})


def test_tables_rebuild_from_stored_scores_alone_and_a_sweep_can_reuse_them(unbroken, no_java):
    arguments, folder = unbroken
    for part in ("plans", "scores"):
        shutil.copytree(folder / "results/demo" / part, Path("results/demo") / part)
    report.build(Path("results/demo"))
    assert csvs() == csvs(folder)
    listed = run("sweep.py", *arguments, "--reuse", "--list", "--seeds=3").stdout
    assert (
        len(re.findall(r"seed2021.* 40 steps", listed)) == 3
        and "3 runs to do" in listed
        and not list(Path().glob("runs/*/*/*.pt"))
    )


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="finds the sweep's workers through /proc")
def test_a_sweep_killed_at_random_moments_ends_the_same(unbroken, no_java):
    """Each kill comes a random time after new work appears on disk. EASYFIRST_KILLS sets how many there are."""
    (arguments, folder), pick = unbroken, random.Random(0)
    for _ in range(int(os.environ.get("EASYFIRST_KILLS", 3))):
        if len(list(Path().glob("runs/*/*/measures_test.json"))) == 6:  # all done: check, and start over
            run("sweep.py", *arguments)
            assert csvs() == csvs(folder)
            shutil.rmtree("runs"), shutil.rmtree("results")
        started = time.time()
        with subprocess.Popen(
            command("sweep.py", *arguments), start_new_session=True, stderr=subprocess.DEVNULL
        ) as sweep:
            wait_until(lambda: any(f.stat().st_mtime > started for f in Path().glob("runs/*/*/config.yaml")))  # noqa: B023
            time.sleep(pick.uniform(0, 4))
            workers = descendants(sweep.pid)
            os.killpg(
                sweep.pid, signal.SIGKILL
            ) if pick.random() < 0.7 else sweep.kill()  # all at once, or the parent alone
        wait_until(lambda: all(map(ended, workers)))  # noqa: B023
    run("sweep.py", *arguments)
    assert csvs() == csvs(folder)


def test_writes_that_fail_midway_fail_their_runs_and_resume_to_the_same_tables(unbroken, no_java):
    """A limit on file size stands in for a full disk: first checkpoints fit, and those with Adam's moments do not."""
    arguments, folder = unbroken
    limit = int(1.5 * next(folder.glob("runs/*/*/best.pt")).stat().st_size)
    run("sweep.py", *arguments, status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    plain, student, _ = lines()
    assert plain["rouge_l_mart"] == "" and "File too large" in plain["note"] and "its teacher" in student["note"]
    run("sweep.py", *arguments)
    assert csvs() == csvs(folder)


def test_two_sweeps_share_the_runs(unbroken, no_java):
    arguments, folder = unbroken
    sweeps = [
        subprocess.Popen(command("sweep.py", *arguments, "--jobs=1"), stderr=subprocess.DEVNULL) for _ in range(2)
    ]
    assert [sweep.wait() for sweep in sweeps] == [0, 0] and csvs() == csvs(folder)
    for log in folder.glob("runs/*/*/log.jsonl"):  # two trainers at once would both append
        assert log.relative_to(folder).read_text() == log.read_text()


@needs_java
@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="finds the sweep's workers through /proc")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_leaves_no_process_behind(stop, demo_data, tmp_path):
    rows = [{"name": "Quick"}, {"name": "Slow", "set": {"epochs": 10_000, "patience": 0}}]
    arguments = table_file(tmp_path / "small.yaml", demo_data, rows, checkpoint_seconds=999)

    def in_training():
        logs = [log for log in Path().glob("runs/*/*/log.jsonl") if '"loss"' in log.read_text()]
        return [Run(log.parent) for log in logs if Run(log.parent).config().epochs == 10_000]

    with subprocess.Popen(
        command("sweep.py", *arguments, "--seeds=1"), start_new_session=True, stderr=subprocess.PIPE, text=True
    ) as sweep:
        try:  # the two workers start in either order, so wait for Slow's steps as well as for Quick's scorer
            wait_until(in_training)
            wait_until(lambda: any("java" in about(f"{pid}/comm") for pid in descendants(sweep.pid)))
            others = descendants(sweep.pid)
        finally:  # Ctrl-C reaches the whole group
            os.killpg(sweep.pid, stop) if stop == signal.SIGINT else sweep.terminate()
        assert "Traceback" not in sweep.stderr.read()
    wait_until(lambda: all(map(ended, others)), 5)
    [slow] = in_training()
    assert sweep.returncode == 128 + stop and not slow.trained.exists()
    assert slow.last.stat().st_mtime >= slow.log.stat().st_mtime
    assert load_checkpoint(slow.last)["progress"]["step"] > 0  # no timed save was due


def _work(config):
    if config.seed == 1:
        os._exit(9)
    with Path("order").open("a") as file:
        file.write(str(config.seed))


def test_a_dead_worker_fails_only_its_run_and_its_students():
    jobs = [
        Job("student", Config(seed=3), "teacher"),
        Job("orphan", Config(seed=4), "dies"),
        Job("dies", Config(seed=1)),
        Job("teacher", Config(seed=2)),
    ]
    outcome = {job.name: problem for job, problem in run_jobs(jobs, ["cpu"], _work)}
    assert "status 9" in outcome.pop("dies") and "its teacher" in outcome.pop("orphan") and not any(outcome.values())
    assert Path("order").read_text() == "23"


def test_one_question_gets_its_controls():
    def rows(*chosen, config="flickr8k_vanilla"):
        return [row["name"] for row in tables.comparison(config, load_config(config), "image", chosen)["rows"]]

    assert rows() == ["vanilla", "concreteness", "concreteness, reversed", "concreteness, random order"]
    assert rows("noise+dropout") == ["vanilla", "noise+dropout", "noise+dropout, fixed noise"]
    assert rows(config="coco_norms")[1:3] == ["as configured", "as configured, reversed"]
    _, tried, _, control = tables.comparison("own_images", Config(), "image", ["norms+root+dropout"])["rows"]
    assert control["set"] == tried["set"] | {"difficulty": "random"}


@pytest.mark.skipif(
    not os.environ.get("EASYFIRST_SLURM"), reason="set EASYFIRST_SLURM=1, as root on Debian, to install and start Slurm"
)
def test_a_table_through_slurm_equals_the_local_one(demo_data, tmp_path):
    arguments, script = table_file(tmp_path / "small.yaml", demo_data), Path(__file__).with_name("local_slurm.sh")
    for name in ("local", "through slurm"):
        (tmp_path / name).mkdir()
    run("sweep.py", *arguments, cwd="local")
    subprocess.run(
        ["bash", script, tmp_path / "cluster", *command("sweep.py", *arguments, "--slurm", "--wait")],
        cwd="through slurm",
        check=True,
    )
    assert csvs(Path("through slurm")) == csvs(Path("local"))
    assert sorted(len(json.loads(path.read_text())) for path in Path().glob("through slurm/runs/slurm/*.json")) == [
        2,
        2,
        2,
    ]
