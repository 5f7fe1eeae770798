"""How long a run will take on this machine, from a little of each kind of its work."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

from easyfirst import cpu
from easyfirst import metrics as scoring
from easyfirst.config import FLOOR, Config
from easyfirst.data.batches import Examples
from easyfirst.data.dataset import Dataset
from easyfirst.data.text import tokenise
from easyfirst.io import Array
from easyfirst.metrics.validation import Validator
from easyfirst.runs.trained_model import TrainedModel

T = TypeVar("T")
GOLDEN = 0.618  # its multiples spread evenly over a run, whose later steps can cost more


class Sizes(NamedTuple):
    """The items that a run trains on, validates on, and decodes in each split at its end."""

    train: int
    val: int
    decoded: list[int]

    @classmethod
    def of(cls, config: Config, dataset: Dataset) -> Sizes:
        decoded = [len(dataset.split(split)) for split in dataset.existing(config.splits)]
        return cls(len(dataset.training_items(config)), len(dataset.validation_items()), decoded)


class Rates(NamedTuple):
    """Seconds, except for `memory`."""

    setup: float
    step: float
    greedy: float  # for each item, as are the next three
    decode: float
    judge: float  # validation's own BLEU and CIDEr
    score: float  # the scorers of record
    pair: float  # retrieval, for a sentence and a scene
    memory: int  # the most bytes that a GPU held


def like(config: Config) -> Config:
    """Configs that are equal in this form are timed once."""
    free = ["seed", "subset", "subset_seed", "held_out", "lr", "ramp_epochs", "splits", "out", "extends", "mish"]
    free += ["start_from", "word_vectors", "tensorboard", "dropout", "second_lr"]
    return replace(config.vanilla(), **{name: getattr(Config, name) for name in free})


def _timed(work: Callable[[], T], device: torch.device) -> tuple[float, T]:
    started = time.perf_counter()
    result = work()
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter() - started, result


def _step_seconds(trainer: Any) -> float:
    """Steps for a hundredth of the run's time, within limits. Batches vary, so it is scaled to the mean one's size."""
    examples: Examples = trainer.examples

    def size(n: int) -> int:
        sentences = trainer.curriculum.draw(int(n * GOLDEN % 1 * trainer.steps)).sentences
        return int(examples.rows(sentences)[1].sum() + examples.lengths[sentences].sum())

    def seconds(n: int) -> float:
        step = int(n * GOLDEN % 1 * trainer.steps)
        return _timed(lambda: trainer.update(step, trainer.batch(step)), trainer.device)[0]

    trainer.model.train()
    seconds(0)  # which makes the optimiser's state
    times = [seconds(1), seconds(2)]
    while sum(times) < np.clip(0.02 * trainer.steps * np.mean(times), 0.1, 3):
        times.append(seconds(len(times) + 1))
    sizes = [size(n + 1) for n in range(max(len(times), 40))]
    return float(sum(times) / sum(sizes[: len(times)]) * np.mean(sizes))


def _decoding_seconds(learner: TrainedModel, examples: Examples, items: Array, beam: int) -> float:
    """An untrained model never ends a sentence, so it is stopped at the length at which a trained one would."""
    config = learner.config
    usual = examples.lengths.sum() / (len(examples.items) if learner.writes_paragraphs else len(examples.lengths))
    words = min(config.max_length, round(usual) + 1 + examples.video * 2)
    brief = replace(learner, config=replace(config, max_length=words))
    some = learner.examples(examples.features, items)
    return _timed(lambda: brief.describe(some, beam), learner.device)[0] / len(items)


def _scoring_seconds(dataset: Dataset, items: Array) -> tuple[float, float]:
    """For an item, in validation and for the record. Java's METEOR and tokeniser cost about as much as the rest."""
    references = [dataset.references(item) for item in items]
    words = [[tokenise(text) for text in texts] for texts in references]
    validator = Validator(words)
    judge, _ = _timed(lambda: validator([texts[0] for texts in words]), torch.device("cpu"))
    with scoring.Scorer(meteor=False) as scorer:
        scorer([references[0][0]], references[:1], "mart")  # which imports the scorers
        score, _ = _timed(lambda: scorer([texts[0] for texts in references], references, "mart"), torch.device("cpu"))
    tokenisations = 2 if dataset.kind == "video" else 1
    return judge / len(items), 2 * tokenisations * score / len(items)


