"""The loss of Adv-inf's three discriminators, against its generator, which gets no gradient."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from easyfirst.data.batches import Batch, Examples
from easyfirst.runs.trained_model import TrainedModel


def discriminator_loss(trained: TrainedModel, examples: Examples, batch: Batch) -> Tensor:
    model: Any = trained.model
    real = [row[: length - 1] for row, length in zip(batch.tokens.tolist(), batch.lengths.tolist(), strict=True)]
    generated = model.sample(batch.scenes, trained.max_words)
    return model.discriminator_loss(batch.scenes, real, generated, examples.owners[batch.sentences].tolist())
