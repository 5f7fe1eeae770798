"""VLTinT for spoken input: it also attends to the words said during an event, and can copy them.

Neither paper has this model. VLTinT pools a row's words into one vector, which loses the one
ingredient that a recipe's step should name. So its final text states x take two more steps:

    h = LN(w + D(GELU(W [w before; w; w after])))    each spoken word w = Word(token), in its context
    y = FF(Add(Attn(x, h), x))                       read the speech
    a = softmax(W y . h / sqrt(width))               point at a spoken word, or at the slot 0 before them
    P(word) = a_0 softmax(Head(y))[word] + the sum of a_j over the places j where the word was spoken

Speech and captions share one word table. Its first `caption_vocab_size` words are those that the
head can write; the rest occur in speech only, and can only be copied.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from easyfirst.flat.models import (
    CLS,
    PAD,
    UNK,
    Add,
    Dropout,
    Head,
    Scenes,
    VLTinT,
    activation,
    earlier_words,
    layer_norm,
    marked,
    number,
    send,
    spread,
    take,
    unlikelihood_term,
    within,
)

TINY = 1e-9  # added to a probability before its logarithm


@dataclass
class Heard:
    """The speech of each event, padded. Slot 0 holds CLS, so that no event is empty."""

    states: Tensor  # (events, slots, width)
    words: Tensor  # (events, slots): word ids, with PAD in slot 0 and in the padding; on the CPU
    padding: Tensor  # (events, 1, slots): minus infinity on padding, else 0


@dataclass
class Mixture:
    """The next word's distribution at some text slots: the head's, mixed with copying."""

    written: Tensor  # (slots, caption words): the head's log-probabilities
    pointer: Tensor  # (slots, speech slots): a; its first column is the head's share
    spoken: Tensor  # (slots, speech slots): the word that each column of `pointer` copies

    def probability(self, words: Tensor) -> Tensor:
        """P of some words for each slot, (slots, k), without the cost of the whole vocabulary."""
        words = send(words, self.written)
        writable = self.written.size(1)
        written = self.written.gather(1, words.clamp(max=writable - 1)).exp() * (words < writable)
        places = (words[:, :, None] == self.spoken[:, None, 1:]).to(self.pointer.dtype)
        copied = (places @ self.pointer[:, 1:, None])[:, :, 0]
        return self.pointer[:, :1] * written + copied

    def distribution(self, vocab_size: int) -> Tensor:
        """P of every word, (slots, vocab_size)."""
        written = F.pad(self.pointer[:, :1] * self.written.exp(), (0, vocab_size - self.written.size(1)))
        return written.scatter_add(1, self.spoken[:, 1:], self.pointer[:, 1:])


class SpeechVLTinT(VLTinT):
    """The other arguments are VLTinT's. The noise curriculum also reaches the spoken words' vectors."""

    reads_speech = True

    def __init__(
        self,
        vocab_size: int,
        caption_vocab_size: int,
        width: int = 96,
        dropout: float = 0.1,
        mish: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(vocab_size, width=width, dropout=dropout, mish=mish, **options)
        self.head = Head(width, caption_vocab_size, mish)
        self.activation = activation(mish, nn.GELU)
        self.context = nn.Linear(3 * width, width)
        self.context_dropout = Dropout(dropout)
        self.context_norm = layer_norm(width)
        self.read_query = nn.Linear(width, width)
        self.read_add = Add(width, dropout)
        self.read_ff_in = nn.Linear(width, width)
        self.read_ff_add = Add(width, dropout)
        self.pointer_query = nn.Linear(width, width)
        self.noise = 0.0
        self.initialise()

    def set_noise(self, deviation: float) -> None:
        self.noise = deviation

    def hear(self, scenes: Scenes) -> Heard:
        real = within(scenes["speech_lengths"] + 1)
        words = torch.full(real.shape, PAD)
        words[:, 1:][real[:, 1:]] = scenes["speech"]

        distinct, inverse = words.index_fill(1, torch.tensor([0]), CLS)[real].unique(return_inverse=True)
        w = take(self.word_vectors(distinct), inverse)  # (real slots, width), with a deviation of about 1
        if self.training and self.noise:
            w = w + self.noise * torch.randn_like(w)

        place = number(real)
        neighbours = F.pad(place, (1, 1), value=-1).unfold(1, 3, 1)[real]  # (real slots, 3); -1 beyond the ends
        window = take(F.pad(w, (0, 0, 1, 0)), neighbours + 1).flatten(1)
        h = self.context_norm(w + self.context_dropout(self.activation(self.context(window))))

        padding = torch.zeros(real.shape).masked_fill(~real, -math.inf)
        return Heard(take(h, place.clamp(min=0)), words, send(padding[:, None], h))

    def mixture(self, x: Tensor, slots: Tensor, heard: Heard) -> Mixture:
        """`x` is (slots, width): the final states of the text slots that the (events, places) mask marks."""
        place = number(slots).clamp(min=0)

        def attention(query: Tensor) -> Tensor:
            """(events, places, speech slots)."""
            scores = take(query, place) @ heard.states.mT / math.sqrt(query.size(1))
            return (scores.float() + heard.padding).softmax(2)

        read = attention(self.read_query(x)) @ heard.states
        y = self.read_add(marked(read, slots), x)
        y = self.read_ff_add(self.activation(self.read_ff_in(y)), y)
        pointer = marked(attention(self.pointer_query(y)), slots)
        spoken = heard.words[slots.nonzero()[:, 0]]
        return Mixture(self.head(y).float().log_softmax(1), pointer, send(spoken, pointer))

    def _teacher_forced(
        self, scenes: Scenes, tokens: Tensor, lengths: Tensor, keep: Tensor
    ) -> tuple[Mixture, Tensor, Tensor | float]:
        """The kept tokens' distributions; the tokens, with UNK for any that is out of reach; and the VL loss."""
        x, vl_loss = self.text_states(scenes, tokens, lengths, keep)
        heard = self.hear(scenes)
        was_spoken = (tokens[:, :, None] == heard.words[:, None]).any(2)
        reachable = (tokens < self.head.out.out_features) | was_spoken
        longest = int(lengths.max())
        return self.mixture(x, keep[:, :longest], heard), tokens.where(reachable, UNK), vl_loss

    def predict(self, scenes: Scenes, tokens: Tensor, lengths: Tensor, keep: Tensor) -> tuple[Tensor, Tensor | float]:
        mixture, _, vl_loss = self._teacher_forced(scenes, tokens, lengths, keep)
        return (mixture.distribution(self.word_table.num_embeddings) + TINY).log(), vl_loss

    def forward(
        self, scenes: Scenes, tokens: Tensor, lengths: Tensor, keep: Tensor | None = None
    ) -> tuple[Tensor, Tensor | float]:
        """Cross-entropy under P and the unlikelihood term. Label smoothing acts on the head alone."""
        keep = within(lengths, tokens.size(1)) if keep is None else keep
        mixture, targets, vl_loss = self._teacher_forced(scenes, tokens, lengths, keep)
        words, is_earlier = earlier_words(targets[:, : int(lengths.max())], keep[:, : int(lengths.max())])
        p = mixture.probability(torch.cat([targets[keep][:, None], words], 1))

        loss = -(1 - self.label_smoothing) * (p[:, 0] + TINY).log() - self.label_smoothing * mixture.written.mean(1)
        loss = loss + self.unlikelihood * unlikelihood_term(p[:, 1:], is_earlier)
        return spread(loss, keep), vl_loss

    def log_probabilities(self, scenes: Scenes, tokens: Tensor, lengths: Tensor) -> Tensor:
        keep = within(lengths, tokens.size(1))
        mixture, targets, _ = self._teacher_forced(scenes, tokens, lengths, keep)
        return spread((mixture.probability(targets[keep][:, None])[:, 0] + TINY).log(), keep)

    def word_scorer(self, scenes: Scenes) -> Callable[[Tensor, Tensor], Tensor]:
        heard = self.hear(scenes)

        def scores(x: Tensor, speaking: Tensor) -> Tensor:
            mixture = self.mixture(x, speaking[:, None], heard)
            return (mixture.distribution(self.word_table.num_embeddings) + TINY).log()

        return scores
