"""What a trained run shows in reports."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from easyfirst.data.dataset import Dataset
from easyfirst.io import Array
from easyfirst.runs.curriculum import build_curriculum
from easyfirst.runs.difficulties import word_scores
from easyfirst.runs.folder import Marked, Samples
from easyfirst.runs.trained_model import TrainedModel


def samples(learner: TrainedModel, dataset: Dataset) -> Samples:
    """What a trained run shows in reports: its concrete words, stage-1 weights and low-loss words."""
    if not learner.model.learns:
        return {}
    learner = replace(learner, config=learner.config.first_stage() or learner.config)
    config = learner.config
    tokens = learner.vocabulary.tokens
    examples = learner.examples(learner.features(dataset), dataset.training_items(config), training=True)
    spread = examples.distinct_scenes[:: max(1, len(examples.distinct_scenes) // 8)][:8]

    def with_words(sentences: Array, values: Array) -> list[Marked]:
        rows = zip(examples.tokens[sentences], examples.lengths[sentences], values.tolist(), strict=True)
        return [[(tokens[i], round(v, 3)) for i, v in zip(ids[:n], row, strict=False)] for ids, n, row in rows]

    found: Samples = {}
    if config.difficulty == "none" and not examples.video:  # this model is the teacher of the loss curricula
        some = np.union1d(spread, np.arange(0, len(examples.lengths), max(1, len(examples.lengths) // 2000)))
        losses = learner.token_losses(examples, some)
        median = np.median(losses[np.arange(losses.shape[1]) < examples.lengths[some, None]])
        found["low_loss"] = with_words(spread, (losses[some.searchsorted(spread)] <= median).astype(float))
    elif config.difficulty not in ("none", "self_paced") and config.level == "word":
        weights = build_curriculum(learner, examples).token_weights(0, spread)
        found["weights"] = with_words(spread, weights / (weights.max() or 1))
    if config.difficulty == "concreteness":
        scores = word_scores(learner, examples)
        order = np.argsort(-scores, kind="stable")
        ranked = [(tokens[i], round(scores[i], 2)) for i in order if not np.isnan(scores[i])]
        found["concreteness"] = {"most": ranked[:20], "least": ranked[::-1][:20]}
    return found
