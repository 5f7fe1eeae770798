"""Check and time every model at its paper's size on a device, in each precision.

python benchmarks/device.py --device cuda

A model passes if its losses equal the CPU's, and on CUDA if no training step waits for the device.
"""

from __future__ import annotations

import argparse
import copy
import sys
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parent.parent))

import torch
import workloads
from workloads import seconds

from easyfirst.runs import hardware
from experiment import choose_device
from train import Trainer, set_precision

CONFIGS = ["coco_vanilla", "yoga_vanilla", "yoga_text"] + [
    f"activitynet_{name}" for name in ("clearvid", "vanilla", "xl", "xlrg", "mart")
]


def difference_from_cpu(t: Trainer) -> float:
    scenes, tokens, lengths, _ = t.batch(0)
    moved: Any = {name: x.cpu() for name, x in scenes.items() if isinstance(x, torch.Tensor)}
    on_cpu = copy.deepcopy(t.model).cpu().eval().score(moved, tokens, lengths)
    return float((t.model.eval().score(scenes, tokens, lengths).cpu() - on_cpu).abs().max())


def waits(t: Trainer) -> int:
    """How often one step waits for the GPU."""
    if t.device.type != "cuda":
        return 0
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        t.update(t.steps - 1, t.batch(t.steps - 1))
        torch.cuda.set_sync_debug_mode("default")
    return sum("called a synchronizing" in str(warning.message) for warning in caught)


def check(t: Trainer, precisions: list[str], steps: int) -> tuple[bool, list[str]]:
    set_precision("float32")
    difference = difference_from_cpu(t)
    times = []
    sentences = next(t.val.blocks(t.val.distinct_scenes, 200))
    decoding = seconds(lambda: t.model.generate(t.val.scenes(sentences), 1, t.config.max_length)) / len(sentences)
    t.model.train()
    for precision in precisions:
        t.config = replace(t.config, precision=precision)
        set_precision(precision)
        t.update(0, t.batch(0))
        times.append(seconds(lambda: [t.update(step, t.batch(step)) for step in range(1, steps + 1)]) / steps)
    waited = waits(t)
    return difference < 1e-3 and not waited, [
        f"{difference:.0e}",
        str(waited),
        *(f"{1000 * s:.1f}" for s in (*times, decoding)),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--only", nargs="+", choices=CONFIGS, default=CONFIGS)
    args = parser.parse_args()
    device = choose_device(args.device)
    passed = True
    precisions, steps = (["float32", "tf32", "bf16"], 20) if device.type == "cuda" else (["float32"], 1)
    header = ["Config", "Check", "Off CPU by", "Waits", *(f"{p} step (ms)" for p in precisions), "Greedy scene (ms)"]
    print(f"{hardware(device)}\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.only:
            good, cells = check(workloads.trainer(name, Path(scratch), device=str(device)), precisions, steps)
            print(f"| {name} | {'passed' if good else 'FAILED'} | {' | '.join(cells)} |", flush=True)
            passed &= good
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
