"""A model together with its vocabulary and feature scaling: made from a config, or loaded from a run."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

import models
from baselines import MemoryTransformer, PrefixLanguageModel
from easyfirst import cpu
from easyfirst.config import CORRECTED, Config
from easyfirst.data.batches import Examples, Features, Scaling, SpokenBags
from easyfirst.data.dataset import Dataset, Description, ranges
from easyfirst.data.readers.words import read_word_vectors
from easyfirst.data.text import Vocabulary
from easyfirst.devices import choose_device
from easyfirst.errors import UserError, say
from easyfirst.files import Array
from easyfirst.runs import Run, load_checkpoint
from experiment import catalogue
from experiment.fine_tuning import Start
from experiment.own_models import is_own, say_what_is_filled, was_named


@dataclass
class Learner:
    """A model with all that it needs to read a dataset. A checkpoint stores exactly this."""

    config: Config
    model: models.Captioner
    arguments: dict[str, Any]
    vocabulary: Vocabulary
    scaling: Scaling
    data: Description  # of the dataset that it was trained on

    @classmethod
    def create(cls, config: Config, dataset: Dataset) -> Learner:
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
            say(f"The VL loss is off: {dataset.folder} has no sentence vectors.")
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
    def load(cls, run: Run, device: str) -> Learner:
        saved = load_checkpoint(run.best)
        config = replace(Config.stored(saved["config"], run.best), device=device)
        if is_own(config.model) and not was_named(config.model):
            raise UserError(
                f"{run.folder} was trained with {config.model!r}, whose code is not easyfirst's. If you trust "
                "that code, give its name with --model, or from Python with model=."
            )
        if config.model in CORRECTED:
            saved["arguments"].setdefault("corrected", False)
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
    say(f"{path} has vectors for {len(vectors)} of {len(vocabulary)} tokens; the others start at random.")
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
