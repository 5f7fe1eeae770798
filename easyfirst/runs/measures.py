"""What only a trained model can measure: retrieval, the likeness of opposite words, and its use of the scene."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np
import torch

from easyfirst import cpu
from easyfirst.data.batches import Examples, Features
from easyfirst.flat import curricula
from easyfirst.flat.models import RecurrentCaptioner
from easyfirst.io import Array
from easyfirst.metrics import Scores, retrieval
from easyfirst.runs.difficulties import word_scores
from easyfirst.runs.scene_use import swap
from easyfirst.runs.trained_model import TrainedModel


def ranker(learner: TrainedModel, features: Features) -> Callable[[str, Scores], None]:
    """Choose lambda on validation. The result ranks all of a split's scenes for each item's first caption."""
    model = cast(RecurrentCaptioner, learner.model)  # perhaps from a copy of models.py
    config = learner.config
    dataset = features.dataset
    training = learner.vectors(learner.examples(features, dataset.training_items(config))).cpu().numpy()
    mixture = retrieval.Mixture.fit(training, config.mixture_components, config.seed)

    def terms(items: Array) -> tuple[Array, Array]:
        examples = learner.examples(features, items)
        vectors = learner.vectors(examples)
        with cpu.fast_products(config, learner.device):
            likelihood = model.score_pairs(vectors, *examples.text(examples.distinct_scenes))
        return likelihood.cpu().numpy(), mixture.log_density(vectors.cpu().numpy())

    on_val = terms(dataset.validation_items())
    weight = retrieval.best_lambda(*on_val)

    def rank(split: str, scores: Scores) -> None:
        likelihood, prior = on_val if split == "val" else terms(dataset.split(split))
        ranks = retrieval.ranks(likelihood + weight * prior)
        scores.add("hit20", (100.0 * (ranks <= 20)).tolist())
        scores.add("mean_rank", ranks.tolist())
        scores.values["retrieval_lambda"] = float(weight)

    return rank


def opposites(learner: TrainedModel, scores: Scores) -> None:
    """The cosine between each pair's rows of the output layer, and the mean over the pairs."""
    index = learner.vocabulary.index
    vectors = learner.model.state_dict().get("output.weight")
    if vectors is None:
        scores.fail([*learner.config.opposites, "opposites"], "the model has no layer named `output`", retry=False)
        return
    cosines = {}
    for pair in learner.config.opposites:
        absent = [word for word in pair.split("/") if word not in index]
        if absent:
            scores.fail([pair], f"{absent[0]!r} is not in the vocabulary", retry=False)
        else:
            first, second = (vectors[index[word]] for word in pair.split("/"))
            cosines[pair] = float(torch.cosine_similarity(first, second, 0))
    if cosines:
        scores.values |= cosines | {"opposites": float(np.mean([*cosines.values()]))}
    elif learner.config.opposites:
        scores.fail(["opposites"], "no pair is in the vocabulary", retry=False)


def scene_use(learner: TrainedModel, training: Examples, examples: Examples, scores: Scores) -> None:
    """For each item's first caption, the mean loss of its concrete and of its other words, and their rise on a swap.

    The concrete words are those that the concreteness curriculum would start with, whatever this run's curriculum.
    """
    concrete_first = replace(learner.config.vanilla(), difficulty="concreteness")
    concreteness = word_scores(replace(learner, config=concrete_first), training)
    selection = curricula.EasyShare(curricula.word_difficulty(training.tokens, concreteness), training.lengths)
    sentences = examples.distinct_scenes
    tokens = examples.tokens[sentences]
    concrete = selection.phi(curricula.word_difficulty(tokens, concreteness), concrete_first.easy_share) > 0
    other = ~concrete & ~np.isin(tokens, learner.vocabulary.special)
    found = swap(learner, examples, sentences)
    for kind, mask in (("concrete", concrete), ("other", other)):
        for name, values in (("loss", found.loss), ("swap", found.rise)):
            means = [row[kept].mean() if kept.any() else None for row, kept in zip(values, mask, strict=True)]
            scores.add(f"{name}_{kind}", means, why=f"no caption has {kind} words")
