"""The models that CLearViD is compared with: the vanilla transformer, Transformer-XL, XLRG and MART.

They are built from models.py's blocks and follow its conventions, so they share VLTinT's tokens,
losses, training loop and curricula. MART on COOT's embeddings is MART with `video_slots=3`.
Each has one code path, which takes any stretch of new slots and a cache: teacher forcing gives it
all slots at once, and decoding one at a time.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models import (
    BOS,
    EOS,
    PAD,
    VID,
    Add,
    Attention,
    Dropout,
    Head,
    ParagraphCaptioner,
    Proj,
    Scenes,
    layer_norm,
    number,
    send,
    sinusoids,
    take,
    within,
)  # fmt: skip


class Cache(dict[str, Tensor]):
    """One layer's states for the slots so far, by name."""

    def extend(self, name: str, new: Tensor) -> Tensor:
        self[name] = torch.cat([self[name], new], 1) if name in self else new
        return self[name]


def _self_attend(
    attn: Attention, x: Tensor, cache: Cache, name: str, mask: Tensor, scale: float | None = None
) -> Tensor:
    keys, values = cache.extend(f"{name} keys", attn.key(x)), cache.extend(f"{name} values", attn.value(x))
    return attn(attn.query(x), keys, values, mask, scale)


def _padded(features: Tensor, real: Tensor) -> Tensor:
    """Packed rows laid out by a mask, with zeros elsewhere."""
    return take(F.pad(features, (0, 0, 1, 0)), number(real) + 1)


def _masked_mean(x: Tensor, real: Tensor) -> Tensor:
    return (x * real[..., None]).sum(1) / real.sum(1, keepdim=True)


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
        self, vocab_size: int, feature_width: int = 3072, width: int = 768, layers: int = 2, heads: int = 12,
        word_width: int = 300, video_slots: int = 100, max_words: int = 20, max_length: int = 21, dropout: float = 0.1,
        mish: bool = False, label_smoothing: float = 0.1, unlikelihood: float = 0.0,
    ) -> None:  # fmt: skip
        super().__init__(label_smoothing, unlikelihood)
        self.video_slots, self.text_slots = video_slots, max(max_words + 2, max_length + 1)
        self.word_table, self.word_proj = nn.Embedding(vocab_size, word_width), Proj(word_width, width, dropout, mish)
        self.video_proj, self.type_table = Proj(feature_width, width, dropout, mish), nn.Embedding(2, width)
        self.input_norm, self.dropout, self.head = layer_norm(width), Dropout(dropout), Head(width, vocab_size, mish)
        self.build(width, layers, heads, dropout, mish)
        self.initialise()

    def build(self, width: int, layers: int, heads: int, dropout: float, mish: bool) -> None:
        raise NotImplementedError

    def run_layers(self, x: Tensor, visible: Tensor, event: Event) -> Tensor:
        """The final states of the newest slots. `visible` is (videos, new slots, all slots so far)."""
        raise NotImplementedError

    def _read(self, event: Event, ids: Tensor, first: int, features: Tensor | None = None) -> Tensor:
        """Add slots to an event, numbered from `first`. Slots without features have a zero vector."""
        table, slots = self.word_table.weight, first + torch.arange(ids.size(1))
        event.slots, event.real = (
            torch.cat([event.slots, slots]),
            torch.cat([event.real.view(len(ids), -1), ids != PAD], 1),
        )
        features = table.new_zeros(*ids.shape, self.video_proj.linear.in_features) if features is None else features
        x = self.word_proj(take(table, ids)) + self.video_proj(features) + self.type_table.weight[int(first > 0)]
        if self.absolute_positions:
            x = x + sinusoids(send(slots, x), x.size(2)).flatten(1)
        visible = event.real[:, None] & ((event.slots < self.video_slots) | (event.slots <= slots[:, None]))
        return self.run_layers(self.dropout(self.input_norm(x)), send(visible, x), event)

    def _video(self, scenes: Scenes) -> tuple[Tensor, Tensor]:
        ids = self.video_tokens(
            scenes["rows"], self.video_slots if self.reads_padding else int(scenes["rows"].max()) + 2
        )
        return ids, _padded(scenes["features"], ids == VID)

    def _events(self, scenes: Scenes) -> Iterator[tuple[Tensor, Event]]:
        """For each event index: the sentences at it, and their event with its video slots read."""
        (ids, features), counts, event = self._video(scenes), scenes["events"], None
        order = counts.argsort(descending=True, stable=True)
        for t in range(int(counts.max())):
            sentences = (counts.cumsum(0) - counts + t)[order[counts[order] > t]]
            event = Event([Cache() for _ in self.layers], event)
            self._read(event, ids[sentences], 0, take(features, sentences))
            yield sentences, event

    def predict(self, scenes: Scenes, tokens: Tensor, lengths: Tensor, keep: Tensor) -> tuple[Tensor, float]:
        width = self.text_slots if self.reads_padding else tokens.size(1) + 1
        ids = F.pad(F.pad(tokens, (1, 0), value=BOS), (0, width - tokens.size(1) - 1)) * within(lengths + 1, width)
        order, states = zip(
            *((s, self._read(e, ids[s], self.video_slots)) for s, e in self._events(scenes)), strict=True
        )
        sentence, place = keep.nonzero(as_tuple=True)
        return self.head(
            take(torch.cat(states).flatten(0, 1), torch.cat(order).argsort()[sentence] * width + place)
        ), 0.0

    def encode(self, scenes: Scenes) -> Tensor:
        """The mean final video state, with each event read as if it were the first."""
        ids, features = self._video(scenes)
        x = self._read(Event([Cache() for _ in self.layers], None), ids, 0, features)
        return _masked_mean(x, send(ids != PAD, x))

    @torch.no_grad()
    def generate(self, scenes: Scenes, beam: int = 1, max_length: int = 21) -> list[list[int]]:
        """Greedy decoding, whatever the beam."""
        words = torch.full((len(scenes["rows"]), self.text_slots), PAD)
        words[:, 0] = BOS
        for sentences, event in self._events(scenes):
            t, ended = 0, torch.zeros(len(sentences), dtype=torch.bool)
            while t < min(max_length, self.text_slots - 1) and not ended.all():
                x = self._read(event, words[sentences, t : t + 1], self.video_slots + t)
                t, chosen = t + 1, self.choose(self.head(x[:, 0])).masked_fill(ended, PAD)
                words[sentences, t], ended = chosen, ended | (chosen == EOS)
            self._read(event, words[sentences, t : None if self.reads_padding else t + 1], self.video_slots + t)
        return self.until_end(words[:, 1 : max_length + 1])


