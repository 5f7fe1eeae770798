"""Starting a run from another's weights, on data with other words and perhaps other features."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from easyfirst.config import Config
from easyfirst.data.dataset import Dataset, Description
from easyfirst.data.text import Vocabulary
from easyfirst.errors import UserError, log
from easyfirst.flat import models
from easyfirst.runs.checkpoints import find_checkpoint, load_checkpoint

_INPUT_WIDTHS = ("feature_width", "people_width", "sentence_width")


def _grown(model: models.Captioner, arguments: dict[str, Any], sizes: list[str]) -> dict[str, list[int]]:
    """Find the dimensions of each tensor that change with these arguments. A size alone could match by chance."""
    larger = {name: arguments[name] + 8 * max(1, arguments[name] // 8) for name in sizes if arguments.get(name)}
    with torch.random.fork_rng([]):
        other = type(model)(**arguments | larger).state_dict() if larger else {}
    return {
        name: [dim for dim, size in enumerate(tensor.shape) if size != other.get(name, tensor).shape[dim]]
        for name, tensor in model.state_dict().items()
    }


def _encoder(data: Description) -> str:
    """Name the network that made a dataset's features. It is empty if that is not known."""
    return data["encoder"].get("model", "")


@dataclass
class Start:
    """The checkpoint that `start_from` names. Only its tensors and words are used, never its model's code."""

    path: Path
    saved: dict[str, Any]

    @classmethod
    def read(cls, config: Config) -> Start:
        path = find_checkpoint(config.model.start_from)
        saved = load_checkpoint(path)
        for key in ("model", "standardise"):
            if saved["config"][key] != config.flat()[key]:
                raise UserError(f"start_from: {path} was trained with {key}={saved['config'][key]}. Set the same.")
        return cls(path, saved)

    @property
    def words(self) -> list[str]:
        """The words that it can write. They stay in the vocabulary, however rare in the new data."""
        known = Vocabulary(self.saved["vocabulary"][: self.saved["arguments"].get("caption_vocab_size")])
        return [token for i, token in enumerate(known.tokens) if i not in known.special]

    def has_features_of(self, dataset: Dataset) -> bool:
        """Tell whether the dataset's features are known to be of the kind that the checkpoint read."""
        same_encoder = _encoder(self.saved["data"]) and _encoder(self.saved["data"]) == _encoder(dataset.description)
        return bool(same_encoder) or self.saved["data"]["fingerprint"] == dataset.fingerprint

    def copy_into(
        self, model: models.Captioner, arguments: dict[str, Any], vocabulary: Vocabulary, dataset: Dataset
    ) -> None:
        """Copy the weights. A word's rows follow the word. New words, and layers on other inputs, start afresh."""
        theirs: dict[str, Tensor] = self.saved["weights"]
        before = self.saved["arguments"]
        changed = [name for name in arguments if arguments[name] != before.get(name)]
        encoders = {_encoder(self.saved["data"]), _encoder(dataset.description)} - {""}
        changed += ["feature_width"] if len(encoders) > 1 else []  # the columns mean other things, however many
        by_word = _grown(model, arguments, ["vocab_size", "caption_vocab_size"])
        by_input = _grown(model, arguments, [name for name in changed if name in _INPUT_WIDTHS])
        by_piece = model.piece_tables(before) if hasattr(model, "piece_tables") else {}  # type: ignore[operator]
        old_ids = Vocabulary(self.saved["vocabulary"]).index
        old_id = torch.tensor([old_ids.get(token, -1) for token in vocabulary.tokens])
        ours = model.state_dict()
        fresh = []
        for name, tensor in ours.items():
            old = theirs.get(name)
            free = [0] if name in by_piece else by_word[name]
            fits = old is not None and old.dim() == tensor.dim() and not by_input[name]
            if old is None or not fits or any(old.size(d) != n for d, n in enumerate(tensor.shape) if d not in free):
                if not by_input[name] and not (old is None and set(changed) & {*_INPUT_WIDTHS, "scene_words"}):
                    raise self._misfit(name, changed)
                fresh.append(name)
            elif free:
                sources = by_piece.get(name, old_id)[: tensor.size(free[0])]
                rows = ((sources >= 0) & (sources < old.size(free[0]))).nonzero()[:, 0]
                tensor.index_copy_(free[0], rows, old.index_select(free[0], sources[rows]))
            else:
                tensor.copy_(old)
        unused = sorted(theirs.keys() - ours.keys())
        if unused and not set(changed) & {*_INPUT_WIDTHS, "scene_words", "second_stage"}:
            raise self._misfit(unused[0], changed)
        log(
            f"Starting from {self.path}: {len(ours) - len(fresh)} of {len(ours)} tensors, "
            f"and {int((old_id >= 0).sum())} of {len(old_id)} tokens."
            + (f" These read other inputs, and start afresh: {', '.join(fresh)}." if fresh else "")
            + (f" These have no use here, and are left out: {', '.join(unused)}." if unused else "")
        )

    def _misfit(self, tensor: str, changed: list[str]) -> UserError:
        before = self.saved["arguments"]
        of_data = ("tokens", "vocab_size", "caption_vocab_size", *_INPUT_WIDTHS)
        settings = ", ".join(f"{name}={before.get(name)}" for name in changed if name not in of_data)
        return UserError(
            f"start_from: {self.path} does not fit this model at {tensor}. It has {settings or 'other code'}."
        )
