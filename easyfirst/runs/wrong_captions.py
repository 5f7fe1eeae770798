"""Spoiling a share of a run's training captions, to study curricula on badly aligned pairs."""

from __future__ import annotations

import numpy as np

from easyfirst.config import Config
from easyfirst.data.batches import Examples
from easyfirst.errors import UserError
from easyfirst.io import Array

SIMILAR = 100  # scenes, of which one gives its caption


def _passed_round(chosen: Array, scene_of: Array) -> Array:
    """Give each chosen sentence the text of another chosen one, from another scene. Each text is used once."""
    _, first, scene, counts = np.unique(scene_of[chosen], return_index=True, return_inverse=True, return_counts=True)
    by_scene = np.argsort(first[scene], kind="stable")  # the scenes stay in random order
    largest = counts.max()
    if 2 * largest > len(chosen):
        raise UserError(
            "wrong_captions passes captions round among scenes, and these are too few. Raise it, or add data."
        )
    sources = np.empty_like(chosen)
    sources[by_scene] = np.roll(chosen[by_scene], largest)  # a scene's sentences stand together, so none stays in it
    return sources


def _from_similar(chosen: Array, scene_of: Array, vectors: Array, rng: np.random.Generator) -> Array:
    """Give each chosen sentence a caption of one of the scenes that are most like its own, by cosine."""
    vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
    count = max(1, min(SIMILAR, len(vectors) // 10))
    others = []
    for own in np.array_split(scene_of[chosen], len(chosen) // 256 + 1):
        similarity = vectors[own] @ vectors.T  # (sentences, scenes)
        similarity[np.arange(len(own)), own] = -np.inf
        nearest = np.sort(np.argpartition(-similarity, count - 1, axis=1)[:, :count], axis=1)
        others.append(nearest[np.arange(len(own)), rng.integers(count, size=len(own))])
    other = np.concatenate(others)
    return rng.integers(scene_of.searchsorted(other), scene_of.searchsorted(other, "right"))


def spoil(examples: Examples, config: Config) -> None:
    """Give the share `wrong_captions` of the sentences, chosen by the run's seed, the text of another scene."""
    if not config.data.wrong_captions:
        return
    rng = np.random.default_rng([config.optimiser.seed, 2])
    scene_of = examples.scene_of
    chosen = rng.permutation(len(scene_of))[: max(2, round(config.data.wrong_captions * len(scene_of)))]
    sources = np.arange(len(scene_of))
    if config.data.wrong_from == "similar" and scene_of[-1]:
        sources[chosen] = _from_similar(chosen, scene_of, examples.stored_vectors(), rng)
    else:
        sources[chosen] = _passed_round(chosen, scene_of)
    examples.take_texts(sources)