class MARTLayer(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float, mish: bool) -> None:
        super().__init__()
        self.attn, self.memory_attn, self.summary_attn = (Attention(width, heads, dropout) for _ in range(3))
        self.attn_add, self.out_add, self.memory_out = Add(width, dropout), Add(width, dropout), nn.Linear(width, width)
        self.inner = nn.Sequential(nn.Linear(width, width), nn.Mish() if mish else nn.GELU())
        self.start_bias = nn.Parameter(torch.zeros(()))
        self.start = nn.Sequential(nn.Linear(width, width), layer_norm(width), Dropout(dropout))
        self.from_memory, self.from_summary = nn.Linear(width, 2 * width, bias=False), nn.Linear(width, 2 * width)

    def updated(self, cache: Cache, real: Tensor) -> Tensor:
        """The memory after an event: a gated mix of the old one and a summary of the event."""
        memory, inner, attn = cache["memory"], cache["inner"], self.summary_attn
        summary = attn(attn.query(memory), attn.key(inner), attn.value(inner), real[:, None])
        candidate, gate = (self.from_memory(memory) + self.from_summary(summary)).chunk(2, 2)
        return (1 - gate.sigmoid()) * candidate.tanh() + gate.sigmoid() * memory

    def forward(self, x: Tensor, visible: Tensor, cache: Cache) -> Tensor:
        a = self.attn_add(_self_attend(self.attn, x, cache, "first", visible), x)
        inner = self.inner(a)
        if "memory" not in cache:  # the first event's video slots
            cache["memory"] = self.start(_masked_mean(inner, visible[:, 0]) + self.start_bias)[:, None]
        if "inner" not in cache:
            cache["second keys"] = self.memory_attn.key(cache["memory"])
            cache["second values"] = self.memory_attn.value(cache["memory"])
        cache.extend("inner", inner)
        y = _self_attend(self.memory_attn, inner, cache, "second", F.pad(visible, (1, 0), value=True))
        return self.out_add(self.memory_out(y), a)


class MART(EventByEvent):
    """Each layer carries one memory vector from event to event."""

    def build(self, width: int, layers: int, heads: int, dropout: float, mish: bool) -> None:
        self.layers = nn.ModuleList(MARTLayer(width, heads, dropout, mish) for _ in range(layers))

    def run_layers(self, x: Tensor, visible: Tensor, event: Event) -> Tensor:
        for depth, (layer, cache) in enumerate(zip(self.layers, event.caches, strict=True)):
            if event.previous and not cache and isinstance(layer, MARTLayer):
                cache["memory"] = layer.updated(event.previous.caches[depth], send(event.previous.real, x))[: len(x)]
            x = layer(x, visible, cache)
        return x


