"""A sweep's estimate, progress line and summary. The clock is ours here: nothing is timed."""

from pathlib import Path

import pytest
from easyfirst.study.costs import Rates, Sizes, run_seconds
from helpers import ROOT

import sweep
from easyfirst.config import Config
from easyfirst.report.formats import summary
from easyfirst.study import forecast, progress, table_specs
from easyfirst.study.plans import Request, make_plan
from easyfirst.study.verdicts import load_tables
from easyfirst.study.workers import Job

NOTHING = Rates(0, 0, 0, 0, 0, 0, 0, 0)
SIZES = Sizes(train=100, val=7, decoded=[7, 9])


def test_an_estimate_counts_steps_validation_decoding_and_what_is_done():
    config = Config(epochs=6, batch_size=10, stage1_epochs=2)
    assert run_seconds(config, SIZES, NOTHING._replace(step=1)) == 60
    assert run_seconds(config, SIZES, NOTHING._replace(step=1), steps_done=45) == 15
    assert run_seconds(config, SIZES, NOTHING._replace(greedy=1, decode=10)) == 6 * 7 + 160
    assert run_seconds(Config(epochs=6, stage1_epochs=2, difficulty="random"), SIZES, NOTHING._replace(step=1)) == 72
    assert run_seconds(Config(retrieval=True), SIZES, NOTHING._replace(pair=1)) == 49 + 81


def test_a_student_waits_for_its_teacher_and_the_time_left_follows_the_runs_so_far(monkeypatch, capsys):
    jobs = [Job("t", Config(), seconds=100), Job("s", Config(), "t", 100), Job("v", Config(), seconds=50)]
    assert progress.span(jobs, {job.name: job.seconds for job in jobs}, 2) == 200
    now = [0.0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    shown = progress.Progress(jobs, 1, {"s": "table: Student, seed 1"}, Path("log"))
    shown.tick(jobs[:1])
    now[0] = 200
    for job in jobs[0], jobs[0]:
        shown.end(job, Path("folder"), "", "A notice.")
    shown.tick(jobs[1:2])
    assert capsys.readouterr().err == "A notice.\n1/3 runs, about 4.7 minutes left | table: Student, seed 1\n"
    assert Path("log").read_text().count("t took 3.3 minutes (folder)\nA notice.") == 2


@pytest.mark.parametrize(("hours", "warned"), [(0.01, False), (30, True)])
def test_weeks_on_a_cpu_come_with_smaller_choices(demo_data, monkeypatch, hours, warned):
    monkeypatch.setattr(forecast, "cores", lambda: 2)
    request = Request({"data": str(demo_data / "images"), "norms": str(demo_data / "norms.txt")}, demo=True, seeds=3)
    plans = [make_plan(table_specs.load(name), request, Path()) for name in ("concreteness_7", "demo_verdicts")]
    jobs = list(sweep.list_jobs(plans, reuse=False).values())
    assert "concreteness_7: Human norms, seed 2" in progress.labels(plans, jobs).values()
    for job in jobs:
        job.seconds = 3600 * hours
    text = forecast.forecast(plans, jobs, 2, on_cpu=True)
    assert text.startswith("24 runs to do: about 15 days" if warned else "24 runs to do: about 7.4 minutes")
    assert ("--seeds 1: about 5 days" in text) == ("--tables demo_verdicts: about 6 days" in text) == warned
    assert "Smaller" not in forecast.forecast(plans, jobs, 2, on_cpu=False)


def test_many_tables_end_in_a_line_each():
    tables = [table for table in load_tables(ROOT / "results/flickr8k") if "ladder" not in table.name]
    lines = summary(tables).splitlines()
    assert [line.split()[0] for line in lines[: len(tables)]] == [table.name for table in tables]
    assert len(lines) < 40 and "supported: " in summary(tables)
