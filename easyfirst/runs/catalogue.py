"""The models by name, and which configs can run on which data."""

from __future__ import annotations

import inspect
from typing import Any, NamedTuple

import numpy as np
from torch import nn

from easyfirst.config import FLOOR, Config, checked
from easyfirst.data.dataset import Dataset
from easyfirst.devices import choose_device
from easyfirst.errors import UserError, require, unknown
from easyfirst.flat import models
from easyfirst.flat.baselines import (
    adv_inf,
    every_step,
    gvd,
    language_model,
    mart,
    memory_transformer,
    nearest,
    pdvc,
    speech,
    transformer_xl,
    vanilla,
)
from easyfirst.runs.own_models import is_own, own_arguments, own_model


class Entry(NamedTuple):
    captioner: type[models.Captioner]  # its arguments are filled from config keys of the same names
    reads: str  # the kind of data


MODELS = {
    "lstm": Entry(models.LSTMCaptioner, "image"),
    "every_step": Entry(every_step.EveryStepLSTM, "image"),
    "language_model": Entry(language_model.PrefixLanguageModel, "image"),
    "gru": Entry(models.GRUCaptioner, "pose"),
    "text": Entry(models.TextModel, "pose"),
    "vltint": Entry(models.VLTinT, "video"),
    "speech_vltint": Entry(speech.SpeechVLTinT, "video"),
    "vanilla": Entry(vanilla.VanillaTransformer, "video"),
    "xl": Entry(transformer_xl.TransformerXL, "video"),
    "xlrg": Entry(transformer_xl.TransformerXLRG, "video"),
    "mart": Entry(mart.MART, "video"),
    "memory_transformer": Entry(memory_transformer.MemoryTransformer, "video"),
    "pdvc": Entry(pdvc.PDVC, "video"),
    "adv_inf": Entry(adv_inf.AdvInf, "video"),
    "gvd": Entry(gvd.GVD, "video"),
    "nearest": Entry(nearest.Nearest, "any"),
}


def entry(name: str) -> Entry:
    """A model that the user has named: one of ours, or their own."""
    if is_own(name):
        return Entry(own_model(name), getattr(own_model(name), "reads", "any"))
    if name not in MODELS:
        raise UserError(f"{unknown('value for model', name, MODELS)} Name your own as package.module:Class.")
    return MODELS[name]


def argument_names(kind: type) -> list[str]:
    """Those of a model's constructor, and those of its parent's if it passes **options on."""
    parameters = inspect.signature(kind).parameters.values()
    names = [parameter.name for parameter in parameters]
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters) and kind is not nn.Module:
        names += argument_names(kind.__bases__[0])
    return names


def arguments(config: Config, dataset: Dataset, tokens: list[str], caption_tokens: int) -> dict[str, Any]:
    """What the model is made from. `tokens` is the vocabulary, of which the first `caption_tokens` can be written."""
    known: dict[str, Any] = config.plain() | {
        "tokens": tokens,
        "vocab_size": len(tokens),
        "caption_vocab_size": caption_tokens,
        "plain": not config.speedups,
        "poses": dataset.kind == "pose",
        "speech_only": dataset.speech_only,
        "feature_width": dataset.width("features"),
        "longest_video": int(np.diff(dataset.starts["features"]).max()),
        "people_width": dataset.width("people"),
        "sentence_width": dataset.width("sentence_vectors"),
        "scene_words": config.scene_words and "scene_words" in dataset.arrays,
    }
    filled = {name: known[name] for name in argument_names(entry(config.model).captioner) if name in known}
    return own_arguments(config.model, filled, known["model_args"]) if is_own(config.model) else filled


def check(config: Config, dataset: Dataset) -> None:
    """Refuse, before any work, a config that cannot run on this dataset."""
    captioner, kind = entry(config.model)
    taken = arguments(config, dataset, [], 0)
    checked(
        {name: getattr(config, name) for name in ("difficulty", "selection", "pacing", "second_stage")}, "the config"
    )
    if kind not in (dataset.kind, "any"):
        fitting = ", ".join(name for name, (_, reads) in MODELS.items() if reads in (dataset.kind, "any"))
        raise UserError(
            f"model={config.model} reads {kind}s, but {dataset.folder} holds {dataset.kind}s. Use {fitting}."
        )
    if config.model == "speech_vltint" and "speech" not in dataset.arrays:
        raise UserError(
            f"{dataset.folder} has no speech. Prepare it with --speech or `subtitles`, or use model=vltint."
        )
    if config.speech_bag and not dataset.speech_only:
        raise UserError(f"speech_bag is for a dataset of speech alone, which {dataset.folder} is not. Set it to 0.")
    if "heads" in taken and not is_own(config.model) and config.width % config.heads:
        raise UserError(f"width={config.width} must be a multiple of heads={config.heads}.")
    if config.model == "pdvc" and config.width % 4:
        raise UserError(f"model=pdvc needs a width that is a multiple of 4, not {config.width}.")
    if taken.get("motion_width", 0) >= dataset.width("features"):
        raise UserError(f"motion_width must be below the {dataset.width('features')} columns of {dataset.folder}.")
    if config.second_stage == "discriminators" and config.model not in ("adv_inf", FLOOR):
        raise UserError("second_stage=discriminators is for model=adv_inf. Any model can take self_critical.")
    if kind == "video" and (config.retrieval or config.opposites or config.recall):
        raise UserError("retrieval, recall and opposites are measured for images and poses only.")
    if dataset.kind == "video" and (config.scene_use or config.difficulty == "dependence"):
        raise UserError("scene_use and difficulty=dependence swap scenes, which works for images and poses only.")
    if config.model == "language_model" and (config.retrieval or config.opposites):
        raise UserError("retrieval and opposites need a model over whole words, which model=language_model is not.")
    if config.retrieval and is_own(config.model) and not hasattr(captioner, "score_pairs"):
        raise UserError(
            f"retrieval needs a RecurrentCaptioner, which model={config.model} is not. Set retrieval=false."
        )
    if config.tensorboard:
        require("tensorboard", "tensorboard")
    if kind in ("image", "pose") and config.word_vectors:
        raise UserError("word_vectors is for the video models only.")
    items = len(dataset.training_items(config))
    if config.first_stage() and min(items, config.own_stage().batch_size) < 2:
        raise UserError("a second stage compares a batch's items, so it needs a second_batch_size of 2 or more.")
    learns_concreteness = config.difficulty == "concreteness" or config.scene_use
    if items < 2 and (config.difficulty == "dependence" or (learns_concreteness and dataset.kind != "video")):
        raise UserError("concreteness and scene dependence compare scenes, so they need at least 2 training items.")
    if learns_concreteness and config.neighbour_search == "annoy":
        require("annoy", "annoy")
    choose_device(config.device)
