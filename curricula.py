"""Curricula for captioning: which sentences to draw, how to weight their words, and how much noise and dropout.

This file stands alone and needs only numpy and torch. CLearViD's two ramps go on any model:

    import torch
    from curricula import add_noise, dropout_ramp, noise_ramp, set_dropout

    model = torch.nn.TransformerEncoderLayer(16, 2)
    for epoch in range(50):
        set_dropout(model, dropout_ramp(epoch))
        y = model(add_noise(torch.randn(5, 16), noise_ramp(epoch), model.training))

Concrete words first, in a loop that has its own batches. With a tokenizer, captions and scores are by word.

    from curricula import EasyWords

    easy = EasyWords({5: 2.0, 6: 0.1}, captions=[[6, 5], [5, 6]], switch=100, shift=False)
    loss = easy.loss(torch.randn(1, 3, 8), labels=torch.tensor([[-100, 6, 5]]), step=0)

Or let a curriculum draw the batches, from a difficulty for each token or for each sentence:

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

`Composed` joins them. `EasyWords`, at the end, needs no sampler and reads its weights off a batch's labels.

"Yu et al." is Multimedia Curriculum Learning for Language Acquisition. Every schedule and every
draw is a function of the step, so resuming a run restores nothing but `state_dict()`.
"""

from __future__ import annotations

import functools
import inspect
import itertools
import math
import os
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
IGNORED = -100  # a label that takes no loss, as in torch's cross_entropy


def _array(values: Any) -> NDArray[Any]:
    """Also from a tensor on any device, of any precision, or with a gradient."""
    if isinstance(values, Tensor):
        values = values.detach().cpu()
        return (values.float() if values.dtype == torch.bfloat16 else values).numpy()
    return np.asarray(values)


# Ramps (CLearViD, sections 3.2 and 3.3)


def noise_ramp(epoch: float, maximum: float = 0.3, peak: float = 25) -> float:
    """CLearViD, Eq. 1: sigma = min(sigma_max, sigma_max E / E_max), with E from 0. A peak of 0 is fixed noise."""
    return maximum if epoch >= peak else maximum * epoch / peak


def dropout_ramp(epoch: float, maximum: float = 0.25, peak: float = 25) -> float:
    """CLearViD, Eq. 2: delta = min(delta_max, delta_max sqrt(E / E_max)), with E from 0."""
    return maximum if epoch >= peak else maximum * math.sqrt(epoch / peak)


def add_noise(x: Tensor, deviation: float, training: bool = True) -> Tensor:
    return x.add(torch.randn_like(x), alpha=deviation) if deviation and training else x


# Names of plain numbers that are dropout rates. LayerDrop and stochastic depth drop whole layers, and are not.
_RATE_NAME = re.compile(r"(?!.*(layer_?drop|path))(.*_)?(p?drop|dropout)(_(p|prob|probability|rate|ratio))?")


def _rates(module: nn.Module) -> Iterable[tuple[object, str]]:
    """Where a module keeps dropout rates of its own: the holder, and the attribute's name."""
    if isinstance(module, nn.modules.dropout._DropoutNd):
        return [(module, "p")]
    if re.search("Drop_?Path|StochasticDepth|LayerDrop", type(module).__name__):
        return []
    places: list[tuple[object, str]] = [(module, name) for name in vars(module)]
    forward = getattr(inspect.unwrap(type(module).forward), "__code__", None)
    if forward and "config" in forward.co_names and hasattr(module, "config"):  # it may read a rate from there
        places += [(module.config, name) for name in forward.co_names if name not in vars(module)]
    named = [(holder, name) for holder, name in places if _RATE_NAME.fullmatch(name)]
    return [(holder, name) for holder, name in named if type(getattr(holder, name, None)) in (int, float)]


