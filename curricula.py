"""Curricula for captioning: which sentences to draw, how to weight their words, and how much noise and dropout.

This file stands alone and needs only numpy and torch. CLearViD's two ramps go on any model:

    import torch
    from curricula import Curriculum, add_noise, dropout_ramp, noise_ramp, set_dropout

    model, x = torch.nn.TransformerEncoderLayer(16, 2), torch.randn(5, 16)
    for epoch in range(50):
        set_dropout(model, dropout_ramp(epoch))
        y = model(add_noise(x, noise_ramp(epoch), model.training))

Easy words first, from a difficulty for each token (one for each sentence gives easy sentences first):

    difficulty = [[0.1, 2.0, 9.0], [3.0, 0.5, 0.0]]
    curriculum = Curriculum(lengths=[3, 2], batch_size=2, difficulty=difficulty, switch=100)
    sentences, weights = curriculum.draw(step=0)   # minimise (weights * token_losses).sum()

"Yu et al." is Multimedia Curriculum Learning for Language Acquisition. Every schedule and every
draw is a function of the step, so resuming a run restores nothing but `switch`.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn


def noise_ramp(epoch: float, maximum: float = 0.3, peak: float = 25) -> float:
    """The deviation of the noise, with epochs counted from 0 (CLearViD, Eq. 1). A peak of 0 is fixed noise."""
    return maximum if epoch >= peak else maximum * epoch / peak


def dropout_ramp(epoch: float, maximum: float = 0.25, peak: float = 25) -> float:
    """The dropout rate, with epochs counted from 0 (CLearViD, Eq. 2)."""
    return maximum if epoch >= peak else maximum * math.sqrt(epoch / peak)


def add_noise(x: Tensor, deviation: float, training: bool = True) -> Tensor:
    return x.add(torch.randn_like(x), alpha=deviation) if deviation and training else x


def set_dropout(model: nn.Module, rate: float) -> None:
    """Set the rate of every dropout layer, multi-head attention and recurrent layer in a model."""
    for module in model.modules():
        if isinstance(module, nn.modules.dropout._DropoutNd):
            module.p = rate
        elif isinstance(module, nn.MultiheadAttention | nn.RNNBase):
            module.dropout = rate


# The share of the data that counts as easy, given the progress through stage 1 and the starting share.
PACINGS: dict[str, Callable[[float, float], float]] = {
    "two_stage": lambda progress, start: start,  # Yu et al., section II-C
    "linear": lambda progress, start: start + (1 - start) * progress,
    "root": lambda progress, start: math.sqrt(start**2 + (1 - start**2) * progress),
}


def word_difficulty(tokens: ArrayLike, concreteness: ArrayLike, reverse: bool = False) -> NDArray[np.float32]:
    """Each token's difficulty: minus its word's concreteness, or plus for the reversed control.

    `concreteness` is indexed by word id. A word whose score is NaN is hard in both directions.
    """
    scores = np.asarray(concreteness, np.float32)
    return np.where(np.isnan(scores), np.float32(np.inf), scores if reverse else -scores)[np.asarray(tokens)]


def random_concreteness(vocab_size: int, seed: int | Sequence[int]) -> NDArray[np.float64]:
    """Scores for the random control."""
    return np.random.default_rng(seed).random(vocab_size)


def sentence_difficulty(difficulty: ArrayLike, lengths: ArrayLike, per_token: bool = True) -> NDArray[np.float64]:
    """The mean, or the sum, of each sentence's finite token difficulties.

    Of a teacher's losses, the sum is -log P(sentence), as in Yu et al. Soft weights from the sum
    collapse on the shortest sentences; those from the mean, the per-token geometric mean, do not.
    """
    values = np.asarray(difficulty)
    rated = np.isfinite(values) & _real(np.asarray(lengths), values.shape[1])
    total, count = values.sum(1, np.float64, where=rated), rated.sum(1)
    return np.where(count > 0, total / np.maximum(count, 1) if per_token else total, np.inf)


def _real(lengths: NDArray[np.int64], width: int) -> NDArray[np.bool_]:
    return np.arange(width) < lengths[:, None]


def _systematic(weights: NDArray[np.float64], draws: int, offset: float) -> NDArray[np.int64]:
    """Draws in proportion to the weights, evenly spread: equal weights give each index equally often."""
    cumulative = weights.cumsum()
    return cumulative.searchsorted((np.arange(draws) + offset) * (cumulative[-1] / draws), side="right")


class Curriculum:
    """Says, for a step, which sentences to train on, their token weights, the noise and the dropout.

    Stage 1 lasts until step `switch` and favours what is easy; stage 2 is uniform (Yu et al.).

    lengths      tokens in each training sentence
    batch_size   items in a batch
    items        the item (image, clip or video) of each sentence, ascending from 0; by default its own
    per_item     sentences drawn for each item; 0 takes all of them in order, as a video needs
    difficulty   (sentences,) changes the sampling, and (sentences, longest) the token weights.
                 Infinity is never easy. None, without `self_paced`, is plain training.
    soft         weight by exp(-difficulty), a teacher's probability, instead of keeping the easy share
    self_paced   take the learner's own losses in each batch as the difficulty of its tokens
    share        the easy share of sentences or of token occurrences; equal difficulties stay together
    pacing       how that share grows during stage 1: a key of PACINGS
    double_batch draw twice as many items while a two-stage word curriculum hides the hard tokens
    plateau      end stage 1 once the loss given to `observe` has not fallen this many times running
    noise, dropout   functions of the epoch, such as `noise_ramp` and `dropout_ramp`
    """

    def __init__(
        self, lengths: ArrayLike, batch_size: int, *, items: ArrayLike | None = None, per_item: int = 1,
        difficulty: ArrayLike | None = None, soft: bool = False, self_paced: bool = False, switch: int = 0,
        share: float = 0.5, pacing: str = "two_stage", double_batch: bool = True, plateau: int = 0,
        noise: Callable[[int], float] | None = None, dropout: Callable[[int], float] | None = None, seed: int = 0,
    ) -> None:  # fmt: skip
        if pacing not in PACINGS:
            raise ValueError(f"pacing must be one of {', '.join(PACINGS)}, not {pacing!r}")
        self.lengths = np.asarray(lengths)
        owners = np.arange(len(self.lengths)) if items is None else np.asarray(items)
        self.starts = np.concatenate([[0], np.bincount(owners).cumsum()])
        self.count, self.width = len(self.starts) - 1, int(self.lengths.max())
        self.batch_size, self.per_item, self.seed = min(batch_size, self.count), per_item, seed
        self.steps_per_epoch = math.ceil(self.count / self.batch_size)
        self.difficulty = None if difficulty is None else np.asarray(difficulty)
        self.soft, self.self_paced, self.start_share, self.pacing = soft, self_paced, share, PACINGS[pacing]
        self.switch = switch if self_paced or difficulty is not None else 0
        self.by_word = self_paced or (self.difficulty is not None and self.difficulty.ndim == 2)
        self.doubled = double_batch and self.by_word and not soft and pacing == "two_stage"
        self.plateau, self._noise, self._dropout = plateau, noise, dropout
        self._deck: tuple[tuple[int, float], NDArray[np.int64], NDArray[np.float64]] | None = None
        if self.difficulty is not None:
            values = self.difficulty
            if self.by_word:
                self.width = values.shape[1]
                values = values[_real(self.lengths, self.width)]
            if np.isnan(values).any() or np.isinf(values).all():
                raise ValueError("the difficulties hold NaN, or none of them is finite")
            self._levels, counts = np.unique(values[np.isfinite(values)], return_counts=True)
            self._shares = counts.cumsum() / len(values)
            if soft and not self.by_word and self.describe()["effective_sample"] < 0.01 * len(values):
                size = self.describe()["effective_sample"]
                warnings.warn(f"soft weights leave an effective {size:.1f} of {len(values)} sentences", stacklevel=2)

    def share(self, step: int) -> float:
        """The share of the data that is meant to be easy at a step, to the nearest percent."""
        return round(self.pacing(step / self.switch, self.start_share), 2) if step < self.switch else 1.0

    def noise(self, step: int) -> float:
        return self._noise(step // self.steps_per_epoch) if self._noise else 0.0

    def dropout(self, step: int) -> float | None:
        """None leaves the model's own rates alone."""
        return self._dropout(step // self.steps_per_epoch) if self._dropout else None

    def _favour(self, difficulty: NDArray[np.floating], step: int) -> NDArray[np.float64]:
        """Stage 1's unnormalised weights."""
        if self.soft:
            return np.exp(self._levels[0] - difficulty.astype(np.float64))
        return (difficulty <= self._levels[np.abs(self._shares - self.share(step)).argmin()]).astype(np.float64)

    def sentence_weights(self, step: int) -> NDArray[np.float64]:
        """In proportion to the chance of drawing each sentence."""
        if self.difficulty is None or self.by_word or step >= self.switch:
            return np.ones(len(self.lengths))
        return self._favour(self.difficulty, step)

    def token_weights(self, step: int, sentences: ArrayLike) -> NDArray[np.float64]:
        """p(v, j) of Yu et al.'s appendix, before normalising; zero on padding."""
        real = _real(self.lengths[np.asarray(sentences)], self.width)
        if self.difficulty is None or not self.by_word or step >= self.switch:
            return real.astype(np.float64)
        return self._favour(np.where(real, self.difficulty[np.asarray(sentences)], np.inf), step)

    def _item_at(self, position: int, step: int) -> tuple[int, NDArray[np.float64]]:
        """Items are dealt from shuffled decks, one epoch's worth each. Returns an item and its sentences' weights."""
        key = (position // self.count, self.share(step) if step < self.switch and not self.by_word else math.inf)
        if self._deck is None or self._deck[0] != key:
            rng, weights = np.random.default_rng([self.seed, 0, key[0]]), self.sentence_weights(step)
            mass = np.add.reduceat(weights, self.starts[:-1]) / (1 if self.per_item else np.diff(self.starts))
            order = rng.permutation(self.count)
            self._deck = key, rng.permutation(order[_systematic(mass[order], self.count, rng.random())]), weights
        item = self._deck[1][position % self.count]
        return item, self._deck[2][self.starts[item] : self.starts[item + 1]]

    def draw(self, step: int) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """The step's sentences, and token weights that sum to 1 (or to 0, if the batch has no easy token)."""
        rng, sentences, scales = np.random.default_rng([self.seed, 1, step]), [], []
        first, last = (self.batch_size * (s + self.doubled * min(s, self.switch)) for s in (step, step + 1))
        for position in range(first, last):
            item, weights = self._item_at(position, step)
            if self.per_item:
                sentences.append(self.starts[item] + _systematic(weights, self.per_item, rng.random()))
                scales.append(np.ones(self.per_item))
            else:  # the item comes whole, so its sentences are weighted instead of drawn
                sentences.append(self.starts[item] + np.arange(len(weights)))
                scales.append(weights / weights.mean())
        drawn = np.concatenate(sentences)
        weights = self.token_weights(step, drawn) * np.concatenate(scales)[:, None]
        return drawn, (weights / (weights.sum() or 1)).astype(np.float32)

    def reweigh(self, step: int, weights: Tensor, losses: Tensor) -> Tensor:
        """The final weights, once the losses are known: a self-paced learner keeps its easiest share of tokens."""
        if not self.self_paced or step >= self.switch:
            return weights
        ranks = losses.detach().masked_fill(weights == 0, math.inf).flatten().argsort(stable=True).argsort()
        weights = weights * (ranks.view_as(weights) < self.share(step) * (weights > 0).sum())
        return weights / weights.sum()

    def observe(self, step: int, losses: Sequence[float]) -> None:
        """Report the mean training loss of each stretch of steps so far, for the plateau stop."""
        stalled = len(losses) - 1 - int(np.argmin(losses))
        if self.plateau and step < self.switch and stalled >= self.plateau:
            self.switch = step

    def describe(self) -> dict[str, float]:
        """What stage 1 starts with: the easy share reached, or the effective number of sentences or tokens."""
        if self.difficulty is None:
            return {}
        if not self.soft:
            return {"easy_share": float(self._shares[np.abs(self._shares - self.start_share).argmin()])}
        weights, counts = self._favour(self._levels, 0), np.diff(self._shares, prepend=0)
        size = self.lengths.sum() if self.by_word else len(self.lengths)
        return {"effective_sample": float(size * (counts @ weights) ** 2 / (counts @ weights**2))}
