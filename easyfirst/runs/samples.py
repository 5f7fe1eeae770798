"""What a trained run shows in reports: its concrete words, its stage-1 weights and its low-loss words."""

from __future__ import annotations

import numpy as np

from easyfirst.data.batches import Examples
from easyfirst.flat.concreteness import has_evidence
from easyfirst.flat.curricula import Composed
from easyfirst.io import Array
from easyfirst.runs.difficulties import Ease
from easyfirst.runs.folder import Marked, Samples
from easyfirst.runs.trained_model import TrainedModel


def _by_concreteness(tokens: list[str], examples: Examples, scores: Array, k: int) -> dict[str, Marked]:
    """List the most and the least concrete words, of those that have enough scenes to tell."""
    scenes = np.bincount([token for words in examples.scene_words() for token in set(words)], minlength=len(tokens))
    n = len(examples.distinct_scenes)
    scored = np.argsort(-scores, kind="stable")[: np.isfinite(scores).sum()]
    ranked = [(tokens[i], round(scores[i], 2)) for i in scored if has_evidence(scores[i], scenes[i], n, min(k, n // 2))]
    return {"most": ranked[:20], "least": ranked[::-1][:20]}


def samples(best: TrainedModel, examples: Examples, curriculum: Composed, ease: Ease | None) -> Samples:
    keys = best.config.curriculum
    tokens = best.vocabulary.tokens
    shown = examples.distinct_scenes[:: max(1, len(examples.distinct_scenes) // 8)][:8]

    def with_words(values: Array) -> list[Marked]:
        rows = zip(examples.tokens[shown], examples.lengths[shown], values.tolist(), strict=True)
        return [[(tokens[i], round(v, 3)) for i, v in zip(ids[:n], row, strict=False)] for ids, n, row in rows]

    found: Samples = {}
    if keys.difficulty == "none" and not examples.video:  # this model is the teacher of the loss curricula
        some = np.union1d(shown, np.arange(0, len(examples.lengths), max(1, len(examples.lengths) // 2000)))
        losses = best.token_losses(examples, some)
        median = np.median(losses[np.arange(losses.shape[1]) < examples.lengths[some, None]])
        found["low_loss"] = with_words((losses[some.searchsorted(shown)] <= median).astype(float))
    if ease and ease.of != "sentence" and keys.level == "word":
        weights = curriculum.token_weights(curriculum.switch if keys.order == "last" else 0, shown)
        found["weights"] = with_words(weights / (weights.max() or 1))
    if ease and keys.difficulty == "concreteness" and not keys.shuffled:
        found["concreteness"] = _by_concreteness(tokens, examples, ease.scores, keys.neighbours)
    return found
