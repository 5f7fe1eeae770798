"""A model of your own, for easyfirst's commands. From the repository's root:

python sweep.py --demo --config coco_vanilla --compare concreteness model=examples.my_model:Gated model_args.depth=2
"""

from __future__ import annotations

from torch import Tensor, nn

from easyfirst import SimpleCaptioner


class Gated(SimpleCaptioner):
    """A GRU whose inputs the image scales. The data fill the first two arguments, and the config the next two."""

    def __init__(self, vocab_size: int, feature_width: int, width: int, dropout: float, depth: int = 1) -> None:
        super().__init__()
        self.image = nn.Linear(feature_width, width)
        self.embedding = nn.Embedding(vocab_size, width)
        self.decoder = nn.GRU(width, width, depth, batch_first=True)
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(width, vocab_size)

    def logits(self, features: Tensor, words: Tensor) -> Tensor:
        image = self.image(features)[:, None]  # (sentences, 1, width)
        states, _ = self.decoder(self.embedding(words) * image.sigmoid() + image)
        return self.output(self.dropout(states))
