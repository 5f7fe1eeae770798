"""BLEU from its counts, so that it can be recomputed on resampled items."""

from __future__ import annotations

import numpy as np

from easyfirst.io import Array


def bleu(counts: Array, weights: Array, n: int) -> Array:
    """Compute corpus BLEU-n x100 under each row of item weights.

    A row of `counts` is an item's length, its closest reference's length, and its 1- to 4-gram matches.
    """
    guesses = np.maximum(counts[:, :1] - np.arange(n), 0)
    precision = (weights @ counts[:, 2 : 2 + n] + 1e-15) / (weights @ guesses + 1e-9)
    ratio = (weights @ counts[:, 0] + 1e-15) / (weights @ counts[:, 1] + 1e-9)
    return 100 * np.exp(np.log(precision).mean(-1) + np.minimum(0, 1 - 1 / ratio))
