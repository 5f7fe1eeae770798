"""Config keys that do nothing for the chosen model, data or curriculum, and why."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from easyfirst.config import CORRECTED, FLOOR, KEYS, PLACES, Config
from easyfirst.data.dataset import Dataset
from easyfirst.runs.catalogue import MODELS, argument_names, entry
from easyfirst.runs.own_models import is_own


def _model_keys(name: str) -> set[str]:
    """The config keys that a model's constructor takes."""
    arguments = argument_names(entry(name).captioner)
    return {"speedups" if argument == "plain" else argument for argument in arguments} & KEYS.keys()


def _conditions(config: Config, dataset: Dataset) -> dict[str, tuple[str, bool]]:
    """For some keys, separated by spaces: what they need, and whether this run has it."""
    video = dataset.kind == "video"
    ordered = config.difficulty != "none"
    stage1_steps = round(config.stage1 * config.steps_per_epoch(len(dataset.training_items(config))))
    hides_words = config.level == "word" and config.selection == "hard" and config.pacing == "two_stage"
    return {
        "difficulty reverse": ("a stage 1 of at least one step", stage1_steps > 0),
        "level selection easy_share pacing plateau double_batch stage1_epochs": (
            "a difficulty",
            ordered and stage1_steps > 0,
        ),
        "double_batch": ("level=word, selection=hard and pacing=two_stage", hides_words),
        "easy_share": ("a selection other than soft", config.selection != "soft"),
        "teacher": ("difficulty=loss", config.difficulty == "loss"),
        "soft_sentences": (
            "selection=soft and level=sentence",
            (config.selection, config.level) == ("soft", "sentence"),
        ),
        "assignment": ("difficulty=random", config.difficulty == "random"),
        "neighbours neighbour_search neighbour_vectors concreteness_min_count": (
            "difficulty=concreteness",
            config.difficulty == "concreteness",
        ),
        "noise": (
            "a model that reads features, and noise_max above 0",
            config.model != "text" and config.noise_max > 0,
        ),
        "noise_max noise_units": ("noise", config.noise != "none"),
        "dropout_max": ("dropout_ramp", config.dropout_ramp),
        "dropout": ("no dropout_ramp", not config.dropout_ramp),
        "ramp_epochs": ("a ramp", config.noise == "ramp" or config.dropout_ramp or config.patience_from_peak),
        "lr_decay lr_decay_epochs lr_decay_delay": (
            "lr_schedule=step",
            "step" in (config.lr_schedule, config.own_stage().lr_schedule),
        ),
        "second_epochs second_lr second_batch_size": ("a second_stage", config.second_stage != "none"),
        "likelihood_weight rarity_weight": ("second_stage=self_critical", config.second_stage == "self_critical"),
        "corrected": ("model=vanilla, xl or xlrg", config.model in CORRECTED),
        "patience_from_peak": ("patience", config.patience > 0),
        "mixture_components": ("retrieval", config.retrieval),
        "subset_seed": ("a subset", bool(config.subset or config.held_out or config.held_out_after)),
        "standardise": ("stored features, and no speech_bag", not config.speech_bag),
        "frame_stride": ("poses", dataset.kind == "pose"),
        "max_events max_events_decoded": ("videos of several events", video and not dataset.clips),
        "max_events_decoded": ("a model that describes events one by one", config.model != "memory_transformer"),
        "captions_per_item": ("items with alternative captions", not video or dataset.clips),
        "video_slots": ("videos", video),
        "beam": (
            "images, poses or discriminators, as videos are decoded greedily",
            not video or config.second_stage == "discriminators",
        ),
        "speech_words speech_min_count": ("a model that reads speech", entry(config.model).captioner.reads_speech),
        "vl_weight": ("data with sentence vectors", "sentence_vectors" in dataset.arrays),
        "scene_words share_word_dropout": ("data with scene words", "scene_words" in dataset.arrays),
        "model_args": ("a model of your own", is_own(config.model)),
        "usual_words": ("length_pull", config.length_pull > 0),
    }


def idle_keys(config: Config, dataset: Dataset) -> dict[str, str]:
    """The keys that are not at their default and yet change nothing, each with the reason."""
    if config.model == FLOOR or not (config.model in MODELS or is_own(config.model)):
        return {}
    also_outside_models = {"nearest_items", "video_slots", "speech_words", "max_words", "max_length", "second_stage"}
    also_outside_models |= set(PLACES)
    of_other_models = set().union(*map(_model_keys, MODELS)) - _model_keys(config.model) - also_outside_models
    reasons = dict.fromkeys(of_other_models, f"model={config.model} has no such setting")
    reasons |= {name: f"model_args sets {name}" for name, _ in config.model_args if is_own(config.model)}
    for names, (needed, present) in _conditions(config, dataset).items():
        for name in () if present else names.split():
            reasons.setdefault(name, f"it needs {needed}")
    return {name: reasons[name] for name in KEYS if name in reasons and getattr(config, name) != KEYS[name].default}


def effective(config: Config, dataset: Dataset) -> Config:
    """The config with its idle keys at their defaults. Configs that are equal in this form train alike."""
    return replace(config, **{name: getattr(Config, name) for name in idle_keys(config, dataset)})


def idle_notices(configs: Iterable[tuple[Config, Dataset]], given: Iterable[str]) -> list[str]:
    """A line for each of the given keys that is idle in all of these runs."""
    idle = [idle_keys(config, dataset) for config, dataset in configs if config.model != FLOOR]
    keys = dict.fromkeys(name.partition(".")[0] for name in given)
    names = [name for name in keys if idle and all(name in reasons for reasons in idle)]
    return [f"{name} has no effect here: {idle[0][name]}." for name in names]
