"""Nothing old, damaged or identical passes for a new result. The commands run in this process."""

import csv
import errno
import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import yaml
from helpers import dump, stored_run

import sweep
import train
from easyfirst import devices, report
from easyfirst.config import load_config
from easyfirst.data.dataset import Dataset
from easyfirst.errors import UserError
from easyfirst.io import locked
from easyfirst.metrics.predictions import score
from easyfirst.metrics.reported import Scorer
from easyfirst.runs import code, idle
from easyfirst.runs.checkpoints import load_checkpoint
from easyfirst.study import slurm, table_specs
from easyfirst.study.earlier import write_plan
from easyfirst.study.plans import Plan
from easyfirst.study.workers import Job

TINY = {"base": "activitynet_vanilla", "width": 8, "heads": 2, "layers": 1, "epochs": 2, "subset": 8, "video_slots": 8}


@pytest.fixture
def call(demo_data, monkeypatch, capsys, no_java):
    """Run train.py or sweep.py on a tiny video config, and return what it said."""
    shutil.copytree(demo_data / "activitynet", "data")
    Path("tiny.yaml").write_text(yaml.safe_dump(TINY | {"data": "data", "min_count": 1, "max_length": 4, "lr": 0.02}))

    def here(jobs, devices, work, tick):
        for job in jobs:
            work(job.config)
            yield job, ""

    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", ["script", *arguments])
        assert not script.main()
        return capsys.readouterr().err

    monkeypatch.setattr(sweep, "run_jobs", here)
    monkeypatch.setattr(sweep, "open_data", Dataset)
    monkeypatch.setattr("easyfirst.report.figures.draw", lambda *_: [])
    return run


def table(name, *rows):
    rows = [{"name": "Plain"}, *rows]
    Path(f"{name}.yaml").write_text(yaml.safe_dump({"config": "tiny.yaml", "metrics": ["rouge_l_mart"], "rows": rows}))
    return f"--tables={name}.yaml"


def lines(name):
    return list(csv.DictReader(Path(f"results/demo/{name}.csv").read_text().splitlines()))


def test_an_edit_is_reported_and_fresh_trains_again_and_keeps_the_old_run(call, monkeypatch):
    assert "other code" not in call(sweep, table("t"))
    [old] = Path("runs").glob("*/*/best.pt")
    monkeypatch.setitem(code.CODE, "models.py", "edited")
    for arguments in ([], ["--reuse"]):
        assert "1 run was made by other code: models.py" in call(sweep, table("t"), *arguments)
        assert "other code" in lines("t")[0]["note"]
    assert "--fresh" in call(train, "--config=tiny.yaml")
    assert "1 to do" in call(sweep, table("t"), "--fresh")
    assert "other code" not in lines("t")[0]["note"] + call(sweep, table("t"))
    assert old.exists() and (old.parent / "replaced1/best.pt").exists()


def test_stored_scores_fill_a_table_whose_runs_are_gone(call):
    call(sweep, table("t"))
    before = lines("t")
    shutil.rmtree("runs")
    call(sweep, table("t"), "--no-train")
    assert lines("t") == before and before[0]["rouge_l_mart"]


def test_a_second_comparison_keeps_the_first_and_mish_is_compared_with_no_mish(call):
    call(sweep, "--config=tiny.yaml", "--compare", "dropout")
    said = call(sweep, "--config=tiny.yaml", "mish=true", "--compare", "mish")
    assert "kept as compare_tiny_earlier1" in said and "same runs" not in said
    assert [lines(name)[1]["row"] for name in ("compare_tiny_earlier1", "compare_tiny")] == ["dropout", "mish"]
    assert lines("compare_tiny")[1]["difference"]


def test_rows_that_train_alike_are_announced_trained_once_and_not_compared(call):
    said = call(
        sweep, table("t", {"name": "Root", "use": "root"}, {"name": "Own", "set": {"beam": 7}}), "teacher=whole"
    )
    assert "teacher has no effect here: it needs difficulty=loss" in said and "Own: beam has no effect" in said
    assert said.index("'Plain' and 'Own' are the same runs") < said.index("1 run, 1 to do")
    assert [(line["difference"], "Trains exactly as" in line["note"]) for line in lines("t")[1:]] == [("", True)] * 2