def _feed_forward(width: int, mish: bool, dropout: nn.Module) -> nn.Module:
    return nn.Sequential(nn.Linear(width, width), nn.Mish() if mish else nn.ReLU(), dropout, nn.Linear(width, width))


class XLLayer(nn.Module):
    def __init__(self, width: int, dropout: float, mish: bool) -> None:
        super().__init__()
        self.query, self.key, self.value, self.out, self.position = (nn.Linear(width, width, False) for _ in range(5))
        self.feed_forward, self.dropout = _feed_forward(width, mish, Dropout(dropout)), Dropout(dropout)
        self.attn_norm, self.ff_norm = layer_norm(width), layer_norm(width)

    def remember(self, x: Tensor, cache: Cache) -> list[Tensor]:
        return [cache.extend("keys", self.key(x)), cache.extend("values", self.value(x))]

    def forward(self, x: Tensor, visible: Tensor, distance: Tensor, biases: Tensor, cache: Cache) -> Tensor:
        """`distance` indexes cache["positions"] for each query and key; `biases` are u and v."""
        cache.extend("inputs", x)
        heads = (self.query(x), *self.remember(x, cache), cache["positions"])
        q, k, v, r = (part.unflatten(2, (biases.size(1), -1)).transpose(1, 2) for part in heads)
        by_position = ((q + biases[1]) @ r.mT).gather(3, distance.expand(*q.shape[:2], -1, -1)) / math.sqrt(q.size(3))
        y = F.scaled_dot_product_attention(
            (q + biases[0]).to(k.dtype), k, v, by_position.masked_fill(~visible[:, None], -math.inf)
        )
        x = self.attn_norm(x + self.dropout(self.out(y.transpose(1, 2).flatten(2))))
        return self.ff_norm(x + self.dropout(self.feed_forward(x)))


