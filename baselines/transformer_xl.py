"""Transformer-XL (Dai et al., 2019) as MART's authors applied it to video, and their XLRG."""

from __future__ import annotations

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from baselines.event_by_event import Event, EventByEvent
from baselines.parts import Cache, feed_forward_network
from models import (
    Dropout,
    layer_norm,
    send,
    sinusoids,
)


class XLLayer(nn.Module):
    """Attention by content and by distance, then a feed-forward network, each followed by LN.

    score_ij = ((q_i + u) . k_j + (q_i + v) . W R_i-j) / sqrt(head width)
    """

    def __init__(self, width: int, dropout: float, mish: bool) -> None:
        super().__init__()
        self.query = nn.Linear(width, width, bias=False)
        self.key = nn.Linear(width, width, bias=False)
        self.value = nn.Linear(width, width, bias=False)
        self.out = nn.Linear(width, width, bias=False)
        self.position = nn.Linear(width, width, bias=False)
        self.feed_forward = feed_forward_network(width, mish, Dropout(dropout))
        self.dropout = Dropout(dropout)
        self.attn_norm = layer_norm(width)
        self.ff_norm = layer_norm(width)

    def remember(self, x: Tensor, cache: Cache) -> list[Tensor]:
        return [cache.extend("keys", self.key(x)), cache.extend("values", self.value(x))]

    def forward(self, x: Tensor, visible: Tensor, distance: Tensor, biases: Tensor, cache: Cache) -> Tensor:
        """x is (videos, new slots, width). `distance` is (new slots, keys), and indexes cache["positions"], W R.

        `biases` is u and v: (2, heads, 1, head width).
        """
        u, v = biases
        cache.extend("inputs", x)
        whole = (self.query(x), *self.remember(x, cache), cache["positions"])
        q, keys, values, r = (part.unflatten(2, (len(u), -1)).transpose(1, 2) for part in whole)  # (videos, heads, ...)

        at_each_distance = (q + v) @ r.mT
        by_position = at_each_distance.gather(3, distance.expand(*q.shape[:2], -1, -1)) / math.sqrt(q.size(3))
        by_position = by_position.masked_fill(~visible[:, None], -math.inf)
        y = F.scaled_dot_product_attention((q + u).to(keys.dtype), keys, values, by_position)  # adds the two scores

        x = self.attn_norm(x + self.dropout(self.out(y.transpose(1, 2).flatten(2))))
        return self.ff_norm(x + self.dropout(self.feed_forward(x)))


class TransformerXL(EventByEvent):
    """Each layer also attends to its own inputs from the previous event, with no gradient into them.

    As released, the previous event's padding mask applies to the queries: a slot sees all of the
    previous event, padding too, if that same slot was no padding there, and otherwise none of it.
    """

    absolute_positions = False
    reads_padding = True
    recurrent_gradient = False

    def build(self, width: int, layers: int, heads: int, dropout: float, mish: bool) -> None:
        self.layers = nn.ModuleList(XLLayer(width, dropout, mish) for _ in range(layers))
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
        distance = send(queries[:, None] - keys + total, x)
        for layer, cache in zip(self.layers, event.caches, strict=True):
            x = layer(x, visible, distance, self.biases, cache)
        return self.dropout(x)


class TransformerXLRG(TransformerXL):
    """Transformer-XL whose gradient flows back through earlier events."""

    recurrent_gradient = True
