"""From a config to its model and its curriculum, and the samples that show them at work.

This is the one place that knows models and curricula by name. It joins the files that stand
alone (models.py, curricula.py, concreteness.py) to the plumbing in easyfirst/.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import baselines
import curricula
import models
from baselines.nearest import Nearest
from baselines.speech import SpeechVLTinT
from concreteness import concreteness
from easyfirst import cpu, demo, sources
from easyfirst.batches import Examples, Features, Scaling
from easyfirst.config import Config, checked
from easyfirst.dataset import Dataset, is_prepared
from easyfirst.errors import UserError, say, unknown
from easyfirst.files import Array, digest, locked, replacing
from easyfirst.readers.words import rate, read_norms, read_word_vectors
from easyfirst.runs import Run, load_checkpoint, run_name
from easyfirst.text import Vocabulary

# Each model, with the kind of data that it reads. Its arguments are filled from config keys of the same names.
MODELS: dict[str, tuple[type[models.Captioner], str]] = {
    "lstm": (models.LSTMCaptioner, "image"),
    "gru": (models.GRUCaptioner, "pose"),
    "text": (models.TextModel, "pose"),
    "vltint": (models.VLTinT, "video"),
    "speech_vltint": (SpeechVLTinT, "video"),
    "vanilla": (baselines.VanillaTransformer, "video"),
    "xl": (baselines.TransformerXL, "video"),
    "xlrg": (baselines.TransformerXLRG, "video"),
    "mart": (baselines.MART, "video"),
    "nearest": (Nearest, "any"),
}


def choose_device(name: str) -> torch.device:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise unknown("value for device", name, ["auto", "cpu", "cuda", "cuda:0"])
    device = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UserError(f"device={name}, but torch sees {torch.cuda.device_count()} CUDA devices. Try device=auto.")
    return device


def open_data(config: Config, is_demo: bool) -> Dataset:
    """The config's dataset. Demo data are made on first use; for others, the error says how to get them."""
    if not config.data:
        raise UserError("the config names no dataset. Add data=DIR.")
    if is_demo and Path(config.data).parent == demo.FOLDER:
        demo.prepare(demo.FOLDER)
    if not is_prepared(Path(config.data)):
        lines = [f"there is no prepared dataset at {config.data}.", sources.how_to_get(config.data)]
        raise UserError("\n".join([*lines, "  Or add --demo to try the command on generated data."]))
    return Dataset(config.data)


def check(config: Config, dataset: Dataset) -> None:
    """Refuse, before any work, a config that cannot run on this dataset."""
    if config.model not in MODELS:
        raise unknown("value for model", config.model, MODELS)
    kind = MODELS[config.model][1]
    if kind not in (dataset.kind, "any"):
        fitting = ", ".join(name for name, (_, reads) in MODELS.items() if reads in (dataset.kind, "any"))
        raise UserError(
            f"model={config.model} reads {kind}s, but {dataset.folder} holds {dataset.kind}s. Use {fitting}."
        )
    if config.model == "speech_vltint" and "speech" not in dataset.arrays:
        raise UserError(
            f"{dataset.folder} has no speech. Prepare it with --speech or `subtitles`, or use model=vltint."
        )
    if kind == "video" and config.width % config.heads:
        raise UserError(f"width={config.width} must be a multiple of heads={config.heads}.")
    if kind == "video" and (config.retrieval or config.opposites or config.recall):
        raise UserError("retrieval, recall and opposites are measured for images and poses only.")
    if kind in ("image", "pose") and config.word_vectors:
        raise UserError("word_vectors is for the video models only.")
    dataset.training_items(config)
    choose_device(config.device)


