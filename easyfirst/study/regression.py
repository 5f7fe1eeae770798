"""Score against data size, and the data that a curriculum saves: the concreteness paper's Table III."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from easyfirst.io import Array
from easyfirst.study.lines import Cell, Line, same_items, shared_seeds
from easyfirst.study.table_specs import REGRESSION


def regression(sizes: Sequence[int], scores: Array, vanilla: Array, at: float) -> Array:
    """Fit score = a ln(size) + b to each column of (sizes, columns) scores. Return the rows of REGRESSION.

    A saving is the percentage of `at` items that the fit can spare and still reach vanilla's fit at `at`.
    """
    x = np.log(np.array(sizes, float))
    a, b = np.polyfit(x, scores, 1)
    a0, b0 = np.polyfit(x, vanilla, 1)
    needed = np.stack([a0 * math.log(at) + b0 - b, a0 * math.log(at)]) / np.maximum(a, 1e-9)
    savings = 100 * (1 - np.exp(np.minimum(needed - math.log(at), 10)))
    return np.stack([a, b, a * x.std() / np.maximum(scores.std(0), 1e-12), *savings])


def fitted_line(own: list[Line], baseline: list[Line], metric: str, at: float) -> Line:
    """Fit one row's mean over seeds. Each seed's value is a jackknife pseudo-value, centred on that fit."""
    cells = [line.cells[metric] for line in own + baseline]
    sizes = [line.size or 1 for line in own]
    reason = next((cell.reason for cell in cells if cell.reason), "")
    empty = {name: Cell(reason=reason) for name in REGRESSION}
    line = Line(own[0].row, None, own[0].note, own[0].paper, [], empty, own[0].against)
    seeds = shared_seeds(cells)
    if not seeds or not same_items(cells):
        return line

    def fit(values: Array) -> Array:
        mean = values.mean(0)
        return regression(sizes, mean[: len(own)], mean[len(own) :], at)

    values = np.stack([cell.stack(seeds) for cell in cells], 1)  # (seeds, cells, 1 + resamples)
    n = len(seeds)
    without = np.stack([fit(np.delete(values, i, 0) if n > 1 else values) for i in range(n)])
    pseudo = fit(values) + (n - 1) * (without.mean(0) - without)
    runs = {seed: tuple(cell.runs[seed] for cell in cells[: len(own)]) for seed in seeds}
    rises = pseudo[:, 0, 0].mean() > 0
    for i, name in enumerate(REGRESSION):
        if name.startswith("saving") and not rises:
            line.cells[name] = Cell(reason="the score does not rise with the data")
        else:
            line.cells[name] = Cell(dict(zip(seeds, pseudo[:, i], strict=True)), dict(runs), reason)
    return line
