"""The shortest way to a model of your own: write `logits`, and get losses, scoring and beam search."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from easyfirst.errors import UserError
from easyfirst.flat.models import Captioner, Scenes, beam_search, marked, send


class SimpleCaptioner(Captioner):
    """Token 0 is start, end and padding, and the last token is the unknown word.

    Decoding keeps no cache: it reads the whole sentence again for each word. To avoid that, override `generate`.
    """

    reads = "image"  # or "pose", or "video", whose events are then described one by one

    def logits(self, features: Tensor, words: Tensor) -> Tensor:
        """The next word's logits at each place, from the words up to it: (sentences, places, vocab_size).

        features: (sentences, feature_width) for images, else (sentences, rows, feature_width) padded with zeros.
        words: (sentences, places), the start token and then the caption.
        """
        raise NotImplementedError

    def _features(self, scenes: Scenes) -> Tensor:
        if self.reads == "image":
            return scenes["features"]
        return nn.utils.rnn.pad_sequence(list(scenes["features"].split(scenes["rows"].tolist())), batch_first=True)

    def predict(self, scenes: Scenes, tokens: Tensor, lengths: Tensor, keep: Tensor) -> tuple[Tensor, float]:
        features = self._features(scenes)
        logits = self.logits(features, send(F.pad(tokens[:, :-1], (1, 0)), features))
        if logits.dim() != 3 or logits.shape[:2] != tokens.shape:
            raise UserError(
                f"{type(self).__name__}.logits gave shape {tuple(logits.shape)} for words of {tuple(tokens.shape)}. "
                "It must give (sentences, places, vocab_size)."
            )
        return marked(logits, keep), 0.0

    def _search(self, features: Tensor, beam: int, max_length: int) -> list[list[int]]:
        def step(words: Tensor, state: Tensor, parents: Tensor) -> tuple[Tensor, Tensor]:
            state = torch.cat([state[parents], words[:, None]], 1)  # a hypothesis's scene, then its words
            return self.perturbed(self.logits(features[state[:, 0]], state[:, 1:])[:, -1]), state

        scenes = torch.arange(len(features), device=features.device)
        return beam_search(step, scenes[:, None], beam, max_length, unknown=False)

    @torch.no_grad()
    def generate(self, scenes: Scenes, beam: int = 1, max_length: int = 20) -> list[list[int]]:
        blocks = self._features(scenes).split(max(1, 256 // beam))
        return [caption for features in blocks for caption in self._search(features, beam, max_length)]