@dataclass
class Learner:
    """A model with all that it needs to read a dataset. A checkpoint stores exactly this."""

    config: Config
    model: models.Captioner
    arguments: dict[str, Any]
    vocabulary: Vocabulary
    scaling: Scaling
    data: dict[str, Any]  # the description of the dataset that it was trained on

    @classmethod
    def create(cls, config: Config, dataset: Dataset) -> Learner:
        items, kind = dataset.training_items(config), MODELS[config.model][0]
        tokens = kind.vocabulary(dataset.frequent_words(items, config.min_count))
        spoken = []
        if kind.reads_speech and "speech" in dataset.arrays:
            spoken = dataset.frequent_words(items, config.speech_min_count, "speech")
        vocabulary = Vocabulary(list(dict.fromkeys([*tokens, *spoken])))
        known = config.plain() | {
            "vocab_size": len(vocabulary),
            "caption_vocab_size": len(tokens),
            "poses": dataset.kind == "pose",
            "speech_only": dataset.speech_only,
            "feature_width": dataset.width("features"),
            "people_width": dataset.width("people"),
            "sentence_width": dataset.width("sentence_vectors"),
            "scene_words": config.scene_words and "scene_words" in dataset.arrays,
        }
        arguments = {name: known[name] for name in inspect.signature(kind).parameters if name in known}
        if arguments.get("vl_weight") and not arguments["sentence_width"]:
            say(f"The VL loss is off: {dataset.folder} has no sentence vectors.")
        torch.manual_seed(config.seed)
        model = kind(**arguments)
        if config.word_vectors:
            _start_word_table(model, vocabulary, Path(config.word_vectors))
        scaling = None
        if config.standardise:
            mean, deviation, _ = dataset.moments(items)
            scaling = torch.from_numpy(mean), deviation
        return cls(config, model.to(choose_device(config.device)), arguments, vocabulary, scaling, dataset.description)

    @classmethod
    def load(cls, run: Run, device: str) -> Learner:
        saved = load_checkpoint(run.best)
        config = replace(Config(**checked(saved["config"], run.best)), device=device)
        model = MODELS[config.model][0](**saved["arguments"])
        model.load_state_dict(saved["weights"])
        model.to(choose_device(device)).eval()
        return cls(config, model, saved["arguments"], Vocabulary(saved["vocabulary"]), saved["scaling"], saved["data"])

    def checkpoint(self) -> dict[str, Any]:
        return {
            "config": self.config.plain(), "arguments": self.arguments, "weights": self.model.state_dict(),
            "vocabulary": self.vocabulary.tokens, "scaling": self.scaling, "data": self.data,
        }  # fmt: skip

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device if self.model.learns else torch.device("cpu")

    def features(self, dataset: Dataset) -> Features:
        return Features(dataset, self.device, self.scaling)

    def examples(self, features: Features, items: Array, training: bool = False, every_event: bool = False) -> Examples:
        events = self.config.max_events if training else self.config.max_events_decoded
        return Examples(features, items, self.vocabulary, self.config, 1 << 30 if every_event else events)

    def describe(self, examples: Examples, beam: int) -> list[list[str]]:
        """Each item's generated sentences: one for each event of a video, else just one."""
        described: list[list[str]] = [[] for _ in examples.items]
        for block in examples.blocks(examples.distinct_scenes):
            scenes, most = examples.scenes(block), self.config.max_events_decoded
            if examples.video:  # memory grows with the square of a video's events, so a long one starts afresh
                scenes["events"] = torch.tensor(
                    [min(most, n - i) for n in scenes["events"].tolist() for i in range(0, n, most)]
                )
            with cpu.fast_products(self.config, self.device):
                captions = self.model.generate(scenes, beam, self.config.max_length)
            for owner, ids in zip(examples.owners[block], captions, strict=True):
                described[owner].append(self.vocabulary.decode(ids))
        return described

    @torch.no_grad()
    def vectors(self, examples: Examples) -> torch.Tensor:
        return torch.cat([self.model.encode(examples.scenes(b)) for b in examples.blocks(examples.distinct_scenes)])

    def token_losses(self, examples: Examples, sentences: Array) -> Array:
        blocks = examples.blocks(sentences, 32 if examples.video else 256)
        with cpu.fast_products(self.config, self.device):
            return np.concatenate(
                [-self.model.score(examples.scenes(b), *examples.text(b)).cpu().numpy() for b in blocks]
            )


def _start_word_table(model: models.Captioner, vocabulary: Vocabulary, path: Path) -> None:
    table = getattr(model, "word_table", None)
    if table is None:
        raise UserError("this model has no word table for word_vectors to start.")
    vectors = read_word_vectors(path, vocabulary.tokens, table.embedding_dim)
    if not vectors:
        raise UserError(f"{path} has a vector for no word of the vocabulary.")
    say(f"{path} has vectors for {len(vectors)} of {len(vocabulary)} tokens; the others start at random.")
    weights = table.weight.data.normal_(std=0.4)
    weights[vocabulary.encode(vectors)] = torch.from_numpy(np.stack([*vectors.values()])).float()


def _cached(config: Config, dataset: Dataset, recipe: list[Any], compute: Callable[[], Array]) -> Array:
    """Compute an array once for all the runs that need it."""
    text = ("subset", "subset_seed", "held_out", "held_out_after", "min_count", "max_words", "max_events")
    shape = [getattr(config, name) for name in (*text, "video_slots", "frame_stride")]
    path = Path(config.runs) / dataset.name / "cache" / f"{recipe[0]}-{digest(dataset.fingerprint, shape, recipe)}.npy"
    with locked(path.with_suffix(".lock")):
        if not path.exists():
            array = compute()
            with replacing(path) as file:
                np.save(file, array)
    return np.load(path)


def _teacher(config: Config, examples: Examples) -> tuple[Learner, Examples]:
    """The trained teacher, and the student's sentences in the teacher's vocabulary."""
    teacher = Learner.load(Run.of(config, examples.dataset), config.device)
    return teacher, teacher.examples(teacher.features(examples.dataset), examples.items, training=True)


