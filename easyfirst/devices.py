"""Choosing a device, and describing it."""

from __future__ import annotations

import functools
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from easyfirst.errors import UserError, log, unknown


def hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{name[1] if name else platform.machine()} CPU, threads: {torch.get_num_threads()}"


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def threads_each(workers: int) -> int:
    """A worker's share of the cores, within the limit that OMP_NUM_THREADS or MKL_NUM_THREADS gives torch."""
    return max(1, min(cores() // workers, torch.get_num_threads()))


def _gpu_present() -> bool:
    """Whether NVIDIA's driver shows a GPU that the user has not hidden."""
    return os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1") and any(Path("/dev").glob("nvidia[0-9]*"))


@functools.cache
def _announce_unusable_gpu() -> None:
    if _gpu_present():
        build = f"is built for CUDA {torch.version.cuda}, which the driver may be too old for"
        log(
            f"This machine has an NVIDIA GPU, but torch {torch.__version__} cannot use it: it "
            f"{build if torch.version.cuda else 'is built without CUDA'}. Running on the CPU, which is far slower. "
            "Install a build that fits from pytorch.org, or choose the CPU yourself with device=cpu."
        )


@functools.cache
def _check_kernels(index: int) -> None:
    """Torch lists a GPU even if its build has no code for it, as for a V100 under CUDA 13."""
    major, minor = torch.cuda.get_device_capability(index)
    built_for = [int(number) for name in torch.cuda.get_arch_list() for number in re.findall(r"_(\d+)", name)]
    if built_for and 10 * major + minor < min(built_for):
        raise UserError(
            f"torch {torch.__version__} has no code for the {torch.cuda.get_device_name(index)} (compute capability "
            f"{major}.{minor}). Install a build for an older CUDA from pytorch.org, or use device=cpu."
        )


def choose_device(name: str) -> torch.device:
    """Every command gets its device here, and so starts in float32. Torch's own default lets cuDNN use TF32."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise unknown("value for device", name, ["auto", "cpu", "cuda", "cuda:0"])
    device = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UserError(f"device={name}, but torch sees {torch.cuda.device_count()} CUDA devices. Try device=auto.")
    if device.type == "cuda" and torch.backends.cuda.is_built():
        _check_kernels(device.index or 0)
    if device.type == "cuda":
        set_precision("float32")
    if device.type == "cpu" and name == "auto":
        _announce_unusable_gpu()
    return device


def gpu_memory(device: torch.device) -> tuple[int, int]:
    """Free and total bytes. A device without memory of its own, such as `meta`, has none."""
    backend = getattr(torch, device.type, None)
    return backend.mem_get_info(device) if backend else (0, 0)


def runs_on_gpu(device: torch.device, run_bytes: int, gpus: int) -> int:
    """As many as its free memory holds, with half as much again to spare, and as have a core each. At most eight."""
    torch.cuda.empty_cache()
    context = 700 << 20  # what CUDA itself takes for each process
    return max(1, min(8, max(2, cores() // gpus), int(gpu_memory(device)[0] / (1.5 * run_bytes + context))))


def set_precision(precision: str) -> None:
    """For CUDA. cuDNN's attention is turned off, as it plans anew for each shape and our batches seldom repeat one."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = precision != "float32"
    torch.backends.cuda.enable_cudnn_sdp(False)


@contextmanager
def cuda_precision(precision: str) -> Iterator[None]:
    """Only training steps use the config's precision. Validation, decoding, features and difficulties use float32."""
    before = torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32
    attention = torch.backends.cuda.cudnn_sdp_enabled()
    set_precision(precision)
    try:
        yield
    finally:
        torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32 = before
        torch.backends.cuda.enable_cudnn_sdp(attention)


def set_determinism(wanted: bool) -> None:
    """Call it before any work on the GPU, as cuBLAS reads its setting once."""
    if wanted:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    if wanted != torch.are_deterministic_algorithms_enabled():
        torch.use_deterministic_algorithms(wanted)