@pytest.mark.parametrize(
    ("dataset", "values"),
    [
        ("images", {"mish": True, "layers": 3, "label_smoothing": 0.3, "image_gain": 2, "frame_stride": 1, "heads": 2}),
        ("images", {"pacing": "root", "noise_max": 2, "dropout_max": 0.1, "max_events": 1, "ramp_epochs": 1}),
        ("images", {"difficulty": "random", "stage1_epochs": 0.01}),
        ("activitynet", {"scheduled_sampling": 0.5, "captions_per_item": 2, "lr_decay": 0.1, "speech_words": 1}),
    ],
)
def test_keys_called_idle_do_change_nothing(small, dataset, values):
    configs = [small(dataset), small(dataset, **values)]
    data = Dataset(configs[0].data)
    assert idle.effective(configs[0], data) == idle.effective(configs[1], data)
    losses = []
    for config in configs:
        trainer = train.Trainer(config, data)
        trainer.advance(3, [])
        losses.append(trainer.progress.unlogged)
    assert losses[0] == losses[1]


def test_tables_of_other_data_and_rows_of_other_references_are_marked():
    rows = [{"row": name, "size": None, "note": "", "paper": {}, "reason": "", "runs": [[name]]} for name in "abc"]
    for name, references in zip("abc", "xxy", strict=True):
        dump(Path(f"r/scores/{name}.json"), stored_run(1, references=references) | {"settings": {"data": "old"}})
    plan = {"format": 1, "name": "t", "title": "", "kind": "scores", "metrics": ["cider"], "compare_on": "cider"}
    plan |= {"baseline": "a", "claims": [], "figures": [], "split": "test", "data": "d", "notes": [], "problems": {}}
    dump(Path("r/plans/t.json"), plan | {"lines": rows})
    for fingerprint in ("old", "new"):
        dump(Path("r/data.json"), {"fingerprint": fingerprint})
        page = report.build(Path("r")).read_text()
        _, same, other = csv.DictReader(Path("r/t.csv").read_text().splitlines())
        assert ("earlier version" in page) == ("earlier version" in same["note"]) == (fingerprint == "new")
    assert same["difference"] and not other["difference"] and "different references" in other["note"]


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def test_damage_is_noticed_and_a_cache_is_made_again(small, demo_data):
    shutil.copytree(demo_data / "images", "data")
    config = small(data="data", difficulty="concreteness", epochs=1)
    run = train.train(config, quiet=True)
    [cache] = Path("runs").glob("*/cache/*.npy")
    sound = cache.read_bytes()
    flip_a_bit(cache)
    train.Trainer(config, Dataset("data"))
    assert cache.read_bytes() == sound
    weights = load_checkpoint(run.best)["weights"]["output.weight"].numpy().tobytes()
    run.best.write_bytes(run.best.read_bytes().replace(weights, bytes(len(weights))))
    with pytest.raises(UserError, match="best.pt is damaged.*--fresh"):
        load_checkpoint(run.best)
    flip_a_bit(Path("data/features.npy"))
    with pytest.raises(UserError, match="features.npy is damaged"):
        train.train(replace(config, seed=1), quiet=True)


def test_a_table_cannot_take_the_name_of_the_reports_own_file():
    with pytest.raises(UserError, match="Rename the table"):
        table_specs.load(table("Claims").partition("=")[2])


def test_yaml_values_mean_what_they_say():
    Path("c.yaml").write_text("base: coco_vanilla\nseed: 010\nout: 1.10\nstandardise: yes\nnorms: no")
    config = load_config("c.yaml")
    assert (config.seed, config.out, config.standardise, config.norms) == (10, "1.10", True, "no")
    Path("t.yaml").write_text(
        "config: c.yaml\nmetrics: [cider]\nseeds: 010\nrows: [{name: no}, {name: 0.10, set: {seed: 011}}]"
    )
    spec = table_specs.load("t.yaml")
    assert (spec["seeds"], [row["name"] for row in spec["rows"]], spec["rows"][1]["set"]) == (
        10,
        ["no", "0.10"],
        {"seed": 11},
    )


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BOMB, "limit of 100,000 values"),
        ("base: &a [*a]", "limit of 100,000 values"),
        ("lr: 1\nLR: 2", "appears twice"),
        ("beam: 1e6", "below 1001"),
        ("max_words: 1e30", "below 2147483648"),
    ],
)
def test_absurd_configs_are_refused_with_the_limit(text, message):
    Path("c.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        load_config("c.yaml")


def test_workers_keep_within_torchs_thread_limit(monkeypatch):
    monkeypatch.setattr(devices, "cores", lambda: 16)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)  # as OMP_NUM_THREADS=3 makes it
    assert [devices.threads_each(workers) for workers in (1, 8, 32)] == [3, 2, 1]


