"""A model together with its vocabulary and feature scaling: made from a config, or loaded from a run."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from easyfirst import cpu, migrate
from easyfirst.config import Config
from easyfirst.data.batches import Examples, Features, Scaling, SpokenBags
from easyfirst.data.dataset import Dataset, Description, ranges
from easyfirst.data.readers.words import read_word_vectors
from easyfirst.data.text import Vocabulary
from easyfirst.devices import choose_device
from easyfirst.errors import UserError, log
from easyfirst.flat import models
from easyfirst.flat.baselines.language_model import PrefixLanguageModel
from easyfirst.flat.baselines.memory_transformer import MemoryTransformer
from easyfirst.io import Array
from easyfirst.runs import catalogue
from easyfirst.runs.checkpoints import load_checkpoint
from easyfirst.runs.fine_tuning import Start
from easyfirst.runs.folder import Run
from easyfirst.runs.own_models import is_own, say_what_is_filled, was_named


@dataclass
class TrainedModel:
    """A model with all that it needs to read a dataset. A checkpoint stores exactly this."""

    config: Config
    model: models.Captioner
    arguments: dict[str, Any]
    vocabulary: Vocabulary
    scaling: Scaling
    data: Description  # of the dataset that it was trained on

    @classmethod
    def create(cls, config: Config, dataset: Dataset) -> TrainedModel:
        items = dataset.training_items(config)
        kind = catalogue.entry(config.model).captioner
        start = Start.read(config) if config.start_from else None
        words = dataset.frequent_words(items, config.min_count)
        tokens = kind.vocabulary(list(dict.fromkeys([*start.words, *words])) if start else words)
        spoken = []
        if kind.reads_speech and "speech" in dataset.arrays:
            spoken = dataset.frequent_words(items, config.speech_min_count, "speech")
        vocabulary = Vocabulary(list(dict.fromkeys([*tokens, *spoken])))
        arguments = catalogue.arguments(config, dataset, vocabulary.tokens, len(tokens))
        if config.speech_bag and "feature_width" in arguments:
            arguments["feature_width"] = len(vocabulary.commonest(config.speech_bag))
        if arguments.get("vl_weight") and not dataset.width("sentence_vectors"):
            log(f"The VL loss is off: {dataset.folder} has no sentence vectors.")
        if is_own(config.model):
            say_what_is_filled(config.model, arguments, dict(config.model_args))
        torch.manual_seed(config.seed)
        model = kind(**arguments)
        if config.word_vectors:
            _start_word_table(model, vocabulary, Path(config.word_vectors))
        if config.unigram_bias:
            _start_output_bias(model, vocabulary, dataset, items)
        scaling = None
        if config.standardise:
            mean, deviation, _ = dataset.moments(items)
            scaling = torch.from_numpy(mean), deviation
        if start:
            if not config.first_stage():  # a second stage gets its weights from the first
                start.copy_into(model, arguments, vocabulary, dataset)
            scaling = start.scaling if start.reads_like(dataset) else scaling
        return cls(config, model.to(choose_device(config.device)), arguments, vocabulary, scaling, dataset.description)

    @classmethod
    def load(cls, run: Run, device: str, allowed_model: str | None = None) -> TrainedModel:
        if allowed_model:
            catalogue.entry(allowed_model)
        saved = load_checkpoint(run.best)
        config = replace(Config.stored(saved["config"], run.best), device=device)
        if is_own(config.model) and not was_named(config.model):
            raise UserError(
                f"{run.folder} was trained with {config.model!r}, whose code is not easyfirst's. If you trust "
                "that code, give its name with --model, or from Python with model=."
            )
        saved["arguments"] = migrate.model_arguments(config.model, saved["arguments"])
        try:
            model = catalogue.entry(config.model).captioner(**saved["arguments"])
            model.load_state_dict(saved["weights"])
        except (TypeError, RuntimeError) as error:
            raise UserError(f"{run.best} does not fit {config.model}'s present code: {error}") from None
        model.to(choose_device(device)).eval()
        return cls(config, model, saved["arguments"], Vocabulary(saved["vocabulary"]), saved["scaling"], saved["data"])

    def checkpoint(self) -> dict[str, Any]:
        return {
            "config": self.config.plain(),
            "arguments": self.arguments,
            "weights": self.model.state_dict(),
            "vocabulary": self.vocabulary.tokens,
            "scaling": self.scaling,
            "data": self.data,
        }

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device if self.model.learns else torch.device("cpu")

    @property
    def writes_paragraphs(self) -> bool:
        return getattr(self.model, "writes_paragraphs", False)  # a user's model may come from an older models.py

    @property
    def feature_width(self) -> int:
        """The width that stored features must have, or 0 if the model reads none."""
        return 0 if self.config.speech_bag else self.arguments.get("feature_width", 0)

    def describe_dataset(self, dataset: Dataset) -> list[list[str]]:
        """Caption every item of a dataset, in order, and every event of a video."""
        items = np.arange(len(dataset.arrays["split"]))
        return self.describe(self.examples(self.features(dataset), items, every_event=True), self.config.beam)

    def features(self, dataset: Dataset) -> Features:
        if self.config.speech_bag:
            return SpokenBags(dataset, self.device, self.vocabulary.commonest(self.config.speech_bag))
        return Features(dataset, self.device, self.scaling)

    def examples(self, features: Features, items: Array, training: bool = False, every_event: bool = False) -> Examples:
        events = self.config.max_events if training else self.config.max_events_decoded
        whole = getattr(self.model, "reads_whole_videos", False)
        return Examples(features, items, self.vocabulary, self.config, 1 << 30 if every_event else events, whole)

    def describe(self, examples: Examples, beam: int) -> list[list[str]]:
        """Each item's generated sentences: one for each event of a video, else just one; or a paragraph's."""
        described: list[list[str]] = [[] for _ in examples.items]
        for block in examples.blocks(examples.distinct_scenes):
            scenes = examples.scenes(block)
            most = 1 if self.data.get("clips") else self.config.max_events_decoded
            if examples.video and not self.writes_paragraphs:
                # Memory grows with the square of a video's events, so a long one starts afresh.
                scenes["events"] = torch.tensor(
                    [min(most, n - i) for n in scenes["events"].tolist() for i in range(0, n, most)]
                )
            with cpu.fast_products(self.config, self.device):
                captions = self.model.generate(scenes, beam, self.config.max_length)
            owners = examples.owners[block]
            for owner, ids in zip(np.unique(owners) if self.writes_paragraphs else owners, captions, strict=True):
                sentences = cast(MemoryTransformer, self.model).sentences(ids) if self.writes_paragraphs else [ids]
                described[owner] += map(self.vocabulary.decode, sentences)
        return described

    @torch.no_grad()
    def vectors(self, examples: Examples) -> torch.Tensor:
        blocks = examples.blocks(examples.distinct_scenes)
        with cpu.fast_products(self.config, self.device):
            return torch.cat([self.model.encode(examples.scenes(block)) for block in blocks])

    def token_losses(self, examples: Examples, sentences: Array) -> Array:
        blocks = examples.blocks(sentences, 32 if examples.video else 256)
        return np.concatenate([self.token_losses_given(examples, block, block) for block in blocks])

    def token_losses_given(self, examples: Examples, sentences: Array, scenes_of: Array) -> Array:
        """-log P of each token of some sentences, each given the scene of the matching sentence of `scenes_of`."""
        with cpu.fast_products(self.config, self.device):
            return -self.model.score(examples.scenes(scenes_of), *examples.text(sentences)).cpu().numpy()


def _start_word_table(model: models.Captioner, vocabulary: Vocabulary, path: Path) -> None:
    table = getattr(model, "word_table", None)
    if table is None:
        raise UserError("this model has no word table for word_vectors to start.")
    vectors = read_word_vectors(path, vocabulary.tokens, table.embedding_dim)
    if not vectors:
        raise UserError(f"{path} has a vector for no word of the vocabulary.")
    log(f"{path} has vectors for {len(vectors)} of {len(vocabulary)} tokens; the others start at random.")
    weights = table.weight.data.normal_(std=0.4)
    weights[vocabulary.encode(vectors)] = torch.from_numpy(np.stack([*vectors.values()])).float()


def _start_output_bias(model: models.Captioner, vocabulary: Vocabulary, dataset: Dataset, items: Array) -> None:
    """From zero, an LSTM first saturates its states to stand in for this bias, and then learns slowly."""
    names = ("output.bias", "output_bias", "head.out.bias")
    bias = next((weight for name, weight in model.named_parameters() if name.endswith(names)), None)
    if bias is None or isinstance(model, PrefixLanguageModel):
        raise UserError("unigram_bias needs a model over whole words, whose layer `output` has a bias.")
    starts = dataset.starts["tokens"]
    words = dataset.arrays["tokens"][ranges(starts[items], starts[items + 1] - starts[items])]
    counts = 1 + np.bincount(np.array(vocabulary.encode(dataset.words))[words], minlength=len(vocabulary))
    counts[vocabulary.end] += np.diff(dataset.starts["lengths"])[items].sum()
    bias.data.copy_(torch.from_numpy(np.log(counts / counts.sum()))[: len(bias)])
