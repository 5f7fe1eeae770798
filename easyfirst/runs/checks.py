"""Refusing, before any work, a config that cannot run on its dataset."""

from __future__ import annotations

from pathlib import Path

from easyfirst import registry
from easyfirst.config import Config
from easyfirst.data.dataset import Dataset
from easyfirst.errors import UserError, require, unknown
from easyfirst.flat.curricula import PACINGS
from easyfirst.runs import leaks
from easyfirst.runs.curriculum import SELECTIONS
from easyfirst.runs.difficulties import DIFFICULTIES
from easyfirst.runs.fine_tuning import Start
from easyfirst.runs.own_scores import is_file, is_own_difficulty, scores_of_items
from easyfirst.runs.splits import training_items

# The keys whose choices are declared beside their code.
CHOICES = {"difficulty": ["none", *DIFFICULTIES, "self_paced"], "selection": list(SELECTIONS), "pacing": list(PACINGS)}


def _check_model(config: Config, dataset: Dataset) -> None:
    name = config.model.name
    model = registry.model_class(name)
    if model.reads not in ("image", "pose", "video", "any"):
        raise unknown(f"value for {model.__name__}.reads", model.reads, ["image", "pose", "video", "any"])
    if model.reads not in (dataset.kind, "any"):
        fitting = [each for each in registry.MODELS if registry.model_class(each).reads in (dataset.kind, "any")]
        raise UserError(
            f"model={name} reads {model.reads}s, but {dataset.folder} holds {dataset.kind}s. Use {', '.join(fitting)}."
        )
    if model.reads_speech and model.learns and "speech" not in dataset.arrays:
        raise UserError(
            f"{dataset.folder} has no speech. Prepare it with --speech or `subtitles`, or use model=vltint."
        )
    if config.data.captions_kept and dataset.has_events:
        raise UserError(
            f"the sentences of {dataset.folder} are events, not alternatives. Use max_events, not captions_kept."
        )
    if config.data.speech_bag and not dataset.speech_only:
        raise UserError(f"speech_bag is for a dataset of speech alone, which {dataset.folder} is not. Set it to 0.")
    if config.optimiser.second_stage == "discriminators" and not hasattr(model, "discriminator_loss"):
        raise UserError("second_stage=discriminators is for model=adv_inf. Any model can take self_critical.")
    if (
        config.curriculum.noise != "none"
        and name in registry.MODELS
        and "feature_width" not in registry.parameters(name)
    ):
        raise UserError(f"model={name} reads no features, so noise cannot reach it. Leave the noise out.")


def _check_measures(config: Config, dataset: Dataset) -> None:
    keys = config.decoding
    model = registry.model_class(config.model.name)
    if dataset.kind == "video" and (keys.retrieval or keys.opposites or keys.recall or keys.scene_use):
        raise UserError("retrieval, recall, opposites and scene_use are measured for images and poses only.")
    if keys.retrieval and not hasattr(model, "score_pairs"):
        raise UserError(f"retrieval needs a RecurrentCaptioner, which model={config.model.name} is not. Turn it off.")
    if keys.opposites and hasattr(model, "piece_tables"):
        raise UserError(f"opposites needs a model over whole words, which model={config.model.name} is not.")


def _check_own_difficulty(config: Config, dataset: Dataset) -> None:
    name = config.curriculum.difficulty
    if config.curriculum.easy == "unset":
        raise UserError(
            f"{name}: say which end is easy. Add easy=high, as for CLIP scores, or easy=low, as for losses."
        )
    if not is_file(name):
        if not callable(registry.import_own(name)):
            raise UserError(f"difficulty={name} must be a function of the scenes' features and their captions.")
        return
    scores = scores_of_items(Path(name), dataset, training_items(config, dataset))
    if config.data.wrong_captions and not isinstance(scores, dict):
        raise UserError(f"{name} scores the dataset's own pairs, which wrong_captions would change. Leave one out.")


def _check_curriculum(config: Config, dataset: Dataset, items: int) -> None:
    keys = config.curriculum
    for name, choices in CHOICES.items():
        if name == "difficulty" and is_own_difficulty(keys.difficulty):
            _check_own_difficulty(config, dataset)
        elif getattr(keys, name) not in choices:
            raise unknown(f"value for {name}", getattr(keys, name), choices)
    if keys.easy != "unset" and not is_own_difficulty(keys.difficulty) and keys.difficulty != "none":
        raise UserError(
            f"easy= is for scores of your own. To turn difficulty={keys.difficulty} round, use reverse=true."
        )
    if keys.difficulty == "dependence" and (dataset.kind == "video" or items < 2):
        raise UserError("difficulty=dependence swaps scenes, so it needs 2 or more training images or poses.")
    if keys.neighbour_search == "annoy":
        require("annoy", "annoy")


def check(config: Config, dataset: Dataset) -> None:
    items = len(training_items(config, dataset))
    _check_model(config, dataset)
    _check_measures(config, dataset)
    _check_curriculum(config, dataset, items)
    if config.first_stage() and min(items, config.own_stage().optimiser.batch_size) < 2:
        raise UserError("second_stage compares a batch's items, so it needs a second_batch_size of 2 or more.")
    if config.model.start_from:
        leaks.refuse_leak(leaks.seen_by_checkpoint(Start.read(config).saved, dataset), config, dataset)
    if config.runtime.tensorboard:
        require("tensorboard", "tensorboard")