@pytest.mark.parametrize(("name", "announced"), [("auto", True), ("cpu", False)])
def test_a_gpu_that_torch_cannot_use_is_announced(name, announced, monkeypatch, capsys):
    monkeypatch.setattr(devices, "_gpu_present", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    devices._announce_unusable_gpu.cache_clear()
    assert devices.choose_device(name).type == "cpu"
    assert ("cannot use it" in capsys.readouterr().err) == announced


def test_a_gpu_older_than_torchs_build_is_refused(monkeypatch):
    facts = {"is_available": True, "device_count": 1, "get_device_capability": (7, 0), "get_device_name": "V100"}
    for name, value in (facts | {"get_arch_list": ["sm_75", "sm_120"]}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, value=value: value)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    with pytest.raises(UserError, match="no code for the V100"):
        devices.choose_device("auto")


def test_a_file_system_without_locks_is_explained(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", refuse)
    with pytest.raises(UserError, match="cannot lock files"), locked(Path("a/.lock")):
        pass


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
    jobs = [Job(str(n), small(seed=n), "0" if n == 5 else None) for n in range(6)]
    monkeypatch.setenv("LIMIT", "4")
    slurm.submit(jobs, Path("runs"), [], "--gres gpu:1 -t 5 --gpus=1 -G2", False, 2)
    assert "--array=0-1" in queue()[1] and "--gres gpu:1" in queue()[1]
    assert queue()[3].endswith(".out -t 5 --dependency=afterany:1:2:3")
    tasks = json.loads(next(Path("runs/slurm").glob("runs-*")).read_text())
    assert [[config["seed"] for config in task] for task in tasks] == [[1, 3], [2, 4]]
    monkeypatch.setenv("LIMIT", "6")
    with pytest.raises(UserError, match="too many\nNothing of this sweep is left"):
        slurm.submit(jobs, Path("runs"), [], "", False)
    assert queue()[-1] == "cancel 5 6"


def test_a_slurm_task_does_not_wait_for_a_busy_teacher(small, monkeypatch):
    student, other = small(difficulty="loss", epochs=1), small(epochs=1, seed=3)
    dataset = Dataset(student.data)
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "0")
    with locked(train.Run.of(student.teacher_config(), dataset).lock):
        assert sweep.run_task(dump(Path("task.json"), [[student.plain(), other.plain()]])) == 1
    assert [train.Run.of(config, dataset).trained.exists() for config in (student, other)] == [False, True]


def test_empty_predictions_are_counted_and_rows_on_other_data_are_not_called_outdated():
    with Scorer(meteor=False) as scorer:
        _, facts = score({"a": [" "], "b": ["a dog"]}, {"a": ["a cat"], "b": ["a dog"]}, ["mart"], scorer)
    dump(Path("r/scores/a.json"), stored_run(1, **facts) | {"settings": {"data": "other"}})
    plan = {"format": 1, "name": "t", "title": "", "kind": "scores", "metrics": ["cider"], "compare_on": "cider"}
    plan |= {"baseline": "a", "claims": [], "figures": [], "split": "test", "data": "d", "notes": [], "problems": {}}
    plan["lines"] = [{"row": "a", "size": None, "note": "", "paper": {}, "reason": "", "runs": [["a"]]}]
    write_plan(Plan(Path("r"), plan), "the folder's")
    page = report.build(Path("r")).read_text()
    assert "1 run had empty predictions, up to 1 each" in page and "earlier version" not in page
