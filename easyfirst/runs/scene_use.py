"""How much a model uses its scene: what each word's loss gains when the scene is swapped for another."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from easyfirst.data.batches import Examples
from easyfirst.io import Array
from easyfirst.runs.trained_model import TrainedModel


class Swap(NamedTuple):
    """Both are (sentences, longest), in nats, with zeros on padding."""

    loss: Array  # with the sentence's own scene
    rise: Array  # what another item's scene adds to that


def swap(learner: TrainedModel, examples: Examples, sentences: Array) -> Swap:
    """Each sentence meets the scene of the item half the set away: neighbours in a file are often alike."""
    count = len(examples.items)
    others = examples.firsts[(examples.owners[sentences] + count // 2) % count]
    own = learner.token_losses(examples, sentences)
    swapped = [
        learner.token_losses_given(examples, sentences[start : start + 256], others[start : start + 256])
        for start in range(0, len(sentences), 256)
    ]
    return Swap(own, np.concatenate(swapped) - own)
