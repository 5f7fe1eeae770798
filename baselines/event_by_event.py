"""What MART and Transformer-XL share: a transformer that reads a video one event after another.

There is one code path, which takes any stretch of new slots and a cache: teacher forcing gives it
all of an event's slots at once, and decoding one at a time.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from easyfirst.flat.baselines.parts import Cache, masked_mean, padded
from easyfirst.flat.models import (
    BOS,
    EOS,
    PAD,
    VID,
    Dropout,
    Head,
    ParagraphCaptioner,
    Proj,
    Scenes,
    layer_norm,
    send,
    sinusoids,
    take,
    within,
)


@dataclass
class Event:
    """One event of each of several videos, as far as it has been read."""

    caches: list[Cache]
    previous: Event | None  # may cover more videos: those that go on come first
    slots: Tensor = field(default_factory=lambda: torch.zeros(0, dtype=torch.long))
    real: Tensor = field(default_factory=lambda: torch.zeros(0, dtype=torch.bool))  # (videos, slots): not padding


class EventByEvent(ParagraphCaptioner):
    """A transformer over each event's video and text slots, whose layers remember the event before."""

    layers: nn.ModuleList
    absolute_positions = True
    reads_padding = False  # whether later events read padding slots, so that all slots must be computed

    def __init__(
        self,
        vocab_size: int,
        feature_width: int = 3072,
        width: int = 768,
        layers: int = 2,
        heads: int = 12,
        word_width: int = 300,
        video_slots: int = 100,
        max_words: int = 20,
        dropout: float = 0.1,
        mish: bool = False,
        label_smoothing: float = 0.1,
        unlikelihood: float = 0.0,
        corrected: bool = True,
    ) -> None:
        super().__init__(label_smoothing, unlikelihood)
        self.corrected = corrected  # false is the Transformer-XL of older checkpoints: see docs/formats.md
        self.video_slots = video_slots
        self.text_slots = max_words + 2
        self.word_table = nn.Embedding(vocab_size, word_width)
        self.word_proj = Proj(word_width, width, dropout, mish)
        self.video_proj = Proj(feature_width, width, dropout, mish)
        self.type_table = nn.Embedding(2, width)
        self.input_norm = layer_norm(width)
        self.dropout = Dropout(dropout)
        self.head = Head(width, vocab_size, mish)
        self.build(width, layers, heads, dropout, mish)
        self.initialise()

    def build(self, width: int, layers: int, heads: int, dropout: float, mish: bool) -> None:
        raise NotImplementedError

    def run_layers(self, x: Tensor, visible: Tensor, event: Event) -> Tensor:
        """The final states of the newest slots. `visible` is (videos, new slots, all slots so far)."""
        raise NotImplementedError

    def _read(self, event: Event, ids: Tensor, first: int, features: Tensor | None = None) -> Tensor:
        """Add slots to an event, numbered from `first`, and return their final states: (videos, new slots, width).

        The input is D(LN(Word(token) + Proj(features) + type + position)). Slots without features have a zero vector.
        """
        table = self.word_table.weight
        slots = first + torch.arange(ids.size(1))
        event.slots = torch.cat([event.slots, slots])
        event.real = torch.cat([event.real.view(len(ids), -1), ids != PAD], 1)
        if features is None:
            features = table.new_zeros(*ids.shape, self.video_proj.linear.in_features)
        words = F.embedding(send(ids, table), table, padding_idx=PAD if self.corrected else None)
        x = self.word_proj(words) + self.video_proj(features) + self.type_table.weight[int(first > 0)]
        if self.absolute_positions:
            x = x + sinusoids(send(slots, x), x.size(2)).flatten(1)
        visible = event.real[:, None] & ((event.slots < self.video_slots) | (event.slots <= slots[:, None]))
        return self.run_layers(self.dropout(self.input_norm(x)), send(visible, x), event)

    def _video(self, scenes: Scenes) -> tuple[Tensor, Tensor]:
        ids = self.video_tokens(
            scenes["rows"], self.video_slots if self.reads_padding else int(scenes["rows"].max()) + 2
        )
        return ids, padded(scenes["features"], ids == VID)

    def _events(self, scenes: Scenes) -> Iterator[tuple[Tensor, Event]]:
        """For each event index: the sentences at it, and their event with its video slots read."""
        ids, features = self._video(scenes)
        counts = scenes["events"]
        event = None
        order = counts.argsort(descending=True, stable=True)
        for t in range(int(counts.max())):
            sentences = (counts.cumsum(0) - counts + t)[order[counts[order] > t]]
            event = Event([Cache() for _ in self.layers], event)
            self._read(event, ids[sentences], 0, take(features, sentences))
            yield sentences, event

    def predict(self, scenes: Scenes, tokens: Tensor, lengths: Tensor, keep: Tensor) -> tuple[Tensor, float]:
        width = self.text_slots if self.reads_padding else tokens.size(1) + 1
        ids = F.pad(tokens, (1, 0), value=BOS)
        ids = F.pad(ids, (0, width - ids.size(1))) * within(lengths + 1, width)
        order = []
        states = []
        for sentences, event in self._events(scenes):
            order.append(sentences)
            states.append(self._read(event, ids[sentences], self.video_slots))
        rank = torch.cat(order).argsort()  # of each sentence among those read
        sentence, place = keep.nonzero(as_tuple=True)
        kept = take(torch.cat(states).flatten(0, 1), rank[sentence] * width + place)
        return self.head(kept), 0.0

    def encode(self, scenes: Scenes) -> Tensor:
        """The mean final video state, with each event read as if it were the first."""
        ids, features = self._video(scenes)
        x = self._read(Event([Cache() for _ in self.layers], None), ids, 0, features)
        return masked_mean(x, send(ids != PAD, x))

    @torch.no_grad()
    def generate(self, scenes: Scenes, beam: int = 1, max_length: int = 21) -> list[list[int]]:
        """Greedy decoding, whatever the beam."""
        words = torch.full((len(scenes["rows"]), self.text_slots), PAD)
        words[:, 0] = BOS
        for sentences, event in self._events(scenes):
            t = 0
            ended = torch.zeros(len(sentences), dtype=torch.bool)
            while t < min(max_length, self.text_slots - 1) and not ended.all():
                x = self._read(event, words[sentences, t : t + 1], self.video_slots + t)
                t = t + 1
                chosen = self.choose(self.perturbed(self.head(x[:, 0]))).masked_fill(ended, PAD)
                words[sentences, t] = chosen
                ended = ended | (chosen == EOS)
            self._read(event, words[sentences, t : None if self.reads_padding else t + 1], self.video_slots + t)
        return self.until_end(words[:, 1 : max_length + 1])