def set_dropout(model: nn.Module, rate: float) -> dict[str, float]:
    """Set every dropout rate in a model. Returns each one's name, and the rate that it had before.

    That is each dropout layer, and each plain number with a name such as `attention_dropout` or
    `resid_pdrop`, in which torch's attention and recurrent layers and many hub models keep theirs.
    """
    if not 0 <= rate <= 1:
        raise ValueError(f"a dropout rate lies between 0 and 1, and {rate} does not")
    found = {
        ".".join(filter(None, [path, "" if holder is module else "config", name])): (holder, name)
        for path, module in model.named_modules()
        for holder, name in _rates(module)
    }
    if not found:
        warnings.warn(f"{type(model).__name__} has no dropout to set, so a ramp does nothing", stacklevel=2)
    before = {place: float(getattr(holder, name)) for place, (holder, name) in found.items()}
    for holder, name in found.values():
        setattr(holder, name, float(rate))
    return before


@dataclass(frozen=True)
class Ramps:
    """Functions of the epoch, such as `noise_ramp` and `dropout_ramp`. None leaves that one off."""

    noise: Callable[[int], float] | None = None
    dropout: Callable[[int], float] | None = None


# Difficulties (Yu et al., section II-C, "Difficulty Measures"). A teacher's token losses are one as they stand.


def word_difficulty(
    tokens: ArrayLike, concreteness: ArrayLike | Mapping[int, float], reverse: bool = False
) -> NDArray[np.float32]:
    """Q(w, v) for each token: minus its word's concreteness, or plus for the reversed control.

    `concreteness` is indexed by word id, as an array or a mapping. A word whose score is NaN or absent is
    hard in both directions, and so is a negative id, such as a label of -100.
    """
    ids = _array(tokens)
    if isinstance(concreteness, Mapping):
        if any(isinstance(word, str) for word in concreteness):
            raise ValueError("these scores are by word, and the tokens are ids; EasyWords joins them by a tokenizer")
        concreteness = [concreteness.get(word, math.nan) for word in range(max(ids.max(), 0) + 1)]
    scores = _array(concreteness).astype(np.float32)
    by_word = np.where(np.isnan(scores), np.float32(np.inf), scores if reverse else -scores)
    return np.where(ids < 0, np.float32(np.inf), by_word[ids.clip(0)])


def random_concreteness(vocab_size: int, seed: int | Sequence[int]) -> Floats:
    """Scores for the random control."""
    return np.random.default_rng(seed).random(vocab_size)


def sentence_difficulty(difficulty: ArrayLike, lengths: ArrayLike, per_token: bool = True) -> Floats:
    """The mean, or the sum, of each sentence's finite token difficulties: (sentences, longest) to (sentences,).

    Of a teacher's losses, the sum is Q = -log P(sentence), as in Yu et al. Soft weights from the sum
    collapse on the shortest sentences; those from the mean, the per-token geometric mean, do not.
    """
    values = _array(difficulty)
    rated = np.isfinite(values) & _real(_array(lengths), values.shape[1])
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


UNSET = -1  # a `switch` that nobody gave
_NO_SWITCH = "without `switch`, the step at which the easy stage ends, this curriculum would be plain training"


@dataclass
class Pacing:
    switch: int = UNSET  # N of Yu et al.: the first step of stage 2
    start: float = 0.5  # the easy share at step 0
    shape: str = "two_stage"  # a key of PACINGS
    plateau: int = 0  # end stage 1 once the loss has not fallen this many times running; 0 is off

    def __post_init__(self) -> None:
        if self.shape not in PACINGS:
            raise ValueError(f"pacing must be one of {', '.join(PACINGS)}, not {self.shape!r}")
        if 0 < self.switch < 1 or not 0 <= self.start <= 1:
            raise ValueError("`switch` is a number of steps, and the easy share lies between 0 and 1")
        self.function = PACINGS[self.shape]

    def share(self, step: int) -> float:
        """The share of the data that is meant to be easy at a step, to the nearest percent."""
        if step >= self.switch:
            return 1.0
        return round(self.function(step / self.switch, self.start), 2)

    def observe(self, step: int, losses: Sequence[float]) -> None:
        """Take the mean training loss of each stretch of steps so far, for the plateau stop.

        Under several ranks, give each the same losses, or they will end stage 1 at different steps.
        """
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
        self.difficulty = _array(difficulty)
        self.lengths = _array(lengths)
        self.by_word = self.difficulty.ndim == 2
        self.width = self.difficulty.shape[1] if self.by_word else 0
        if len(self.difficulty) != len(self.lengths) or (self.by_word and self.width < self.lengths.max()):
            raise ValueError(
                f"difficulties of shape {self.difficulty.shape} do not cover {len(self.lengths)} sentences "
                f"of up to {self.lengths.max()} tokens"
            )
        if self.by_word and self._starts_with_padding():
            warnings.warn("these difficulties seem padded at the start, and must be padded at the end", stacklevel=2)
        values = self.difficulty[_real(self.lengths, self.width)] if self.by_word else self.difficulty
        if np.isnan(values).any() or np.isinf(values).all():
            raise ValueError("the difficulties hold NaN, or none of them is finite")
        self.total = len(values)
        self.levels, self.counts = np.unique(values[np.isfinite(values)], return_counts=True)  # ascending

    def _starts_with_padding(self) -> bool:
        """Whether some row has its padding, as -100 labels give it, first and its tokens past the sentence's length."""
        finite = np.isfinite(self.difficulty)
        beyond = (finite & ~_real(self.lengths, self.width)).any(1)
        last = self.width - finite[:, ::-1].argmax(1)  # one past each row's last finite value
        return bool(beyond.any() and (last - finite.argmax(1) <= self.lengths)[beyond].all())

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
        return kept * weights.sum() / kept.sum().clamp(min=1e-30)


