"""Curricula for captioning: which sentences to draw, how to weight their words, and how much noise and dropout.

This file stands alone and needs only numpy and torch. CLearViD's two ramps go on any model:

    import torch
    from curricula import add_noise, dropout_ramp, noise_ramp, set_dropout

    model = torch.nn.TransformerEncoderLayer(16, 2)
    for epoch in range(50):
        set_dropout(model, dropout_ramp(epoch))
        y = model(add_noise(torch.randn(5, 16), noise_ramp(epoch), model.training))

Easy words first, from a difficulty for each token (one for each sentence gives easy sentences first):

    from curricula import Composed, EasyShare, Pacing, Sampler

    lengths = [3, 2]
    difficulty = [[0.1, 2.0, 9.0], [3.0, 0.5, 0.0]]
    curriculum = Composed(Sampler(lengths, batch_size=2), EasyShare(difficulty, lengths), Pacing(switch=100))
    sentences, weights = curriculum.draw(step=0)   # minimise (weights * token_losses).sum()

A curriculum has these parts, in the order of this file:

* Ramps: CLearViD's noise and dropout, by epoch.
* A difficulty: Q of Yu et al., an array with a value for each sentence or each token.
* A pacing: how long stage 1 lasts, and what share of the data is easy during it.
* A selection: how stage 1 turns difficulties into the distribution phi. Stage 2 is uniform.
* A sampler: deals batches in proportion to phi.

"Yu et al." is Multimedia Curriculum Learning for Language Acquisition. Every schedule and every
draw is a function of the step, so resuming a run restores nothing but `switch`.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

# Ramps (CLearViD, sections 3.2 and 3.3)


def noise_ramp(epoch: float, maximum: float = 0.3, peak: float = 25) -> float:
    """CLearViD, Eq. 1: sigma = min(sigma_max, sigma_max E / E_max), with E from 0. A peak of 0 is fixed noise."""
    return maximum if epoch >= peak else maximum * epoch / peak


def dropout_ramp(epoch: float, maximum: float = 0.25, peak: float = 25) -> float:
    """CLearViD, Eq. 2: delta = min(delta_max, delta_max sqrt(E / E_max)), with E from 0."""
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


@dataclass(frozen=True)
class Ramps:
    """Functions of the epoch, such as `noise_ramp` and `dropout_ramp`. None leaves that one off."""

    noise: Callable[[int], float] | None = None
    dropout: Callable[[int], float] | None = None


# Difficulties (Yu et al., section II-C, "Difficulty Measures"). A teacher's token losses are one as they stand.


def word_difficulty(tokens: ArrayLike, concreteness: ArrayLike, reverse: bool = False) -> NDArray[np.float32]:
    """Q(w, v) for each token: minus its word's concreteness, or plus for the reversed control.

    `concreteness` is indexed by word id. A word whose score is NaN is hard in both directions.
    """
    scores = np.asarray(concreteness, np.float32)
    by_word = np.where(np.isnan(scores), np.float32(np.inf), scores if reverse else -scores)
    return by_word[np.asarray(tokens)]


def random_concreteness(vocab_size: int, seed: int | Sequence[int]) -> Floats:
    """Scores for the random control."""
    return np.random.default_rng(seed).random(vocab_size)


def sentence_difficulty(difficulty: ArrayLike, lengths: ArrayLike, per_token: bool = True) -> Floats:
    """The mean, or the sum, of each sentence's finite token difficulties: (sentences, longest) to (sentences,).

    Of a teacher's losses, the sum is Q = -log P(sentence), as in Yu et al. Soft weights from the sum
    collapse on the shortest sentences; those from the mean, the per-token geometric mean, do not.
    """
    values = np.asarray(difficulty)
    rated = np.isfinite(values) & _real(np.asarray(lengths), values.shape[1])
    total = values.sum(1, np.float64, where=rated)
    count = rated.sum(1)
    return np.where(count > 0, total / np.maximum(count, 1) if per_token else total, np.inf)


def _real(lengths: Indices, width: int) -> NDArray[np.bool_]:
    """(sentences, width): true on tokens, false on padding."""
    return np.arange(width) < lengths[:, None]


# Pacings

# The share of the data that counts as easy, from the progress through stage 1 (0 to 1) and the starting share.
# A line added here is at once a choice of the config key `pacing`, and of `--compare concreteness+NAME`.
PACINGS: dict[str, Callable[[float, float], float]] = {
    "two_stage": lambda progress, start: start,  # Yu et al., section II-C
    "linear": lambda progress, start: start + (1 - start) * progress,
    "root": lambda progress, start: math.sqrt(start**2 + (1 - start**2) * progress),
}


@dataclass
class Pacing:
    switch: int = 0  # N of Yu et al.: the first step of stage 2
    start: float = 0.5  # the easy share at step 0
    shape: str = "two_stage"  # a key of PACINGS
    plateau: int = 0  # end stage 1 once the loss has not fallen this many times running; 0 is off

    def __post_init__(self) -> None:
        if self.shape not in PACINGS:
            raise ValueError(f"pacing must be one of {', '.join(PACINGS)}, not {self.shape!r}")
        self.function = PACINGS[self.shape]

    def share(self, step: int) -> float:
        """The share of the data that is meant to be easy at a step, to the nearest percent."""
        if step >= self.switch:
            return 1.0
        return round(self.function(step / self.switch, self.start), 2)

    def observe(self, step: int, losses: Sequence[float]) -> None:
        """Take the mean training loss of each stretch of steps so far, for the plateau stop."""
        stalled = len(losses) - 1 - int(np.argmin(losses))
        if self.plateau and step < self.switch and stalled >= self.plateau:
            self.switch = step


# Selections (Yu et al., section II-C, "Sampling Strategy")


class Selection:
    """What stage 1 favours. This one favours nothing, which is plain training (Yu et al., Eq. 1).

    Weights need not be normalised, and None stands for equal ones.
    """

    width = 0  # the longest sentence that its difficulties cover, if they are by token
    hides_tokens = False  # whether it gives the hard tokens no weight at all

    def sentence_weights(self, share: float) -> Floats | None:
        """phi of Eq. 2: (sentences,), in proportion to the chance of drawing each."""
        return None

    def token_weights(self, sentences: Indices, share: float) -> Floats | None:
        """phi of Eq. 3 for some sentences: (sentences, width)."""
        return None

    def reweigh(self, weights: Tensor, losses: Tensor, share: float) -> Tensor:
        """A batch's token weights, once the learner's own losses are known."""
        return weights

    def describe(self, share: float) -> dict[str, float]:
        """Figures for the log."""
        return {}


class ByDifficulty(Selection):
    """`difficulty` is (sentences,) to change the sampling, or (sentences, longest) to weight tokens.

    Infinity is never easy. A subclass says how a difficulty becomes a weight.
    """

    def __init__(self, difficulty: ArrayLike, lengths: ArrayLike) -> None:
        self.difficulty = np.asarray(difficulty)
        self.lengths = np.asarray(lengths)
        self.by_word = self.difficulty.ndim == 2
        self.width = self.difficulty.shape[1] if self.by_word else 0
        values = self.difficulty[_real(self.lengths, self.width)] if self.by_word else self.difficulty
        if np.isnan(values).any() or np.isinf(values).all():
            raise ValueError("the difficulties hold NaN, or none of them is finite")
        self.total = len(values)
        self.levels, self.counts = np.unique(values[np.isfinite(values)], return_counts=True)  # ascending

    def phi(self, difficulty: NDArray[np.floating], share: float) -> Floats:
        raise NotImplementedError

    def sentence_weights(self, share: float) -> Floats | None:
        return None if self.by_word else self.phi(self.difficulty, share)

    def token_weights(self, sentences: Indices, share: float) -> Floats | None:
        if not self.by_word:
            return None
        real = _real(self.lengths[sentences], self.width)
        return self.phi(np.where(real, self.difficulty[sentences], np.inf), share)


class EasyShare(ByDifficulty):
    """Hard selection: phi is uniform on the easy set, those of difficulty up to q_0."""

    def __init__(self, difficulty: ArrayLike, lengths: ArrayLike) -> None:
        super().__init__(difficulty, lengths)
        self.hides_tokens = self.by_word
        self.share_up_to = self.counts.cumsum() / self.total  # for each level

    def _level(self, share: float) -> int:
        """The level at which the easy set comes nearest to the share. Equal difficulties stay together."""
        return int(np.abs(self.share_up_to - share).argmin())

    def phi(self, difficulty: NDArray[np.floating], share: float) -> Floats:
        q_0 = self.levels[self._level(share)]
        return (difficulty <= q_0).astype(np.float64)

    def describe(self, share: float) -> dict[str, float]:
        return {"easy_share": float(self.share_up_to[self._level(share)])}


class Stress(EasyShare):
    """As EasyShare, but the hard examples stay in, at half the weight of the easy ones."""

    def __init__(self, difficulty: ArrayLike, lengths: ArrayLike) -> None:
        super().__init__(difficulty, lengths)
        self.hides_tokens = False

    def sentence_weights(self, share: float) -> Floats | None:
        easy = super().sentence_weights(share)
        return None if easy is None else (1 + easy) / 2

    def token_weights(self, sentences: Indices, share: float) -> Floats | None:
        easy = super().token_weights(sentences, share)
        return None if easy is None else (_real(self.lengths[sentences], self.width) + easy) / 2


class Soft(ByDifficulty):
    """Soft selection: phi is in proportion to exp(-Q), which is the teacher's P, since its Q is -log P.

    For sentences, `sentence_difficulty` chooses between the paper's P(sentence) and its per-token geometric mean.
    """

    def __init__(self, difficulty: ArrayLike, lengths: ArrayLike) -> None:
        super().__init__(difficulty, lengths)
        size = self.describe(1)["effective_sample"]
        if not self.by_word and size < 0.01 * self.total:
            warnings.warn(f"soft weights leave an effective {size:.1f} of {self.total} sentences", stacklevel=2)

    def phi(self, difficulty: NDArray[np.floating], share: float) -> Floats:
        easiest = self.levels[0]  # subtracted so that exp cannot underflow everywhere
        return np.exp(easiest - difficulty.astype(np.float64))

    def describe(self, share: float) -> dict[str, float]:
        weights = self.phi(self.levels, share)
        return {"effective_sample": float((self.counts @ weights) ** 2 / (self.counts @ weights**2))}


class SelfPaced(Selection):
    """Each batch keeps the share of its tokens on which the learner's own loss is lowest.

    With `among`, it chooses from the tokens that this other selection gives a weight.
    """

    hides_tokens = True

    def __init__(self, among: Selection | None = None) -> None:
        self.among = among or Selection()
        self.width = self.among.width

    def token_weights(self, sentences: Indices, share: float) -> Floats | None:
        return self.among.token_weights(sentences, share)

    def reweigh(self, weights: Tensor, losses: Tensor, share: float) -> Tensor:
        order = losses.detach().masked_fill(weights == 0, math.inf).flatten().argsort(stable=True)
        ranks = order.argsort().view_as(weights)
        kept = weights * (ranks < share * (weights > 0).sum())
        return kept / kept.sum().clamp(min=1e-30)


# Sampling


def _systematic(weights: Floats, draws: int, offset: float) -> Indices:
    """Draws in proportion to the weights, evenly spread: equal weights give each index equally often."""
    cumulative = weights.cumsum()
    return cumulative.searchsorted((np.arange(draws) + offset) * (cumulative[-1] / draws), side="right")


class Sampler:
    """Deals items from shuffled decks, one epoch's worth each, and then sentences from each item.

    lengths      tokens in each training sentence
    batch_size   items in a batch
    items        the item (image, clip or video) of each sentence, ascending from 0; by default its own
    per_item     sentences drawn for each item; 0 takes all of them in order, as a video needs
    """

    def __init__(
        self, lengths: ArrayLike, batch_size: int, items: ArrayLike | None = None, per_item: int = 1, seed: int = 0
    ) -> None:
        self.lengths = np.asarray(lengths)
        owners = np.arange(len(self.lengths)) if items is None else np.asarray(items)
        self.starts = np.concatenate([[0], np.bincount(owners).cumsum()])  # each item's first sentence
        self.count = len(self.starts) - 1
        self.batch_size = min(batch_size, self.count)
        self.steps_per_epoch = math.ceil(self.count / self.batch_size)
        self.per_item = per_item
        self.seed = seed
        self._last_deck: tuple[int, Floats, Indices] | None = None

    def deck(self, number: int, weights: Floats) -> Indices:
        """`count` items in random order, each about as often as its sentences' weights ask."""
        if self._last_deck and self._last_deck[0] == number and self._last_deck[1] is weights:
            return self._last_deck[2]
        rng = np.random.default_rng([self.seed, 0, number])
        mass = np.add.reduceat(weights, self.starts[:-1])
        if not self.per_item:
            mass = mass / np.diff(self.starts)
        order = rng.permutation(self.count)
        items = rng.permutation(order[_systematic(mass[order], self.count, rng.random())])
        self._last_deck = (number, weights, items)
        return items

    def deal(self, step: int, positions: range, weights: Floats) -> tuple[Indices, Floats]:
        """The sentences of the items at these positions of the decks, and a factor for each one's loss."""
        rng = np.random.default_rng([self.seed, 1, step])
        sentences = []
        factors = []
        for position in positions:
            item = self.deck(position // self.count, weights)[position % self.count]
            first = self.starts[item]
            own = weights[first : self.starts[item + 1]]
            if self.per_item:
                sentences.append(first + _systematic(own, self.per_item, rng.random()))
                factors.append(np.ones(self.per_item))
            else:  # the item comes whole, so its sentences are weighted instead of drawn
                sentences.append(first + np.arange(len(own)))
                factors.append(own / own.mean())
        return np.concatenate(sentences), np.concatenate(factors)


# The whole


class Draw(NamedTuple):
    sentences: Indices
    weights: NDArray[np.float32]  # (sentences, longest); they sum to 1, or to 0 if the batch has no easy token


def _of_part(part: str, name: str) -> Any:
    """An attribute that reads and sets one of a part's."""
    return property(
        lambda self: getattr(getattr(self, part), name), lambda self, value: setattr(getattr(self, part), name, value)
    )


class Composed:
    """Says, for a step, which sentences to train on, their token weights, the noise and the dropout.

    `double_batch` draws twice as many items while a two-stage selection hides the hard tokens, as Yu et al. do.
    """

    switch = _of_part("stage1", "switch")
    start_share = _of_part("stage1", "start")
    pacing = _of_part("stage1", "function")
    plateau = _of_part("stage1", "plateau")
    lengths = _of_part("sampler", "lengths")
    starts = _of_part("sampler", "starts")
    count = _of_part("sampler", "count")
    batch_size = _of_part("sampler", "batch_size")
    per_item = _of_part("sampler", "per_item")
    seed = _of_part("sampler", "seed")
    steps_per_epoch = _of_part("sampler", "steps_per_epoch")

    def __init__(
        self,
        sampler: Sampler,
        selection: Selection | None = None,
        pacing: Pacing | None = None,
        ramps: Ramps | None = None,
        double_batch: bool = True,
    ) -> None:
        if selection is not None and pacing is None:
            raise ValueError("a selection needs a pacing, such as Pacing(switch=1000), to say how long it lasts")
        self.sampler = sampler
        self.selection = selection or Selection()
        self.stage1 = pacing if selection and pacing else replace(pacing or Pacing(), switch=0)
        self.ramps = ramps or Ramps()
        self.doubled = double_batch and self.selection.hides_tokens and self.stage1.shape == "two_stage"
        self.width = self.selection.width or int(self.lengths.max())
        self.difficulty = selection.difficulty if isinstance(selection, ByDifficulty) else None
        self.soft = isinstance(selection, Soft)
        self.self_paced = isinstance(selection, SelfPaced)
        self.by_word = self.self_paced or bool(self.selection.width)
        self._weights_at: dict[float | None, Floats] = {}  # the last sentence weights, by the share that made them

    def share(self, step: int) -> float:
        return self.stage1.share(step)

    def observe(self, step: int, losses: Sequence[float]) -> None:
        self.stage1.observe(step, losses)

    def noise(self, step: int) -> float:
        return self.ramps.noise(step // self.steps_per_epoch) if self.ramps.noise else 0.0

    def dropout(self, step: int) -> float | None:
        """None leaves the model's own rates alone."""
        return self.ramps.dropout(step // self.steps_per_epoch) if self.ramps.dropout else None

    def sentence_weights(self, step: int) -> Floats:
        """phi_i of Yu et al., Eq. 2, before normalising: (all sentences,)."""
        weights = self.selection.sentence_weights(self.share(step)) if step < self.switch else None
        return np.ones(len(self.lengths)) if weights is None else weights

    def token_weights(self, step: int, sentences: ArrayLike) -> Floats:
        """phi_i of Yu et al., Eq. 3, before normalising: (sentences, longest), zero on padding."""
        chosen = np.asarray(sentences)
        weights = self.selection.token_weights(chosen, self.share(step)) if step < self.switch else None
        return _real(self.lengths[chosen], self.width).astype(np.float64) if weights is None else weights

    def _items_before(self, step: int) -> int:
        doubled_steps = min(step, self.switch) if self.doubled else 0
        return self.sampler.batch_size * (step + doubled_steps)

    def draw(self, step: int) -> Draw:
        positions = range(self._items_before(step), self._items_before(step + 1))
        share = self.share(step) if step < self.switch else None
        if share not in self._weights_at:
            self._weights_at = {share: self.sentence_weights(step)}
        sentences, factors = self.sampler.deal(step, positions, self._weights_at[share])
        weights = self.token_weights(step, sentences) * factors[:, None]
        return Draw(sentences, (weights / (weights.sum() or 1)).astype(np.float32))

    def reweigh(self, step: int, weights: Tensor, losses: Tensor) -> Tensor:
        """The final weights, once the losses are known. Only a self-paced selection changes them."""
        return self.selection.reweigh(weights, losses, self.share(step)) if step < self.switch else weights

    def describe(self) -> dict[str, float]:
        """What stage 1 starts with: the easy share reached, or the effective number of sentences or tokens."""
        return self.selection.describe(self.stage1.start)


class Curriculum(Composed):
    """A shorthand that makes the parts from keywords. Each keyword is explained on its part.

    `difficulty` gives an EasyShare, or with `soft` a Soft; `self_paced` gives a SelfPaced; neither is plain training.
    """

    def __init__(
        self,
        lengths: ArrayLike,
        batch_size: int,
        *,
        items: ArrayLike | None = None,
        per_item: int = 1,
        difficulty: ArrayLike | None = None,
        soft: bool = False,
        self_paced: bool = False,
        switch: int = 0,
        share: float = 0.5,
        pacing: str = "two_stage",
        double_batch: bool = True,
        plateau: int = 0,
        noise: Callable[[int], float] | None = None,
        dropout: Callable[[int], float] | None = None,
        seed: int = 0,
    ) -> None:
        selection = None if difficulty is None else (Soft if soft else EasyShare)(difficulty, lengths)
        super().__init__(
            Sampler(lengths, batch_size, items, per_item, seed),
            SelfPaced(selection) if self_paced else selection,
            Pacing(switch, share, pacing, plateau),
            Ramps(noise, dropout),
            double_batch and not soft,
        )
