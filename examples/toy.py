"""Stand-ins for what you already have: pictures, their captions and features, and a tokenizer."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor

COLOURS = {"red": (1.0, 0.0, 0.0), "green": (0.0, 1.0, 0.0), "blue": (0.0, 0.0, 1.0), "yellow": (1.0, 1.0, 0.0)}
PLACES = {"sky": slice(0, 8), "ground": slice(8, 16)}
OPENINGS = ("a", "there is some", "i see a very")


class Pictures(NamedTuple):
    images: Tensor  # (pictures, 3, 16, 16)
    features: Tensor  # (pictures, 12): any encoder's vectors will do
    captions: list[str]


def pictures(count: int = 480) -> Pictures:
    """A colour fills the top or the bottom half. The caption says which, after an opening that says nothing."""
    generator = torch.Generator().manual_seed(0)
    images = 0.1 * torch.rand(count, 3, 16, 16, generator=generator)
    captions = []
    for n, image in enumerate(images):
        colour = list(COLOURS)[n % 4]
        place = list(PLACES)[n // 4 % 2]
        image[:, PLACES[place]] += torch.tensor(COLOURS[colour])[:, None, None]
        captions.append(f"{OPENINGS[n % 3]} {colour} {place}")
    return Pictures(images, torch.nn.functional.avg_pool2d(images, 8).flatten(1), captions)


def tokenizer_for(captions: list[str]) -> Any:
    """A Hugging Face tokenizer so small that it splits most words into pieces."""
    from tokenizers import ByteLevelBPETokenizer
    from transformers import PreTrainedTokenizerFast

    backend = ByteLevelBPETokenizer()
    backend.train_from_iterator(
        captions, vocab_size=275, show_progress=False, special_tokens=["<pad>", "</s>", "<image>"]
    )
    special = {"pad_token": "<pad>", "eos_token": "</s>", "additional_special_tokens": ["<image>"]}
    return PreTrainedTokenizerFast(tokenizer_object=backend._tokenizer, **special)
