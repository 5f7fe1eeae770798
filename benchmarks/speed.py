"""Time the product against the plain versions in plain.py, at the papers' sizes, in one process.

python benchmarks/speed.py [--json] [--device cuda] [--only image_train ...]
"""

from __future__ import annotations

import argparse
import functools
import itertools
import json
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parent.parent))

import numpy as np
import plain
import torch
import workloads
from torch.utils.flop_counter import FlopCounterMode
from workloads import seconds

from easyfirst import cpu
from easyfirst.config import Config
from easyfirst.devices import choose_device, hardware
from easyfirst.flat.concreteness import annoy_neighbours, exact_neighbours
from easyfirst.flat.models import within

TARGETS = {"image_train": 3, "image_beam": 8, "video_train": 3, "video_greedy": 50, "retrieval": 2, "concreteness": 2.5}


@dataclass
class Timing:
    what: str
    plain: float
    ours: float
    flops: float  # in the product's matrix products


def race(what: str, slow: Callable[[], Any], fast: Callable[[], Any], repeats: int, decoding: bool = False) -> Timing:
    """Counting the product's operations also warms it up. The two take turns, so that a busy spell slows both."""
    in_place = {torch.ops.aten.addmm_: lambda _, a, b, **__: 2 * a[0] * a[1] * b[1]}
    with FlopCounterMode(display=False, custom_mapping=in_place) as counter:
        ours = fast()
    theirs: list[Any] = []
    times = [(seconds(lambda: theirs.append(slow())), seconds(fast)) for _ in range(repeats)]
    if decoding:  # rounding may tip a near tie
        what += f"; {sum(a == b for a, b in zip(ours, theirs[0], strict=True))} of {len(ours)} captions equal"
    slow_seconds, fast_seconds = np.median(times, 0)
    return Timing(what, slow_seconds, fast_seconds, counter.get_total_flops())


class Benchmarks:
    def __init__(self, scratch: Path, device: torch.device) -> None:
        self.device = device
        self.trainer = functools.lru_cache(1)(functools.partial(workloads.trainer, scratch=scratch, device=str(device)))

    def image_train(self) -> Timing:
        t = self.trainer("coco_vanilla")
        model: Any = t.model.train()
        optimiser = torch.optim.Adam(model.parameters(), 5e-4)
        plain_steps = itertools.count()
        steps = itertools.count()

        def slow() -> None:
            scenes, tokens, lengths, _ = t.batch(next(plain_steps))
            real = within(lengths, tokens.size(1)).to(self.device)
            optimiser.zero_grad()
            (
                (plain.lstm_losses(model, scenes["features"], tokens.to(self.device)) * real).sum() / real.sum()
            ).backward()
            torch.nn.utils.clip_grad_value_(model.parameters(), 0.1)
            optimiser.step()

        return race("10 images x 5 captions", slow, lambda: t.update(0, t.batch(next(steps))), 15)

    def image_beam(self, training_steps: int = 200, images: int = 300) -> Timing:
        t = self.trainer("coco_vanilla")
        t.advance(training_steps, [])
        model: Any = t.model.eval()
        scenes = t.val.scenes(t.val.distinct_scenes[:images])
        words = np.mean([len(caption) for caption in model.generate(scenes, 10)])
        return race(
            f"{images} images after {training_steps} steps, {words:.1f} words each",
            lambda: [caption for x in scenes["features"].split(10) for caption in plain.lstm_beam(model, x, 10, 20)],
            lambda: model.generate(scenes, 10),
            repeats=1,
            decoding=True,
        )

    def video_train(self, batches: int = 2) -> Timing:
        t = self.trainer("activitynet_vltint")
        model = t.model.train()
        optimiser = torch.optim.AdamW(model.parameters(), 1e-6, (0.9, 0.99), 1e-6)
        average = [weight.detach().clone() for weight in model.parameters()]

        def slow() -> None:
            for scenes, tokens, lengths, _ in map(t.batch, range(batches)):
                optimiser.zero_grad()
                events = plain.pad_events(model, scenes, tokens, lengths)
                plain.vltint_loss(model, events, scenes["sentence_vectors"]).backward()
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
                optimiser.step()
                for mean, weight in zip(average, model.parameters(), strict=True):
                    mean.copy_(0.9999 * mean + 0.0001 * weight.detach())

        events = sum(len(t.batch(step)[1]) for step in range(batches))
        return race(
            f"{batches} steps, {events} events", slow, lambda: [t.update(s, t.batch(s)) for s in range(batches)], 1
        )

    def video_greedy(self, videos: int = 2) -> Timing:
        t = self.trainer("activitynet_vltint")
        model = t.model.eval()
        sentences = np.arange(t.val.firsts[videos])
        scenes = t.val.scenes(sentences)
        events = plain.pad_events(model, scenes, *t.val.text(sentences))
        what = f"{videos} videos, {len(sentences)} events, random weights"
        return race(what, lambda: plain.vltint_greedy(model, events), lambda: model.generate(scenes, 1, 21), 1, True)

    def retrieval(self, scenes: int = 2) -> Timing:
        """Both take time in proportion to the scenes, so a few stand for all 2,332."""
        t = self.trainer("yoga_vanilla")
        model: Any = t.model.eval()
        with torch.no_grad():
            inputs = model.encode(t.examples.scenes(np.arange(scenes))), *t.examples.text(t.examples.distinct_scenes)
        what = f"{len(inputs[1])} sentences x {scenes} scenes"
        return race(what, lambda: plain.gru_pair_scores(model, *inputs), lambda: model.score_pairs(*inputs), 1)

    def concreteness(self) -> Timing:
        x = np.array(self.trainer("coco_vanilla").examples.dataset.arrays["features"], np.float32)
        slow = functools.partial(annoy_neighbours, x, 50, jobs=torch.get_num_threads())
        return race(
            f"{len(x)} x 2048, against Annoy", slow, lambda: exact_neighbours(x, 50, device=str(self.device)), 1
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--json", action="store_true", help="print the ratios as one JSON object")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--only", nargs="+", choices=TARGETS, default=list(TARGETS))
    args = parser.parse_args()
    device = choose_device(args.device)
    ratios = {}
    show = log if args.json else functools.partial(print, flush=True)
    x = torch.randn(2048, 2048, device=device)
    text = "real" if workloads.SHARED else "generated"
    with cpu.fast_products(Config(), device):
        rate = 2 * 2048**3 / seconds(lambda: x @ x, 9)
    show(f"{hardware(device)}; matrix products at {rate / 1e9:.0f} GFLOP/s; {text} text")
    show("| Benchmark | Workload | Plain (s) | Ours (s) | Ratio | Target | Share of that rate |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        benchmarks = Benchmarks(Path(scratch), device)
        for name in args.only:
            t = getattr(benchmarks, name)()
            ratios[name] = round(t.plain / t.ours, 2)
            share = t.flops / t.ours / rate
            times = f"{t.plain:.3g} | {t.ours:.3g} | {ratios[name]:.1f}"
            show(f"| {name} | {t.what} | {times} | {TARGETS[name]} | {share:.0%} |")
    if args.json:
        print(json.dumps(ratios))


if __name__ == "__main__":
    main()