def word_scores(learner: Learner, examples: Examples) -> Array:
    """Each token's concreteness, learned, rated or random. NaN, which is always hard, where it has none."""
    config, vocabulary, teacher = learner.config, learner.vocabulary, learner.config.teacher_config()
    search = (config.neighbours, config.concreteness_min_count, config.neighbour_search)

    def learn() -> Array:
        vectors = Learner.vectors(*_teacher(teacher, examples)).cpu().numpy() if teacher else examples.stored_vectors()
        with cpu.fast_products(config, learner.device):
            found = concreteness(vectors, examples.scene_words(), *search, str(learner.device))
        return np.array([found.get(token, np.nan) for token in range(len(vocabulary))])

    if config.difficulty == "concreteness":
        recipe = ["concreteness", search, teacher and run_name(teacher, examples.dataset)]
        scores = _cached(config, examples.dataset, recipe, learn)
    elif config.difficulty == "norms":
        scores = rate(vocabulary.tokens, read_norms(config.norms))
    else:
        scores = curricula.random_concreteness(len(vocabulary), [config.seed, config.assignment])
    scores[vocabulary.special] = np.nan
    if np.isnan(scores).all():
        raise UserError(f"difficulty={config.difficulty} gives no word of the training captions a score.")
    return scores


def _difficulty(learner: Learner, examples: Examples) -> Array | None:
    config, teacher = learner.config, learner.config.teacher_config()
    if config.difficulty in ("none", "self_paced"):
        return None
    per_token = True
    if config.difficulty == "loss" and teacher:
        losses = _cached(
            config,
            examples.dataset,
            ["losses", run_name(teacher, examples.dataset)],
            lambda: Learner.token_losses(*_teacher(teacher, examples), np.arange(len(examples.lengths))),
        )
        tokens = -losses if config.reverse else losses
        per_token = config.selection == "soft" and config.soft_sentences == "per_token"
    else:
        tokens = curricula.word_difficulty(examples.tokens, word_scores(learner, examples), config.reverse)
    return tokens if config.level == "word" else curricula.sentence_difficulty(tokens, examples.lengths, per_token)


def noise_unit(config: Config, examples: Examples) -> float:
    """What a `noise_max` of 1 comes to on the features that the model reads."""
    if config.noise == "none" or config.noise_units == "absolute" or config.standardise:
        return 1.0
    return examples.dataset.moments(examples.items)[2]


def build_curriculum(learner: Learner, examples: Examples) -> curricula.Curriculum:
    config, noise, dropout = learner.config, None, None
    if config.dropout_ramp:
        dropout = partial(curricula.dropout_ramp, maximum=config.dropout_max, peak=config.peak)
    if config.noise != "none":
        deviation = config.noise_max * noise_unit(config, examples)
        noise = partial(curricula.noise_ramp, maximum=deviation, peak=config.peak if config.noise == "ramp" else 0)
    return curricula.Curriculum(
        examples.lengths,
        config.batch_size,
        items=examples.owners,
        per_item=0 if examples.video else config.captions_per_item,
        difficulty=_difficulty(learner, examples),
        soft=config.selection == "soft",
        self_paced=config.difficulty == "self_paced",
        switch=round(config.stage1 * config.steps_per_epoch(len(examples.items))),
        share=config.easy_share,
        pacing=config.pacing,
        double_batch=config.double_batch,
        plateau=config.plateau,
        noise=noise,
        dropout=dropout,
        seed=config.seed,
    )


def samples(learner: Learner, dataset: Dataset) -> dict[str, Any]:
    """What a trained run shows in reports: its concrete words, stage-1 weights and low-loss words."""
    if not learner.model.learns:
        return {}
    config, tokens = learner.config, learner.vocabulary.tokens
    examples = learner.examples(learner.features(dataset), dataset.training_items(config), training=True)
    spread = examples.distinct_scenes[:: max(1, len(examples.distinct_scenes) // 8)][:8]

    def with_words(sentences: Array, values: Array) -> list[list[tuple[str, float]]]:
        rows = zip(examples.tokens[sentences], examples.lengths[sentences], values.tolist(), strict=True)
        return [[(tokens[i], round(v, 3)) for i, v in zip(ids[:n], row, strict=False)] for ids, n, row in rows]

    found: dict[str, Any] = {}
    if config.difficulty == "none" and not examples.video:  # this model is the teacher of the loss curricula
        some = np.union1d(spread, np.arange(0, len(examples.lengths), max(1, len(examples.lengths) // 2000)))
        losses = learner.token_losses(examples, some)
        median = np.median(losses[np.arange(losses.shape[1]) < examples.lengths[some, None]])
        found["low_loss"] = with_words(spread, (losses[some.searchsorted(spread)] <= median).astype(float))
    elif config.difficulty not in ("none", "self_paced") and config.level == "word":
        weights = build_curriculum(learner, examples).token_weights(0, spread)
        found["weights"] = with_words(spread, weights / (weights.max() or 1))
    if config.difficulty == "concreteness":
        scores = word_scores(learner, examples)
        order = np.argsort(-scores, kind="stable")
        ranked = [(tokens[i], round(scores[i], 2)) for i in order if not np.isnan(scores[i])]
        found["concreteness"] = {"most": ranked[:20], "least": ranked[::-1][:20]}
    return found
