"""Small pieces that the comparison systems share."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models import (
    Attention,
    activation,
    number,
    take,
)


class Cache(dict[str, Tensor]):
    """One layer's states for the slots so far, by name."""

    def extend(self, name: str, new: Tensor) -> Tensor:
        self[name] = torch.cat([self[name], new], 1) if name in self else new
        return self[name]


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
