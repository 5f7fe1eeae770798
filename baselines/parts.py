"""Small pieces that the comparison systems share."""

from __future__ import annotations

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from easyfirst.flat.models import (
    Attention,
    Scenes,
    activation,
    number,
    take,
)


class Cache(dict[str, Tensor]):
    """One layer's states for the slots so far, by name."""

    def extend(self, name: str, new: Tensor) -> Tensor:
        self[name] = torch.cat([self[name], new], 1) if name in self else new
        return self[name]


class SampleNorm(nn.LayerNorm):
    """SN(x) = gain (x - mean) / (sample deviation + 1e-6) + bias."""

    def forward(self, input: Tensor) -> Tensor:
        centred = input - input.mean(-1, keepdim=True)
        deviation = torch.linalg.vector_norm(centred, dim=-1, keepdim=True) / max(input.size(-1) - 1, 1) ** 0.5
        return torch.addcmul(self.bias, self.weight, centred / (deviation + 1e-6))


class AttentionWithOutput(Attention):
    """Attention and, in `out`, the map that its caller applies to the joined heads."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__(width, heads, dropout)
        self.out = nn.Linear(width, width)


class WholeVideos(NamedTuple):
    """Where a batch's videos and events lie, for a model that `reads_whole_videos`. All are on the CPU."""

    first_rows: Tensor  # (videos,): in `features`
    rows: Tensor  # (videos,)
    first_events: Tensor  # (videos,)
    owners: Tensor  # (sentences,): each event's video
    indices: Tensor  # (sentences,): and its place among that video's events

    @classmethod
    def of(cls, scenes: Scenes) -> WholeVideos:
        counts = scenes["events"]
        firsts = counts.cumsum(0) - counts
        owners = torch.repeat_interleave(counts)
        first_rows, rows = scenes["videos"][firsts].T
        return cls(first_rows, rows, firsts, owners, torch.arange(len(owners)) - firsts[owners])


def rows_or_zeros(x: Tensor, index: Tensor, real: Tensor) -> Tensor:
    """The rows of x at an index, and zeros where the mask of the same shape is false."""
    return take(F.pad(x, (0, 0, 1, 0)), (index + 1) * real)


def split_streams(features: Tensor, motion_width: int) -> list[Tensor]:
    """The appearance columns, and the motion columns that follow them, if there are any."""
    return list(features.split([features.size(-1) - motion_width, motion_width], -1)) if motion_width else [features]


def self_attend(
    attn: Attention, x: Tensor, cache: Cache, name: str, mask: Tensor, scale: float | None = None
) -> Tensor:
    keys = cache.extend(f"{name} keys", attn.key(x))
    values = cache.extend(f"{name} values", attn.value(x))
    return attn(attn.query(x), keys, values, mask, scale)


def padded(features: Tensor, real: Tensor) -> Tensor:
    """Packed rows laid out by a mask, with zeros elsewhere."""
    return take(F.pad(features, (0, 0, 1, 0)), number(real) + 1)


def masked_mean(x: Tensor, real: Tensor) -> Tensor:
    return (x * real[..., None]).sum(1) / real.sum(1, keepdim=True)


def feed_forward_network(width: int, mish: bool, dropout: nn.Module) -> nn.Module:
    return nn.Sequential(nn.Linear(width, width), activation(mish, nn.ReLU), dropout, nn.Linear(width, width))
