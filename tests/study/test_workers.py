"""The pool of workers, and Slurm's arrays."""

import subprocess
import sys
from multiprocessing import Pipe
from pathlib import Path

import pytest
import torch
from helpers import dump, pretend_edited

import train
from easyfirst.errors import UserError
from easyfirst.io import locked, read_json
from easyfirst.study import serving, slurm, workers
from easyfirst.study.forecast import span
from easyfirst.study.jobs import Job, list_jobs
from easyfirst.study.serving import Answer
from easyfirst.study.workers import Pool, Worker


@pytest.mark.parametrize(("cores", "jobs", "each"), [(32, None, [4, 4]), (6, None, [3, 3]), (32, 3, [2, 1])])
def test_workers_are_shared_out_without_touching_a_gpu(monkeypatch, cores, jobs, each):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "_lazy_init", lambda: pytest.fail("the sweep itself started CUDA"))
    monkeypatch.setattr(workers, "cores", lambda: cores)
    devices = workers.worker_devices("cuda", jobs)
    assert [devices.count(f"cuda:{n}") for n in range(2)] == each


@pytest.mark.parametrize(
    "message", ["CUDA out of memory. Tried to allocate", "CUDA-capable device is busy or unavailable"]
)
def test_a_worker_asks_for_fewer_workers_when_its_gpu_has_no_room(small, message):
    def fail(*_):
        raise RuntimeError(message)

    assert serving.carry_out(serving.order_for([small()]), fail, fail).retry == "with fewer workers"


def test_a_worker_refuses_code_that_changed_after_the_sweep_began(small, monkeypatch):
    order = serving.order_for([small()])
    pretend_edited(monkeypatch, "models.py")
    assert "models.py was edited" in serving.carry_out(order, train.train, None).problem and not Path("runs").exists()


@pytest.mark.parametrize(("room", "problems"), [(2, [""] * 5), (0, ["out of memory"] * 5)])
def test_a_run_without_room_starts_again_with_fewer_workers(monkeypatch, room, problems):
    pool = Pool(["cuda:0"] * 4)

    def start(worker, job, threads, is_trial):
        worker.connection, theirs = Pipe()
        worker.job = job
        fits = sum(bool(each.job) for each in pool.workers) <= room
        theirs.send(Answer() if fits else Answer("out of memory", "with fewer workers"))

    def answer(worker):
        worker.job = None
        return worker.connection.recv()

    monkeypatch.setattr(Worker, "start", start)
    monkeypatch.setattr(Worker, "answer", answer)
    assert [answer.problem for _, answer in pool.run([Job(None, str(n)) for n in range(5)])] == problems
    assert len(pool.workers) == max(room, 1)


def test_a_worker_that_misses_a_signal_is_asked_again_and_not_killed():
    deaf_once = "signal(SIGTERM, lambda *_: signal(SIGTERM, lambda *_: exit(7))); print(flush=True); time.sleep(60)"
    command = [sys.executable, "-c", f"import time; from signal import *; {deaf_once}"]
    with Pool(["cpu"]) as pool:
        process = pool.workers[0].process = subprocess.Popen(command, stdout=subprocess.PIPE)
        process.stdout.readline()
    assert process.returncode == 7


def test_the_estimate_lets_no_student_start_before_its_teacher_ends():
    teacher = Job(None, "teacher")
    seconds = {Job(None, "student", after=[teacher]): 5, teacher: 10, Job(None, "other"): 4}
    assert [span(seconds, count) for count in (1, 3)] == [19, 15]


@pytest.fixture
def queue(monkeypatch):
    """Stand-ins for sbatch, which takes LIMIT jobs, and scancel. Returns a reader of their calls."""
    scripts = {
        "sbatch": 'echo "$@" >> calls; n=$(wc -l < calls); [ "$n" -le "$LIMIT" ] && echo "$n" || echo "too many" >&2',
        "scancel": 'echo cancel "$@" >> calls',
    }
    for name, script in scripts.items():
        Path(name).write_text(f"#!/bin/sh\n{script}\n")
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()), prepend=":")
    return lambda: Path("calls").read_text().splitlines()


def test_slurm_packs_tasks_spares_the_tables_a_gpu_and_leaves_nothing_after_a_refusal(queue, small, monkeypatch):
    configs = [*(small(seed=n) for n in range(5)), small(difficulty="loss")]
    jobs = list_jobs((config, "") for config in configs)
    monkeypatch.setenv("LIMIT", "4")
    slurm.submit(jobs, Path("runs"), [], "--gres gpu:1 -t 5 --gpus=1 -G2", False, 2)
    assert "--array=0-1" in queue()[1] and "--gres gpu:1" in queue()[1] and queue()[2].endswith("afterany:1")
    assert queue()[3].endswith(".out -t 5 --dependency=afterany:1:2:3")
    tasks = read_json(next(Path("runs/slurm").glob("runs-*")))
    assert [[job["configs"][0]["seed"] for job in task] for task in tasks] == [[1, 3], [2, 4]]
    monkeypatch.setenv("LIMIT", "6")
    with pytest.raises(UserError, match="too many\nNothing of this sweep is left"):
        slurm.submit(jobs, Path("runs"), [], "", False)
    assert queue()[-1] == "cancel 5 6"


def test_slurms_arithmetic_follows_what_the_jobs_ask_for():
    asked = [("--gpus=1 -t 5", "auto"), ("-t 5", "auto"), ("-t 5", "cuda"), ("--gpus=1", "cpu")]
    assert [slurm.precision(*each) for each in asked] == ["tf32", "float32", "tf32", "float32"]


def test_a_slurm_task_does_not_wait_for_a_busy_teacher(small, monkeypatch):
    teacher, *jobs = list_jobs((config, "") for config in (small(difficulty="loss", epochs=1), small(epochs=1, seed=3)))
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "0")
    with locked(teacher.run.lock):
        assert serving.run_task(dump(Path("task.json"), [list(map(slurm._task, jobs))]), train.train) == 1
    assert [job.run.trained.exists() for job in jobs] == [False, True]
