"""A stand-in for what you already have: images' features and their captions."""

from __future__ import annotations

import torch
from torch import Tensor

COLOURS = {"red": (1.0, 0.0, 0.0), "green": (0.0, 1.0, 0.0), "blue": (0.0, 0.0, 1.0), "yellow": (1.0, 1.0, 0.0)}
PLACES = {"sky": slice(0, 8), "ground": slice(8, 16)}
OPENINGS = ("a", "there is some", "i see a very")


def pictures(count: int = 480) -> tuple[Tensor, list[str]]:
    """Make features, (count, 12), and captions, of images in which a colour fills the top or the bottom half.

    A caption says which, after an opening that says nothing.
    """
    generator = torch.Generator().manual_seed(0)
    images = 0.1 * torch.rand(count, 3, 16, 16, generator=generator)
    captions = []
    for n, image in enumerate(images):
        colour = list(COLOURS)[n % 4]
        place = list(PLACES)[n // 4 % 2]
        image[:, PLACES[place]] += torch.tensor(COLOURS[colour])[:, None, None]
        captions.append(f"{OPENINGS[n % 3]} {colour} {place}")
    return torch.nn.functional.avg_pool2d(images, 8).flatten(1), captions
