"""What it would take to settle an inconclusive claim. docs/statistics.md has the reasoning."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from easyfirst.study.statistics import MOST_SEEDS, Effect

ONE_SEED = "one seed shows no variation: run 3 or more, which also estimates how many it takes"
ONE_FILE = "the interval covers the test set and leaves out seeds: a verdict needs 2 or more files a system"


def one_against_several(row: str, files: bool) -> str:
    run = "file" if files else "run"
    return (
        f"the one {run} of {row} shows no variation, so the interval assumes that its seeds vary as the other side's: "
        f"a verdict needs 2 or more {run}s on both sides"
    )


def pooled(effect: Effect, peers: Sequence[Effect]) -> Effect:
    """Give the effect the mean variances of some like ones.

    A few seeds estimate one comparison's variances poorly. With shared ones, a larger effect never needs more seeds.
    """
    weights = [peer.n - 1 for peer in peers]
    return replace(
        effect,
        seed_variance=float(np.average([peer.seed_variance for peer in peers], weights=weights)),
        test_variance=float(np.average([peer.test_variance for peer in peers], weights=weights)),
    )


def seed_advice(effect: Effect, family: int, margin: float, expect: str = "higher") -> str:
    """Say how many seeds would settle a claim, or why none would. `family` is the number of tests in the table."""
    # A claim of no gain needs only the interval's upper end inside the margin.
    if expect == "no_higher" and (to_hold := replace(effect, mean=0).seeds_to_fit(margin - effect.mean)):
        return f"about {to_hold} seeds would rule out a gain, if the mean holds"
    to_find = effect.seeds_needed(family, MOST_SEEDS)
    to_dismiss = effect.seeds_to_fit(margin)
    if to_dismiss and (not to_find or to_dismiss <= to_find):
        return f"about {to_dismiss} seeds would show an effect of this size to be negligible"
    if to_find:
        return f"about {to_find} seeds would settle an effect of this size"
    left = f"{MOST_SEEDS} seeds would leave an interval of ±{effect.half_width(MOST_SEEDS):.2f}"
    if effect.test_variance > effect.seed_variance / MOST_SEEDS:
        return f"the test set is the limit, not the seeds: {left}, so score more items"
    return f"seeds vary too much for an effect of this size: {left}"