def measure(config: Config, dataset: Dataset, make_trainer: Callable[[Config, Dataset], Any]) -> Rates:
    """`make_trainer` is train.Trainer. Nothing is written."""
    config = replace(like(config), subset=config.subset, held_out=config.held_out)
    val = dataset.validation_items()
    judge, score = _scoring_seconds(dataset, val[:50])
    if config.model == FLOOR:
        return Rates(0.2, 0, 0, score, judge, score, 0, 0)
    setup, trainer = _timed(lambda: make_trainer(config, dataset), torch.device("cpu"))
    learner: TrainedModel = trainer.learner
    examples: Examples = trainer.examples
    learner.model.eval()
    few = val[:: max(1, len(val) // (8 if examples.video else 64))]
    if examples.video and (learner.device.type != "cpu" or config.width <= 256):
        few = val[:128] if learner.device.type != "cpu" else val[:32]  # a whole block, or enough to fill the core
    greedy = _decoding_seconds(learner, examples, few, 1)
    decode = greedy
    if config.beam > 1 and (not examples.video or config.second_stage == "discriminators"):
        decode = _decoding_seconds(learner, examples, few[: 4 if examples.video else 32], config.beam)
    pair = 0.0
    if config.retrieval:
        vectors = learner.vectors(learner.examples(examples.features, val[:8]))
        text = examples.text(examples.distinct_scenes[:128])
        with cpu.fast_products(config, learner.device):
            pair = _timed(lambda: trainer.model.score_pairs(vectors, *text), learner.device)[0]
        pair /= len(vectors) * len(text.lengths)
    step = _step_seconds(trainer)
    memory = torch.cuda.max_memory_reserved(learner.device) if learner.device.type == "cuda" else 0
    return Rates(setup, step, greedy, decode, judge, score, pair, memory)


def steps_of(config: Config, sizes: Sizes) -> int:
    return 0 if config.model == FLOOR else config.own_stage().epochs * config.own_stage().steps_per_epoch(sizes.train)


def run_seconds(config: Config, sizes: Sizes, rates: Rates, steps_done: int = 0) -> float:
    """A worker's time. It assumes that patience never stops the run."""
    config = config.own_stage()
    per_epoch = config.steps_per_epoch(sizes.train)
    steps = max(0, steps_of(config, sizes) - steps_done)
    hides = config.difficulty != "none" and (config.level, config.selection, config.pacing) == (
        "word",
        "hard",
        "two_stage",
    )
    doubled = max(0.0, config.stage1 * per_epoch - steps_done) if hides and config.double_batch else 0
    validations = -(-steps // (config.validate_steps or per_epoch))
    total = 2 * rates.setup + (steps + 0.6 * doubled) * rates.step
    total += (validations + 3) * sizes.val * rates.judge  # reading the references takes three judgings
    total += validations * sizes.val * rates.greedy + sum(sizes.decoded) * rates.decode
    if config.scene_use:  # two passes over each split, like two greedy ones
        total += 2 * sum(sizes.decoded) * rates.greedy
    if config.retrieval and sizes.decoded:
        total += rates.pair * sum(count**2 for count in {sizes.val, *sizes.decoded})
    return total


def scoring_seconds(sizes: Sizes, rates: Rates) -> float:
    """The sweep's own process does this, beside the workers."""
    return sum(0.4 + count * rates.score for count in sizes.decoded)
