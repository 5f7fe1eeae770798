"""A small LSTM that sees its image at every step, in its input and again beside its output.

With v the projected image, E the word table, LN layer normalisation and D dropout:

    v = s P D(LN(features))
    h_t, c_t = lstm_cell(W (D(E w_t-1) + D(v)) + U h_t-1, c_t-1)
    P(w_t | v, w_1 ... w_t-1) = softmax(E D(h_t + v + h_t * G v) + b)

The paper's LSTM sees v once and must carry it in its state. Here even the last word can read it
directly, and the output layer is the word table itself, so rare words are learned from few images.
"""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from easyfirst.flat.models import RecurrentCaptioner, Scenes, TimeSteps, in_loop, send, send_all, take


def lstm_cell(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """gates: (batch, 4 * width), cell: (batch, width). Returns the output and the new cell."""
    switches, candidate = gates.split(3 * cell.size(1), dim=1)
    input_gate, forget_gate, output_gate = switches.sigmoid().chunk(3, dim=1)
    cell = forget_gate * cell + input_gate * candidate.tanh()
    return output_gate * cell.tanh(), cell


class EveryStepLSTM(RecurrentCaptioner):
    """Decoding multiplies v by `image_gain`. Above 1, that favours words that the image supports."""

    says_unknown = False

    def __init__(
        self,
        vocab_size: int,
        feature_width: int = 2048,
        width: int = 192,
        dropout: float = 0.3,
        label_smoothing: float = 0.1,
        image_gain: float = 1.0,
        plain: bool = False,
    ) -> None:
        super().__init__()
        self.image = nn.Linear(feature_width, width)  # P
        self.image_scale = 5 / feature_width**0.5  # s: Adam would otherwise move v by more the wider the features are
        self.embedding = nn.Embedding(vocab_size, width)  # E
        self.input_scale = 0.3 * width**0.5  # E's rows have a length of about 1, which suits the output
        self.input_map = nn.Linear(width, 4 * width)  # W
        self.recurrent_map = nn.Linear(width, 4 * width, bias=False)  # U
        self.gate = nn.Linear(width, width)  # G
        self.dropout = nn.Dropout(dropout)  # D
        self.output = nn.Linear(width, vocab_size)
        self.output.weight = nn.init.normal_(self.embedding.weight, std=width**-0.5)
        self.label_smoothing = label_smoothing
        self.image_gain = image_gain
        self.plain = plain

    def encode(self, scenes: Scenes) -> Tensor:
        features = F.layer_norm(scenes["features"], scenes["features"].shape[1:])
        return self.image_scale * self.image(self.dropout(features))

    def input_gates(self, x: Tensor) -> Tensor:
        return self.input_map(self.input_scale * x)

    def _image_gates(self, images: Tensor) -> Tensor:
        """W v. The bias is in the words' part."""
        return F.linear(images, self.input_map.weight)

    def predict(self, scenes: Scenes, tokens: Tensor, lengths: Tensor, keep: Tensor) -> tuple[Tensor, float]:
        def word_gates(words: Tensor) -> Tensor:
            return self.input_gates(self.dropout(self.embedding(words)))

        steps = TimeSteps(tokens, keep, self.plain)
        send_all(self.embedding.weight, layouts=[steps])
        all_gates = steps.by_word(word_gates)  # so a word has one dropout mask in a batch
        images = self.encode(scenes)  # (sentences, width)
        image_gates = self._image_gates(self.dropout(take(images, steps.order)))
        recurrent_map = self.recurrent_map if self.plain else in_loop(self.recurrent_map)

        output = cell = torch.zeros_like(images)
        outputs = []
        for gates in all_gates.split(steps.sizes.tolist()):  # (live sentences, 4 * width)
            live = len(gates)  # the sentences that have ended are the last rows
            output, cell = lstm_cell(gates + image_gates[:live] + recurrent_map(output[:live]), cell[:live])
            outputs.append(output)

        sentence = steps.kept_sentences
        mixed = self._mix(
            take(torch.cat(outputs), steps.kept), take(images, sentence), take(self.gate(images), sentence)
        )
        return self.output(self.dropout(mixed)), 0.0

    @staticmethod
    def _mix(output: Tensor, image: Tensor, gate: Tensor) -> Tensor:
        return output + image + output * gate

    def token_loss(self, logits: Tensor, tokens: Tensor, keep: Tensor) -> Tensor:
        targets = send(tokens[keep], logits)
        return F.cross_entropy(logits, targets, reduction="none", label_smoothing=self.label_smoothing)

    # Decoding. A state is h, c, v, G v and W v side by side: (batch, 8 * width).

    def start(self, vectors: Tensor) -> Tensor:
        zeros = torch.zeros_like(vectors)
        return torch.cat([zeros, zeros, vectors, self.gate(vectors), self._image_gates(vectors)], 1)

    def advance(self, gates: Tensor, state: Tensor, parents: Tensor) -> tuple[Tensor, Tensor]:
        width = self.embedding.embedding_dim
        output, cell, image, gate, image_gates = take(state, parents).split([width] * 4 + [4 * width], dim=1)
        output, cell = lstm_cell(gates + image_gates + self.recurrent_map(output), cell)
        return self._mix(output, image, gate), torch.cat([output, cell, image, gate, image_gates], 1)

    @torch.no_grad()
    def generate(self, scenes: Scenes, beam: int = 1, max_length: int = 20) -> list[list[int]]:
        gain = self.image_gain if self._draws is None else 1.0
        return self.search(gain * self.encode(scenes), beam, max_length)
