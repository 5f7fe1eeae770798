"""Transformer-XL (Dai et al., 2019) as MART's authors applied it to video, and their XLRG."""

from __future__ import annotations

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from easyfirst.flat.baselines.event_by_event import Event, EventByEvent
from easyfirst.flat.baselines.parts import Cache, feed_forward_network
from easyfirst.flat.models import (
    Dropout,
    send,
    send_all,
    sinusoids,
)


class XLLayer(nn.Module):
    """Attention by content and by distance, then a feed-forward network, each followed by LN.

    score_ij = ((q_i + u) . k_j + (q_i + v) . W R_i-j) / sqrt(head width)
    """

    def __init__(self, width: int, dropout: float, mish: bool, eps: float = 1e-5) -> None:
        super().__init__()
        self.query = nn.Linear(width, width, bias=False)
        self.key = nn.Linear(width, width, bias=False)
        self.value = nn.Linear(width, width, bias=False)
        self.out = nn.Linear(width, width, bias=False)
        self.position = nn.Linear(width, width, bias=False)
        self.feed_forward = feed_forward_network(width, mish, Dropout(dropout))
        self.dropout = Dropout(dropout)
        self.attn_norm = nn.LayerNorm(width, eps)
        self.ff_norm = nn.LayerNorm(width, eps)

    def remember(self, x: Tensor, cache: Cache) -> list[Tensor]:
        return [cache.extend("keys", self.key(x)), cache.extend("values", self.value(x))]

    def forward(
        self, x: Tensor, visible: Tensor, distance: Tensor, biases: Tensor, cache: Cache, asker: Tensor | None = None
    ) -> Tensor:
        """x is (videos, new slots, width). `distance` is (new slots, keys), and indexes cache["positions"], W R.

        `biases` is u and v: (2, heads, 1, head width). `asker`, shaped like `distance`, is the new slot whose query
        gives each pair's position score, or -1 for no score. By default it is the pair's own.
        """
        u, v = biases
        cache.extend("inputs", x)
        whole = (self.query(x), *self.remember(x, cache), cache["positions"])
        q, keys, values, r = (part.unflatten(2, (len(u), -1)).transpose(1, 2) for part in whole)  # (videos, heads, ...)

        at_each_distance = (q + v) @ r.mT / math.sqrt(q.size(3))  # (videos, heads, new slots, distances)
        asker = torch.arange(x.size(1), device=x.device)[:, None] if asker is None else asker
        pairs = asker.clamp(min=0) * r.size(2) + distance
        by_position = at_each_distance.flatten(2).gather(2, pairs.flatten().expand(*q.shape[:2], -1))
        by_position = (by_position.unflatten(2, pairs.shape) * (asker >= 0)).masked_fill(~visible[:, None], -math.inf)
        y = F.scaled_dot_product_attention((q + u).to(keys.dtype), keys, values, by_position)  # adds the two scores

        x = self.attn_norm(x + self.dropout(self.out(y.transpose(1, 2).flatten(2))))
        return self.ff_norm(x + self.dropout(self.feed_forward(x)))


def released_positions(distance: Tensor, keys: int) -> tuple[Tensor, Tensor]:
    """The distance and the asker that the release gives each pair, from the true distances, (new slots, keys).

    It re-slices a table made for causal attention, though video slots also see later ones. So the next slot gets no
    position score, and one n >= 2 slots ahead gets the next slot's query at the distance `keys` + 1 - n.
    """
    own = torch.arange(len(distance))[:, None]
    ahead = distance < -1
    asker = torch.where(ahead, own + 1, own).masked_fill(distance == -1, -1)
    return torch.where(ahead, keys + 1 + distance, distance), asker


class TransformerXL(EventByEvent):
    """Each layer also attends to its own inputs from the previous event, with no gradient into them.

    As released, the previous event's padding mask applies to the queries: a slot sees all of the
    previous event, padding too, if that same slot was no padding there, and otherwise none of it.
    """

    absolute_positions = False
    reads_padding = True
    recurrent_gradient = False

    def build(self, width: int, layers: int, heads: int, dropout: float, mish: bool) -> None:
        eps = 1e-5 if self.corrected else 1e-12
        self.layers = nn.ModuleList(XLLayer(width, dropout, mish, eps) for _ in range(layers))
        self.biases = nn.Parameter(0.02 * torch.randn(2, heads, 1, width // heads))

    def run_layers(self, x: Tensor, visible: Tensor, event: Event) -> Tensor:
        total = self.video_slots + self.text_slots
        queries = event.slots[-x.size(1) :]
        keys = event.slots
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
        x = self.dropout(x)
        distance = queries[:, None] - keys
        asker = torch.arange(len(queries))[:, None]
        if self.corrected:
            distance, asker = released_positions(distance, 2 * total if event.previous else total)
        distance, asker = send_all(x, distance + total, asker)
        for layer, cache in zip(self.layers, event.caches, strict=True):
            x = layer(x, visible, distance, self.biases, cache, asker)
        return self.dropout(x)


class TransformerXLRG(TransformerXL):
    """Transformer-XL whose gradient flows back through earlier events."""

    recurrent_gradient = True
