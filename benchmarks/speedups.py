"""What each speed-up of models.py gives, at the papers' sizes: the time without it over the time with it.

python benchmarks/speedups.py [--only lstm beam retrieval vltint]

The two take turns on one thread, with the fast CPU path on, and the figure is the median of their
ratios in processor time.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

sys.path.append(str(Path(__file__).resolve().parent.parent))

import numpy as np
import torch
import workloads

from easyfirst import cpu
from easyfirst.devices import hardware
from easyfirst.flat import models

Work = Callable[[], object]
Case = tuple[str, Work, Any]  # a speed-up's name, the work, and a patch that turns it off


def _always(function: Callable[..., Any], position: int, value: bool) -> Callable[..., Any]:
    """The function with one of its positional arguments overruled."""
    return lambda *arguments, **keywords: function(*arguments[:position], value, *arguments[position + 1 :], **keywords)


def lstm(scratch: Path) -> Iterator[Case]:
    trainer = workloads.trainer("coco_vanilla", scratch, device="cpu")
    for step, when in ((0, "first epoch"), (trainer.steps - 1, "with scheduled sampling")):
        work = partial(trainer.update, step, trainer.batch(step))
        yield f"TimeSteps, {when}", work, patch("models.TimeSteps", _always(models.TimeSteps, 2, True))
        yield (
            f"by_word, {when}",
            work,
            patch("models.TimeSteps.by_word", lambda steps, function: function(steps.inputs)),
        )
        yield f"in_loop, {when}", work, patch("models.in_loop", lambda layer: layer)


def beam(scratch: Path) -> Iterator[Case]:
    trainer = workloads.trainer("coco_vanilla", scratch, device="cpu")
    model: Any = trainer.model.eval()
    model.output.bias.data[0] = -100  # or random weights could end every caption at once
    states = model.start(model.encode(trainer.val.scenes(trainer.val.distinct_scenes[:20]))).detach()
    with torch.no_grad():
        steps = {"step": model._stepper(10**9)}  # the table's own cost is spread over thousands of images

    @torch.no_grad()
    def work() -> object:
        with cpu.fast_products(trainer.config, trainer.device):
            return models.beam_search(steps["step"], states, 10, 4)

    yield "once_each, beam search", work, patch("models.once_each", _always(models.once_each, 2, True))
    yield "tabled, beam search", work, patch.dict(steps, step=model._stepper(0))


def retrieval(scratch: Path) -> Iterator[Case]:
    trainer = workloads.trainer("yoga_vanilla", scratch, device="cpu")
    model: Any = trainer.model.eval()
    text = trainer.examples.text(trainer.examples.distinct_scenes[:800])

    def work() -> object:
        with cpu.fast_products(trainer.config, trainer.device):
            return model.score_pairs(torch.zeros(1, 2 * 768), *text)

    tree = models.PrefixTree
    yield "once_each, retrieval", work, patch("models.once_each", _always(models.once_each, 2, True))
    yield "tabled, retrieval", work, patch("models.tabled", lambda function, vocabulary: function)
    yield "PrefixTree", work, patch("models.PrefixTree", lambda tokens, lengths, share: tree(tokens, lengths, False))


def vltint(scratch: Path) -> Iterator[Case]:
    trainer = workloads.trainer("activitynet_vltint", scratch, device="cpu", batch_size=2)
    work = partial(trainer.update, 1, trainer.batch(1))
    yield "Sets", work, patch("models.Sets", _always(models.Sets, 2, True))
    yield "Slots", work, patch.object(models.Slots, "of_lengths", _always(models.Slots.of_lengths, 2, True))


def main() -> None:
    groups = {group.__name__: group for group in (lstm, beam, retrieval, vltint)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=groups, default=list(groups))
    args = parser.parse_args()
    torch.set_num_threads(1)
    print(f"{hardware(torch.device('cpu'))}\n| Speed-up | Without / with |\n|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for group in args.only:
            for name, work, turned_off in groups[group](Path(scratch)):

                def without(work: Work = work, turned_off: Any = turned_off) -> None:
                    with turned_off:
                        work()

                times = workloads.in_turns([without, work], 7 if group in ("lstm", "beam") else 2)
                print(f"| {name} | {np.median(times[:, 0] / times[:, 1]):.2f} |", flush=True)


if __name__ == "__main__":
    main()
