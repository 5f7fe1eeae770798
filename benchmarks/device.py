"""Check and time every model at its paper's size on a device, in each precision.

python benchmarks/device.py --device cuda

A model passes if its losses and gradients equal the CPU's, and on CUDA if no training step waits for the device.
Steps are timed from the middle of a run, where scheduled sampling has begun, after some to warm up.
"""

from __future__ import annotations

import argparse
import copy
import sys
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

sys.path.append(str(Path(__file__).resolve().parent.parent))

import torch
import workloads
from workloads import seconds

from easyfirst.devices import choose_device, hardware
from easyfirst.flat.curricula import set_dropout
from train import Trainer, set_precision

CONFIGS = ["coco_vanilla", "yoga_vanilla", "yoga_text"] + [
    f"activitynet_{name}"
    for name in ("clearvid", "vanilla", "xl", "xlrg", "mart", "memory_transformer", "pdvc", "adv_inf", "gvd")
]


def difference_from_cpu(t: Trainer) -> tuple[float, float]:
    """The largest difference in a token's loss, and the gradient's relative one. Nothing random is left on."""
    scenes, tokens, lengths, _ = t.batch(0)
    results = []
    for device in (t.device, torch.device("cpu")):
        model = copy.deepcopy(t.model).to(device).train()  # cuDNN's GRU has a gradient in training mode only
        set_dropout(model, 0)
        moved: Any = {name: x.to(device) if x.is_floating_point() else x for name, x in cast(Any, scenes).items()}
        losses, auxiliary = model(moved, tokens, lengths)
        gradients = torch.autograd.grad(losses.mean() + auxiliary, list(model.parameters()), materialize_grads=True)
        results.append((losses.detach().cpu(), torch.cat([gradient.flatten() for gradient in gradients]).cpu()))
    (losses, gradient), (cpu_losses, cpu_gradient) = results
    return float((losses - cpu_losses).abs().max()), float((gradient - cpu_gradient).norm() / cpu_gradient.norm())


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
    difference, gradient = difference_from_cpu(t)
    times = []
    sentences = next(t.val.blocks(t.val.distinct_scenes, 200 if t.device.type == "cpu" else 0))
    t.model.eval()
    decoding = seconds(lambda: t.model.generate(t.val.scenes(sentences), 1, t.config.max_length)) / len(sentences)
    t.model.train()
    middle = t.steps // 2
    for precision in precisions:
        t.config = replace(t.config, precision=precision)
        for step in range(middle - 1 - steps // 2, middle):
            t.update(step, t.batch(step))
        times.append(seconds(lambda: [t.update(step, t.batch(step)) for step in range(middle, middle + steps)]) / steps)
    waited = waits(t)
    return max(difference, gradient) < 1e-3 and not waited, [
        f"{difference:.0e}",
        f"{gradient:.0e}",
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
    header = [
        "Config",
        "Check",
        "Losses off by",
        "Gradient off by",
        "Waits",
        *(f"{p} step (ms)" for p in precisions),
        "Greedy scene (ms)",
    ]
    print(f"{hardware(device)}\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.only:
            good, cells = check(
                workloads.trainer(name, Path(scratch), device=str(device), second_stage="none"), precisions, steps
            )
            print(f"| {name} | {'passed' if good else 'FAILED'} | {' | '.join(cells)} |", flush=True)
            passed &= good
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