# Sampling


def _systematic(weights: Floats, draws: int, offset: float) -> Indices:
    """Draws in proportion to the weights, evenly spread: equal weights give each index equally often."""
    cumulative = weights.cumsum()
    return cumulative.searchsorted((np.arange(draws) + offset) * (cumulative[-1] / draws), side="right")


class Sampler:
    """Deals items from shuffled decks, one epoch's worth each, and then sentences from each item.

    lengths      tokens in each training sentence
    batch_size   items in a batch
    items        the item (image, clip or video) of each sentence, as any ids in any order; by default its own
    per_item     sentences drawn for each item; 0 takes all of them in order, as a video needs
    """

    def __init__(
        self, lengths: ArrayLike, batch_size: int, items: ArrayLike | None = None, per_item: int = 1, seed: int = 0
    ) -> None:
        self.lengths = _array(lengths)
        names = np.arange(len(self.lengths)) if items is None else _array(items)
        if names.shape != self.lengths.shape or batch_size < 1:
            raise ValueError(f"a sampler needs batch_size >= 1, and an item for each of {len(self.lengths)} sentences")
        self.owners = np.unique(names, return_inverse=True)[1]
        self.by_item = self.owners.argsort(kind="stable")  # the sentences, one item after another
        self.starts = np.concatenate([[0], np.bincount(self.owners).cumsum()])  # each item's place in `by_item`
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
        mass = np.add.reduceat(weights[self.by_item], self.starts[:-1])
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
            own = self.by_item[self.starts[item] : self.starts[item + 1]]
            if self.per_item:
                sentences.append(own[_systematic(weights[own], self.per_item, rng.random())])
                factors.append(np.ones(self.per_item))
            else:  # the item comes whole, so its sentences are weighted instead of drawn
                sentences.append(own)
                factors.append(weights[own] / weights[own].mean())
        return np.concatenate(sentences), np.concatenate(factors)

    def bounds(self, positions: range, weights: Floats) -> Indices:
        """Where each item's sentences start among those that `deal` gives, and then where the last one's end."""
        items = [self.deck(position // self.count, weights)[position % self.count] for position in positions]
        sizes = [self.per_item or self.starts[item + 1] - self.starts[item] for item in items]
        return np.cumsum([0, *sizes])


def _ranks() -> tuple[int, int]:
    """This process's rank, and the number of ranks."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return 0, 1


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
        if selection is not None and pacing is not None and pacing.switch == UNSET:
            warnings.warn(_NO_SWITCH, stacklevel=2)  # it may yet be set, so only drawing refuses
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
        chosen = _array(sentences)
        weights = self.selection.token_weights(chosen, self.share(step)) if step < self.switch else None
        return _real(self.lengths[chosen], self.width).astype(np.float64) if weights is None else weights

    def _items_before(self, step: int) -> int:
        doubled_steps = min(step, self.switch) if self.doubled else 0
        return self.sampler.batch_size * (step + doubled_steps)

    def _deck_at(self, step: int) -> tuple[range, Floats]:
        """The step's positions in the decks, and the sentence weights from which those are made."""
        if self.switch == UNSET:
            raise ValueError(_NO_SWITCH)
        share = self.share(step) if step < self.switch else None
        if share not in self._weights_at:
            self._weights_at = {share: self.sentence_weights(step)}
        return range(self._items_before(step), self._items_before(step + 1)), self._weights_at[share]

    def _whole_batch(self, step: int) -> Draw:
        sentences, factors = self.sampler.deal(step, *self._deck_at(step))
        weights = self.token_weights(step, sentences) * factors[:, None]
        return Draw(sentences, (weights / (weights.sum() or 1)).astype(np.float32))

    def draw(self, step: int) -> Draw:
        """An optimiser step's whole batch."""
        if _ranks()[1] > 1:
            warnings.warn("draw() gives every rank the whole batch; draws() gives each its part", stacklevel=2)
        return self._whole_batch(step)

    def draws(self, step: int, accumulation: int = 1, rank: int | None = None, ranks: int | None = None) -> list[Draw]:
        """This rank's part of the step's batch, as `accumulation` smaller batches. No item is parted.

        Add up the gradients of (weights * token_losses).sum() over them, without dividing. Averaged over the ranks,
        as DistributedDataParallel does, that is the gradient of `draw`'s batch. Every rank needs the same seed.
        """
        rank = _ranks()[0] if rank is None else rank
        ranks = _ranks()[1] if ranks is None else ranks
        if not (0 <= rank < ranks and 1 <= ranks * accumulation <= self.batch_size):
            raise ValueError(
                f"batch_size counts the items of all ranks' batches together, and {self.batch_size} items make no "
                f"{accumulation} batches for rank {rank} of {ranks}"
            )
        sentences, weights = self._whole_batch(step)
        bounds = self.sampler.bounds(*self._deck_at(step))
        parts = np.array_split(np.arange(len(bounds) - 1), ranks * accumulation)[rank::ranks]
        rows = [slice(bounds[items[0]], bounds[items[-1] + 1]) for items in parts]
        return [Draw(sentences[part], weights[part] * ranks) for part in rows]

    def align(self, draw: Draw, labels: Tensor, words: Sequence[Sequence[int | None]] | None = None) -> Tensor:
        """A draw's weights, shaped like `labels`, which are -100 on any prefix and on padding at either side.

        If a token of `lengths` is a word of several pieces, `words` gives each label's word, as a tokenizer's
        `word_ids` does. All of a word's pieces take its weight. Any other label, such as the end's, takes the
        weight of the token after the last word, if `lengths` counts one.
        """
        aligned = np.zeros(labels.shape, np.float32)
        for row, (sentence, marked) in enumerate(zip(draw.sentences, _array(labels != IGNORED), strict=True)):
            length = self.lengths[sentence]
            own = range(marked.sum()) if words is None else list(itertools.compress(words[row], marked))
            places = {word: n for n, word in enumerate(dict.fromkeys(word for word in own if word is not None))}
            if len(places) not in ((length,) if words is None else (length, length - 1)):
                raise ValueError(f"sentence {sentence} has {length} tokens, but its labels have {len(places)}")
            weights = np.append(draw.weights[row, :length], 0)
            aligned[row, marked] = weights[[len(places) if word is None else places[word] for word in own]]
        return torch.from_numpy(aligned).to(labels.device)

    def state_dict(self) -> dict[str, int]:
        """All that training changes: a plateau may have ended stage 1 early."""
        return {"switch": self.switch}

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        self.switch = state["switch"]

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
        switch: int = UNSET,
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


# Easy words in another program's batches

_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")


def _word_spans(text: str) -> list[tuple[str, range]]:
    """A text's words, as concreteness.py splits them, each with the places of its characters."""

    def run(place: int) -> int:  # equal within a word and 0 outside. Without spaces, each character is a word.
        letter = unicodedata.category(text[place])[0] in "LMN"
        return (2 + place if _UNSPACED.match(text[place]) else 1) if letter else 0

    runs = [list(places) for letters, places in itertools.groupby(range(len(text)), run) if letters]
    spans = [range(places[0], places[-1] + 1) for places in runs]
    return [(unicodedata.normalize("NFC", text[span.start : span.stop]).lower(), span) for span in spans]


def _captions(nested: Any) -> Iterable[list[Any]]:
    """Each caption as a list of words or ids, however they are nested."""
    if isinstance(nested, Mapping):
        raise ValueError("give the captions themselves, not a mapping: its values(), or a tokenizer's input_ids")
    if isinstance(nested, str):
        yield [word for word, _ in _word_spans(nested)]
        return
    parts = nested.tolist() if hasattr(nested, "tolist") else list(nested)
    if all(isinstance(part, int | np.integer) for part in parts):
        yield [part for part in parts if part >= 0]
    else:
        yield from itertools.chain.from_iterable(map(_captions, parts))


class EasyWords:
    """Yu et al.'s hard word curriculum as a loss: before step `switch`, only the easy words' labels count.

    scores     how easy each word is, as `concreteness` gives them; a word without one is hard
    captions   the training captions, which fix the score above which `share` of the words lie
    tokenizer  decodes labels to words, whose pieces then share a weight; without one, scores and captions are by id
    shift      true if the logits at a place predict the next label, as in GPT-2, GIT, BLIP and LLaVA;
               false if they predict that place's own, as in T5, BART and VisionEncoderDecoder
    padding    an id that pads the captions or labels, besides -100
    reverse    the control that puts the hard words first

    Punctuation and special tokens are hard. It keeps no state, so it suits any sampler, and resumes with the step.
    """

    def __init__(
        self,
        scores: Mapping[Any, float],
        captions: Iterable[Any],
        tokenizer: Any = None,
        *,
        switch: int,
        shift: bool,
        share: float = 0.5,
        pacing: str = "two_stage",
        padding: int | None = None,
        reverse: bool = False,
    ) -> None:
        if any(isinstance(word, str) != (tokenizer is not None) for word in scores):
            raise ValueError("scores by word need a tokenizer, and scores by id take none")
        sentences = list(_captions(captions))
        padded = sum(len(s) > 2 and (s[0] == s[1] or s[-1] == s[-2]) for s in sentences)
        if tokenizer is None and padding is None and padded > 0.2 * len(sentences):
            raise ValueError("many captions start or end with a repeated id; if it pads them, name it with padding=")
        self.q = {word: score if reverse else -score for word, score in scores.items() if not math.isnan(score)}
        by_token = [self.q.get(word, math.inf) for sentence in sentences for word in sentence if word != padding]
        if np.isinf(by_token).all():
            raise ValueError("no word of the captions has a score")
        unfound = [word for word in self.q if tokenizer is not None and [w for w, _ in _word_spans(word)] != [word]]
        if unfound:
            message = f"{len(unfound)} scores, as for {unfound[0]!r}, are not of one lower-case word, and go unused"
            warnings.warn(message, stacklevel=2)
        for word in list(self.q) if tokenizer is not None else ():  # uncased tokenizers also drop accents
            bare = "".join(c for c in unicodedata.normalize("NFD", word) if unicodedata.category(c) != "Mn")
            self.q.setdefault(unicodedata.normalize("NFC", bare), self.q[word])
        self.selection = EasyShare(by_token, np.ones(len(by_token), int))
        self.stage1 = Pacing(switch, share, pacing)
        self.tokenizer = tokenizer
        self.shift = shift
        self.padding = IGNORED if padding is None else padding
        self._difficulties = functools.lru_cache(maxsize=1 << 16)(self._read)

    def _read(self, ids: tuple[int, ...]) -> list[float]:
        """Q for each label of one sentence. A piece's characters are those that it adds to the decoded text."""
        if self.tokenizer is None:
            return [self.q.get(word, math.inf) for word in ids]
        options = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
        texts = [self.tokenizer.decode(ids[:end], **options) for end in range(len(ids) + 1)]
        text = texts[-1]
        ends = [len(os.path.commonprefix([start, text])) for start in texts]
        at = {place: self.q.get(word, math.inf) for word, span in _word_spans(text) for place in span}
        special = set(self.tokenizer.all_special_ids)
        found = []
        for piece, start, end in zip(ids, ends, ends[1:], strict=False):
            # A lone space, or the first bytes of a letter, goes with the character that follows.
            places = range(start, end if text[start:end].strip() else end + 1)
            words = [at[place] for place in places if place in at]
            found.append(min(words) if words and piece not in special else math.inf)
        return found

    def weights(self, labels: Tensor, step: int) -> Tensor:
        """1 on each label that counts at this optimiser step, and 0 elsewhere: (sentences, places)."""
        labelled = (labels != IGNORED) & (labels != self.padding)
        if step >= self.stage1.switch:
            return labelled.float()
        difficulty = np.full(labels.shape, np.inf)
        for row, (ids, marked) in enumerate(zip(_array(labels), _array(labelled), strict=True)):
            difficulty[row, marked] = self._difficulties(tuple(ids[marked].tolist()))
        if labelled.sum() >= 20 and np.isinf(difficulty).all():
            warnings.warn("no label of this batch has a score; is this the labels' tokenizer?", stacklevel=2)
        return torch.from_numpy(self.selection.phi(difficulty, self.stage1.share(step))).float().to(labels.device)

    def loss(self, logits: Tensor, labels: Tensor, step: int, total: Tensor | float | None = None) -> Tensor:
        """Eq. 3. From step `switch` on, and without gradients as in validation, it is the plain mean loss.

        logits: (sentences, places, vocabulary), where places beyond the labels' are a prefix. The sum is divided
        by the easy share of `total` labels, by default this batch's. So with the labels of all the batches that
        make a step as `total`, their losses add up to that of one large batch.
        """
        if logits.shape[:1] != labels.shape[:1] or logits.dim() != 3 or logits.size(1) < labels.size(1):
            raise ValueError(f"logits of shape {tuple(logits.shape)} do not cover labels of {tuple(labels.shape)}")
        step = step if torch.is_grad_enabled() else self.stage1.switch
        labels = labels.to(logits.device)
        weights = self.weights(labels, step)
        labelled = self.weights(labels, self.stage1.switch)
        first = int(self.shift)  # nothing predicts a causal model's first label
        logits = logits[:, logits.size(1) - labels.size(1) :][:, : labels.size(1) - first]
        losses = nn.functional.cross_entropy(logits.float().transpose(1, 2), labels[:, first:], reduction="none")
        count = labelled[:, first:].sum().clamp(min=1) if total is None else total
        easy = self.selection.describe(self.stage1.share(step))["easy_share"] if step < self.stage1.switch else 1
        return ((weights[:, first:] * losses).sum() / (count * easy)).mean()  # DataParallel repeats `total`

    def attach(self, trainer: Any) -> None:
        """Make this the loss of a Hugging Face Trainer, which counts the labels over its ranks and accumulation."""
        if trainer.args.label_smoothing_factor:
            raise ValueError("this loss would replace the Trainer's label smoothing; set label_smoothing_factor=0")
        encoder_decoder = getattr(getattr(trainer.model, "config", None), "is_encoder_decoder", None)
        if encoder_decoder and self.shift:
            raise ValueError("an encoder-decoder's logits predict their own place's label, so it needs shift=False")
        if encoder_decoder is False and not self.shift:
            warnings.warn("this model is no encoder-decoder, so it probably needs shift=True", stacklevel=2)

        def compute(outputs: Any, labels: Tensor, num_items_in_batch: Tensor | None = None) -> Tensor:
            return self.loss(outputs["logits"], labels, trainer.state.global_step, num_items_in_batch)

        def with_decoder_inputs(model: Any, inputs: Any, *more: Any, **options: Any) -> Any:
            """The Trainer keeps the labels from the model, which would have made its decoder's inputs of them."""
            if "decoder_input_ids" not in inputs:
                inputs = {**inputs, "decoder_input_ids": shift_right(labels=inputs["labels"])}
            return trainers_own(model, inputs, *more, **options)

        trainer.compute_loss_func = compute
        if encoder_decoder and hasattr(trainer.model, "prepare_decoder_input_ids_from_labels"):
            shift_right = trainer.model.prepare_decoder_input_ids_from_labels
            trainers_own = trainer.compute_loss
            trainer.compute_loss = with_decoder_inputs