class TransformerXL(EventByEvent):
    """Each layer also attends to its own inputs from the previous event, with no gradient into them.

    As released, the previous event's padding mask applies to the queries: a slot sees all of the
    previous event, padding too, if that same slot was no padding there, and otherwise none of it.
    """

    absolute_positions, reads_padding, recurrent_gradient = False, True, False

    def build(self, width: int, layers: int, heads: int, dropout: float, mish: bool) -> None:
        self.layers = nn.ModuleList(XLLayer(width, dropout, mish) for _ in range(layers))
        self.biases = nn.Parameter(0.02 * torch.randn(2, heads, 1, width // heads))

    def run_layers(self, x: Tensor, visible: Tensor, event: Event) -> Tensor:
        total, queries, keys = self.video_slots + self.text_slots, event.slots[-x.size(1) :], event.slots
        if event.previous:
            looks_back = send(event.previous.real[: len(x), queries], x)
            visible = torch.cat([looks_back[..., None].expand(-1, -1, total), visible], 2)
            keys = torch.cat([event.previous.slots - total, keys])
        if not event.caches[0]:
            table = self.dropout(sinusoids(send(torch.arange(-total, 2 * total), x), x.size(2)).mT.flatten(1))[None]
            for depth, (layer, cache) in enumerate(zip(self.layers, event.caches, strict=True)):
                assert isinstance(layer, XLLayer)
                cache["positions"] = layer.position(table)
                if event.previous:
                    inputs = event.previous.caches[depth]["inputs"][: len(x)]
                    layer.remember(inputs if self.recurrent_gradient else inputs.detach(), cache)
        x, distance = self.dropout(x), send(queries[:, None] - keys + total, x)
        for layer, cache in zip(self.layers, event.caches, strict=True):
            x = layer(x, visible, distance, self.biases, cache)
        return self.dropout(x)


class TransformerXLRG(TransformerXL):
    """Transformer-XL whose gradient flows back through earlier events."""

    recurrent_gradient = True


class Residual(nn.Module):
    """The vanilla transformer's LN(x + D(y)), whose LN divides by the sample deviation plus 1e-6."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.dropout, self.norm = Dropout(dropout), nn.LayerNorm(width)  # for its gain and bias

    def forward(self, y: Tensor, x: Tensor) -> Tensor:
        x = x + self.dropout(y)
        return self.norm.weight * (x - x.mean(-1, keepdim=True)) / (x.std(-1, keepdim=True) + 1e-6) + self.norm.bias


class VanillaLayer(nn.Module):
    """Self-attention, in the decoder also attention to the video, and a feed-forward network."""

    def __init__(self, width: int, heads: int, dropout: float, mish: bool, decoder: bool) -> None:
        super().__init__()
        self.attn = nn.ModuleList(Attention(width, heads, dropout, bias=False) for _ in range(1 + decoder))
        self.out = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in self.attn)
        self.residual = nn.ModuleList(Residual(width, dropout) for _ in range(2 + decoder))
        self.feed_forward, self.scale = _feed_forward(width, mish, nn.Identity()), width**-0.5

    def forward(self, x: Tensor, mask: Tensor, cache: Cache) -> Tensor:
        own, *others = (attn for attn in self.attn if isinstance(attn, Attention))
        x = self.residual[0](self.out[0](_self_attend(own, x, cache, "own", mask, self.scale)), x)
        for attn in others:
            if "keys" not in cache:
                cache["keys"], cache["values"] = attn.key(cache["video"]), attn.value(cache["video"])
            y = attn(attn.query(x), cache["keys"], cache["values"], cache["video mask"], self.scale)
            x = self.residual[1](self.out[1](y), x)
        return self.residual[-1](self.feed_forward(x), x)


class VanillaTransformer(ParagraphCaptioner):
    """An encoder and decoder that describe each event on its own.

    As released, an event is padded to `video_slots - 2` rows, which are zeroed but not masked. They
    all have a zero key and value, so one row with the logarithm of their number as its score stands for them.
    """

    def __init__(
        self, vocab_size: int, feature_width: int = 3072, width: int = 768, layers: int = 2, heads: int = 12,
        video_slots: int = 102, dropout: float = 0.1, mish: bool = False, label_smoothing: float = 0.1,
        unlikelihood: float = 0.0,
    ) -> None:  # fmt: skip
        super().__init__(label_smoothing, unlikelihood)
        self.rows, self.dropout, self.output = video_slots - 2, Dropout(dropout), nn.Linear(width, vocab_size)
        self.video_in = nn.Sequential(nn.LayerNorm(feature_width), Dropout(dropout), nn.Linear(feature_width, width))
        self.encoder = nn.ModuleList(VanillaLayer(width, heads, dropout, mish, decoder=False) for _ in range(layers))
        self.decoder = nn.ModuleList(VanillaLayer(width, heads, dropout, mish, decoder=True) for _ in range(layers))

    def _positioned(self, x: Tensor, first: int = 0) -> Tensor:
        return self.dropout(x + sinusoids(send(first + torch.arange(x.size(1)), x), x.size(2)).flatten(1))

    def _encode(self, scenes: Scenes) -> list[Cache]:
        """For each decoder layer, the states of the matching encoder layer."""
        rows, caches = scenes["rows"], []
        real = within(rows, int(rows.max()) + 1)
        x = self._positioned(_padded(self.video_in(scenes["features"]), real))
        mask = send(real.float().scatter(1, rows[:, None], (self.rows - rows[:, None]).float()).log(), x)[:, None]
        x = x * (on_device := send(real, x)[..., None])
        for layer in self.encoder:
            x = layer(x, mask, Cache()) * on_device
            caches.append(Cache({"video": x, "video mask": mask}))
        return caches

    def _decode(self, ids: Tensor, first: int, caches: list[Cache]) -> Tensor:
        x = self._positioned(take(self.output.weight, ids) * math.sqrt(self.output.in_features), first)
        causal = send(torch.ones(1, ids.size(1), first + ids.size(1), dtype=torch.bool).tril(first), x)
        for layer, cache in zip(self.decoder, caches, strict=True):
            x = layer(x, causal, cache)
        return x

    def predict(self, scenes: Scenes, tokens: Tensor, lengths: Tensor, keep: Tensor) -> tuple[Tensor, float]:
        x = self._decode(F.pad(tokens, (1, -1), value=BOS), 0, self._encode(scenes))
        return self.output(take(x.flatten(0, 1), keep.flatten().nonzero()[:, 0])), 0.0

    def encode(self, scenes: Scenes) -> Tensor:
        x = self._encode(scenes)[-1]["video"]
        return x.sum(1) / send(scenes["rows"][:, None], x)

    @torch.no_grad()
    def generate(self, scenes: Scenes, beam: int = 1, max_length: int = 21) -> list[list[int]]:
        """Greedy decoding, whatever the beam."""
        caches, words = self._encode(scenes), torch.full((len(scenes["rows"]), 1), BOS)
        while words.size(1) <= max_length and not (words == EOS).any(1).all():
            x = self._decode(words[:, -1:], words.size(1) - 1, caches)
            words = torch.cat([words, self.choose(self.output(x[:, 0]))[:, None]], 1)
        return self.until_end(words[:, 1:])
