"""The choices of the config key `second_stage`: more training, with another loss, from a finished run's best weights.

A second stage is a run of its own, so rows that differ only in it share their first stage.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from torch import Tensor

from easyfirst.config import offer
from easyfirst.data.batches import Batch, Examples
from easyfirst.flat.baselines.adv_inf import AdvInf
from easyfirst.io import Array
from easyfirst.runs.self_critical import SelfCritical
from easyfirst.runs.trained_model import TrainedModel


class SecondStage(Protocol):
    likelihood_weight: float  # of the model's usual loss, beside this one

    def loss(self, batch: Batch, sentences: Array) -> Tensor: ...


class Discriminators:
    """Adv-inf's three, against its generator, which gets no gradient."""

    likelihood_weight = 0.0

    def __init__(self, learner: TrainedModel, examples: Examples) -> None:
        assert isinstance(learner.model, AdvInf)
        self.model = learner.model
        self.owners = examples.owners
        self.max_length = learner.config.max_length

    def loss(self, batch: Batch, sentences: Array) -> Tensor:
        true = [row[: length - 1] for row, length in zip(batch.tokens.tolist(), batch.lengths.tolist(), strict=True)]
        generated = self.model.sample(batch.scenes, self.max_length)
        return self.model.discriminator_loss(batch.scenes, true, generated, self.owners[sentences].tolist())


SECOND_STAGES: dict[str, Callable[[TrainedModel, Examples], SecondStage]] = {
    "self_critical": SelfCritical,
    "discriminators": Discriminators,
}
offer("second_stage", ["none", *SECOND_STAGES])


def build_second_stage(learner: TrainedModel, examples: Examples) -> SecondStage | None:
    name = learner.config.second_stage
    return None if name == "none" else SECOND_STAGES[name](learner, examples)
