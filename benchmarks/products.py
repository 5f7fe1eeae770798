"""This processor's rates on large matrix products, and what they come to in a paper-width image step. One thread.

python benchmarks/products.py

Where oneDNN has twice the default's rate, the targets for a step are 1.5x in float32 and 2.2x in bf16.
"""

from __future__ import annotations

import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parent.parent))

import numpy as np
import torch
import workloads

from easyfirst import cpu
from easyfirst.devices import hardware

SIZE = 1536
SETTINGS: dict[str, dict[str, Any]] = {
    "cpu_products=default": {"cpu_products": "default"},
    "cpu_products=auto": {},
    "cpu_products=onednn": {"cpu_products": "onednn"},
    "precision=bf16": {"precision": "bf16"},
}


def show_rates() -> None:
    full = torch.randn(SIZE, SIZE)
    half = full.bfloat16()

    def through_onednn() -> None:
        with cpu.onednn_products():
            full @ full

    works = {"torch's default": lambda: full @ full, "oneDNN, float32": through_onednn, "bf16": lambda: half @ half}
    seconds = workloads.in_turns(list(works.values()), 9).min(0)
    for name, least in zip(works, seconds, strict=True):
        print(f"{name}: {2 * SIZE**3 / least / 1e9:.0f} GFLOP/s")
    print(f"oneDNN keeps float32's accuracy: {cpu.onednn_keeps_float32()}")


def show_steps(scratch: Path) -> None:
    trainer = workloads.trainer("coco_vanilla", scratch, device="cpu")
    base = trainer.config
    last = trainer.steps - 1  # with scheduled sampling

    def step(name: str) -> None:
        trainer.config = replace(base, **SETTINGS[name])
        trainer.update(last, trainer.batch(last))

    times = workloads.in_turns([partial(step, name) for name in SETTINGS], 9)
    for name, own in zip(SETTINGS, times.T, strict=True):
        notice = cpu.notice(replace(base, **SETTINGS[name]), trainer.device)
        print(f"{name}: {np.median(own):.3f} s a step, {np.median(times[:, 0] / own):.2f}x the default. {notice}")


def main() -> None:
    torch.set_num_threads(1)
    print(hardware(torch.device("cpu")))
    show_rates()
    with tempfile.TemporaryDirectory() as scratch:
        show_steps(Path(scratch))


if __name__ == "__main__":
    main()
