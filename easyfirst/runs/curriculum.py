"""From a config to its curriculum, part by part."""

from __future__ import annotations

from functools import partial

from easyfirst.config import Config, offer
from easyfirst.data.batches import Examples
from easyfirst.flat import curricula
from easyfirst.runs.difficulties import DIFFICULTIES, difficulty
from easyfirst.runs.trained_model import TrainedModel

SELECTIONS: dict[str, type[curricula.ByDifficulty]] = {
    "hard": curricula.EasyShare,
    "soft": curricula.Soft,
    "stress": curricula.Stress,
}

offer("difficulty", DIFFICULTIES)
offer("selection", SELECTIONS)
offer("pacing", curricula.PACINGS)


def noise_unit(config: Config, examples: Examples) -> float:
    """What a `noise_max` of 1 comes to on the features that the model reads."""
    if config.noise == "none" or config.noise_units == "absolute" or config.standardise or config.speech_bag:
        return 1.0
    return examples.dataset.moments(examples.items).overall_deviation


def _ramps(config: Config, examples: Examples) -> curricula.Ramps:
    maximum = config.noise_max * noise_unit(config, examples)
    noise = partial(curricula.noise_ramp, maximum=maximum, peak=config.peak if config.noise == "ramp" else 0)
    dropout = partial(curricula.dropout_ramp, maximum=config.dropout_max, peak=config.peak)
    return curricula.Ramps(noise if config.noise != "none" else None, dropout if config.dropout_ramp else None)


def _selection(learner: TrainedModel, examples: Examples) -> curricula.Selection | None:
    if learner.config.difficulty == "none":
        return None
    if learner.config.difficulty == "self_paced":
        return curricula.SelfPaced()
    return SELECTIONS[learner.config.selection](difficulty(learner, examples), examples.lengths)


def build_curriculum(learner: TrainedModel, examples: Examples) -> curricula.Composed:
    config = learner.config
    per_item = 0 if examples.paragraphs else config.captions_per_item
    sampler = curricula.Sampler(examples.lengths, config.batch_size, examples.owners, per_item, config.seed)
    switch = round(config.stage1 * sampler.steps_per_epoch)
    pacing = curricula.Pacing(switch, config.easy_share, config.pacing, config.plateau)
    selection = _selection(learner, examples)
    return curricula.Composed(sampler, selection, pacing, _ramps(config, examples), config.double_batch)
