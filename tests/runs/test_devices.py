"""What can be known of CUDA without one: every model on a simulated device, and the settings that a GPU gets."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from easyfirst.runs.catalogue import MODELS
from helpers import ROOT

import sweep
import train
from easyfirst import devices
from easyfirst.config import FLOOR
from easyfirst.data.dataset import Dataset
from easyfirst.runs.names import run_name

GB = 1 << 30
SECOND_STAGES = {"self_critical": "lstm", "discriminators": "adv_inf"}


@pytest.fixture(scope="module")
def on_a_second_device(demo_data, language_models, tmp_path_factory):
    options = {name: {} for name in [*MODELS, "examples.my_model:Gated"] if name != FLOOR}
    options["language_model"] = {"language_model": str(language_models["gpt2"])}
    options["vltint"] = {"layers": 2, "hard_selection": True, "mish": True}
    options |= {
        stage: {"model": model, "second_stage": stage, "second_epochs": 3} for stage, model in SECOND_STAGES.items()
    }
    command = [sys.executable, ROOT / "tests/second_device.py", demo_data, json.dumps(options)]
    done = subprocess.run(command, cwd=tmp_path_factory.mktemp("twin"), capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    found = {result["case"]: result for result in map(json.loads, done.stdout.splitlines())}
    assert found.keys() == options.keys()
    return found


def test_every_model_trains_decodes_and_resumes_there_as_on_the_cpu(on_a_second_device):
    for name in on_a_second_device.keys() - SECOND_STAGES.keys():
        result = on_a_second_device[name]
        ours, on_cpu = result["losses"]
        assert len(ours) == 3 and ours == pytest.approx(on_cpu, rel=1e-4), name
        assert result["same_captions"] and result["resumes"] and result["is_random"], name


@pytest.mark.parametrize("stage", SECOND_STAGES)
def test_a_second_stage_trains_and_resumes_there(on_a_second_device, stage):
    """Its draws come from the device's own stream, so its losses need not be the CPU's."""
    result = on_a_second_device[stage]
    assert len(result["losses"][0]) == 3 and result["resumes"] and result["step"]["downloads"] > 0


def test_a_step_makes_few_uploads_and_never_waits(on_a_second_device):
    steps = {name: result["step"] for name, result in on_a_second_device.items() if name not in SECOND_STAGES}
    assert max(steps["lstm"]["uploads"], steps["every_step"]["uploads"]) <= 5 and steps["vltint"]["uploads"] <= 10
    assert not any(step["downloads"] for name, step in steps.items() if name != "language_model")


def flags():
    return (
        torch.backends.cuda.matmul.allow_tf32,
        torch.backends.cudnn.allow_tf32,
        torch.backends.cuda.cudnn_sdp_enabled(),
    )


@pytest.mark.parametrize(("precision", "tf32"), [("auto", True), ("float32", False), ("bf16", True)])
def test_only_a_gpus_training_steps_use_tf32(small, precision, tf32):
    config = small(precision=precision)
    trainer = train.Trainer(config, Dataset(config.data))
    devices.set_precision("float32")
    trainer.device = torch.device("cuda")
    with trainer._arithmetic(bf16=False):
        assert flags() == (tf32, tf32, False)
    assert flags() == (False, False, False)


def test_a_command_that_gets_a_gpu_starts_in_float32(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(devices, "_check_kernels", lambda index: None)
    torch.backends.cudnn.allow_tf32 = True
    torch.backends.cuda.enable_cudnn_sdp(True)
    devices.choose_device("cuda")
    assert flags() == (False, False, False)


def test_determinism_and_float32_leave_a_runs_identity_alone(small, monkeypatch):
    monkeypatch.delenv("CUBLAS_WORKSPACE_CONFIG", raising=False)
    config = small("activitynet", epochs=1)
    strict = replace(config, deterministic=True, precision="float32")
    assert run_name(strict, Dataset(config.data)) == run_name(config, Dataset(config.data))
    try:
        train.train(strict, quiet=True)
        assert torch.are_deterministic_algorithms_enabled()
    finally:
        devices.set_determinism(False)


@pytest.mark.parametrize(("cores", "run_bytes", "each"), [(32, GB, [8, 4]), (32, 20 * GB, [2, 1]), (6, GB, [3, 3])])
def test_a_gpu_gets_as_many_runs_as_its_memory_and_the_cores_allow(monkeypatch, cores, run_bytes, each):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: None)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: ([78 * GB, 10 * GB][device.index], 80 * GB))
    monkeypatch.setattr(devices, "_check_kernels", lambda index: None)
    monkeypatch.setattr(devices, "cores", lambda: cores)
    workers = sweep.worker_devices("cuda", None, run_bytes)
    assert [workers.count(f"cuda:{n}") for n in range(2)] == each and workers[:2] == ["cuda:0", "cuda:1"]
    assert len(sweep.worker_devices("cuda", 3, run_bytes)) == 3
