"""What makes an example hard: the choices of the config key `difficulty`.

To add one, write a function that scores the vocabulary's words, and give it a line in WORD_SCORES.
It is then a choice of `difficulty` and of `sweep.py --compare`, with its reversed and random controls.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from easyfirst import cpu
from easyfirst.config import Config
from easyfirst.data.batches import Examples
from easyfirst.data.dataset import Dataset
from easyfirst.data.readers.words import rate, read_norms
from easyfirst.errors import UserError, log, require
from easyfirst.flat import curricula
from easyfirst.flat.concreteness import EXACT_UP_TO, concreteness
from easyfirst.io import Array, digest, file_digest, locked, read_json, replacing, write_text
from easyfirst.runs.code import CODE
from easyfirst.runs.folder import Run
from easyfirst.runs.names import run_name
from easyfirst.runs.scene_use import swap
from easyfirst.runs.trained_model import TrainedModel

# The keys that decide which sentences and scenes a run trains on.
_EXAMPLE_KEYS = (
    "subset",
    "subset_seed",
    "held_out",
    "held_out_after",
    "min_count",
    "max_words",
    "max_events",
    "video_slots",
    "frame_stride",
)


def _cached(config: Config, dataset: Dataset, recipe: list[Any], compute: Callable[[], Array]) -> Array:
    """Compute an array once for all the runs that need it, and again if its file is damaged or the code changes."""
    key = digest(dataset.fingerprint, [getattr(config, name) for name in _EXAMPLE_KEYS], recipe, CODE)
    path = Path(config.runs) / dataset.name / "cache" / f"{recipe[0]}-{key}.npy"
    checksum = path.with_suffix(".sha256")
    with locked(path.with_suffix(".lock")):
        if not (path.exists() and checksum.exists() and checksum.read_bytes() == file_digest(path).encode()):
            if path.exists():
                log(f"{path} is damaged, and is computed again.")
            array = compute()
            with replacing(path) as file:
                np.save(file, array)
            write_text(checksum, file_digest(path))
    return np.load(path)


def _teacher_key(config: Config, dataset: Dataset) -> list[Any]:
    """Its name, and how its training went, which differs if it has been trained again."""
    return [run_name(config, dataset), read_json(Run.of(config, dataset).trained)]


def _load_teacher(config: Config, examples: Examples) -> tuple[TrainedModel, Examples]:
    """The trained teacher, and the student's sentences in the teacher's vocabulary."""
    teacher = TrainedModel.load(Run.of(config, examples.dataset), config.device)
    return teacher, teacher.examples(teacher.features(examples.dataset), examples.items, training=True)


def learned_concreteness(learner: TrainedModel, examples: Examples) -> Array:
    """Yu et al., Eq. 5, on the stored features or on the scene vectors of the trained vanilla model."""
    config = learner.config
    teacher_config = config.teacher_config()
    search = (config.neighbours, config.concreteness_min_count, config.neighbour_search)

    def learn() -> Array:
        if teacher_config:
            teacher, theirs = _load_teacher(teacher_config, examples)
            vectors = teacher.vectors(theirs).cpu().numpy()
        else:
            vectors = examples.stored_vectors()
        if len(vectors) < 2:
            raise UserError("concreteness compares scenes, so it needs at least 2 in the training items.")
        if config.neighbour_search == "auto" and len(vectors) > EXACT_UP_TO:
            require("annoy", "annoy")
        with cpu.fast_products(config, learner.device):
            found = concreteness(vectors, examples.scene_words(), *search, str(learner.device))
        return np.array([found.get(token, np.nan) for token in range(len(learner.vocabulary))])

    teacher_key = teacher_config and _teacher_key(teacher_config, examples.dataset)
    recipe = ["concreteness", search, teacher_key, digest(learner.vocabulary.tokens)]
    return _cached(config, examples.dataset, recipe, learn)


def human_norms(learner: TrainedModel, examples: Examples) -> Array:
    return rate(learner.vocabulary.tokens, read_norms(learner.config.norms))


def random_scores(learner: TrainedModel, examples: Examples) -> Array:
    return curricula.random_concreteness(len(learner.vocabulary), [learner.config.seed, learner.config.assignment])


# Each gives a number for every token of the vocabulary: higher is easier, and NaN is always hard.
WORD_SCORES: dict[str, Callable[[TrainedModel, Examples], Array]] = {
    "concreteness": learned_concreteness,
    "norms": human_norms,
    "random": random_scores,
}
DIFFICULTIES = ("none", *WORD_SCORES, "loss", "dependence", "self_paced")


def word_scores(learner: TrainedModel, examples: Examples) -> Array:
    """The config's score for each token of the vocabulary. Special tokens have none."""
    name = learner.config.difficulty
    scores = np.array(WORD_SCORES.get(name, random_scores)(learner, examples), float)
    scores[learner.vocabulary.special] = np.nan
    if np.isnan(scores).all():
        raise UserError(f"difficulty={name} gives no word of the training captions a score.")
    return scores


def teacher_losses(teacher_config: Config, examples: Examples) -> Array:
    """Yu et al.'s transfer-based Q(w, v) = -log P(w | v, earlier words) under the teacher: (sentences, longest)."""

    def compute() -> Array:
        teacher, theirs = _load_teacher(teacher_config, examples)
        return teacher.token_losses(theirs, np.arange(len(examples.lengths)))

    return _cached(
        examples.config, examples.dataset, ["losses", _teacher_key(teacher_config, examples.dataset)], compute
    )


def teacher_dependence(teacher_config: Config, examples: Examples) -> Array:
    """How much each token's loss under the teacher rises when its scene is swapped: (sentences, longest)."""

    def compute() -> Array:
        teacher, theirs = _load_teacher(teacher_config, examples)
        return swap(teacher, theirs, np.arange(len(examples.lengths))).rise

    recipe = ["dependence", _teacher_key(teacher_config, examples.dataset)]
    return _cached(examples.config, examples.dataset, recipe, compute)


def difficulty(learner: TrainedModel, examples: Examples) -> Array:
    """Q for each token, (sentences, longest), or with level=sentence for each sentence."""
    config = learner.config
    teacher_config = config.teacher_config()
    if config.difficulty == "loss" and teacher_config:
        losses = teacher_losses(teacher_config, examples)
        by_token = -losses if config.reverse else losses
        per_token = config.selection == "soft" and config.soft_sentences == "per_token"
    elif config.difficulty == "dependence" and teacher_config:
        rise = teacher_dependence(teacher_config, examples)
        by_token = rise if config.reverse else -rise
        per_token = True
    else:
        by_token = curricula.word_difficulty(examples.tokens, word_scores(learner, examples), config.reverse)
        per_token = True
    return by_token if config.level == "word" else curricula.sentence_difficulty(by_token, examples.lengths, per_token)
