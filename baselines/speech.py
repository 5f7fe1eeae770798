"""VLTinT for spoken input: it also attends to the words said during an event, and can copy them.

Neither paper has this model. VLTinT pools a row's words into one vector, which loses the one
ingredient that a recipe's step should name. So its final text states x take two more steps:

    h = LN(w + D(GELU(W [w before; w; w after])))    each spoken word w = Word(token), in its context
    y = FF(Add(Attn(x, h), x))                       read the speech
    a = softmax(W y . h / sqrt(width))               point at a spoken word, or at the slot 0 before them
    P(word) = a_0 softmax(Head(y))[word] + the sum of a_j over the places j where the word was spoken

Speech and captions share one word table. Its first `caption_vocab_size` words are those that the
head can write; the rest occur in speech only, and can only be copied. A batch adds to models.py's:

    scenes["speech"]          (all spoken words,): word ids, one event after another
    scenes["speech_lengths"]  (sentences,): spoken words in each event, which may be none
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models import (
    CLS,
    PAD,
    UNK,
    Add,
    Dropout,
    Head,
    Scenes,
    VLTinT,
    earlier_words,
    layer_norm,
    number,
    send,
    spread,
    take,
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
        feature_width: int = 128,
        people_width: int = 0,
        scene_words: bool = False,
        sentence_width: int = 0,
        width: int = 96,
        layers: int = 1,
        heads: int = 4,
        word_width: int = 96,
        video_slots: int = 100,
        dropout: float = 0.1,
        mish: bool = False,
        label_smoothing: float = 0.1,
        unlikelihood: float = 0.1,
        vl_weight: float = 1.0,
        hard_selection: bool = False,
        share_word_dropout: bool = True,
        memory_events: int = 0,
        repeat_penalty: float = 0.0,
        length_pull: float = 0.0,
        usual_words: float = 0.0,
    ) -> None:
        super().__init__(
            vocab_size,
            feature_width=feature_width,
            people_width=people_width,
            scene_words=scene_words,
            sentence_width=sentence_width,
            width=width,
            layers=layers,
            heads=heads,
            word_width=word_width,
            video_slots=video_slots,
            dropout=dropout,
            mish=mish,
            label_smoothing=label_smoothing,
            unlikelihood=unlikelihood,
            vl_weight=vl_weight,
            hard_selection=hard_selection,
            share_word_dropout=share_word_dropout,
            memory_events=memory_events,
            repeat_penalty=repeat_penalty,
            length_pull=length_pull,
            usual_words=usual_words,
        )
        self.head = Head(width, caption_vocab_size, mish)
        self.activation = nn.Mish() if mish else nn.GELU()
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
        marked = slots.flatten().nonzero()[:, 0]

        def attention(query: Tensor) -> Tensor:
            """(events, places, speech slots)."""
            scores = take(query, place) @ heard.states.mT / math.sqrt(query.size(1))
            return (scores.float() + heard.padding).softmax(2)

        read = attention(self.read_query(x)) @ heard.states
        y = self.read_add(take(read.flatten(0, 1), marked), x)
        y = self.read_ff_add(self.activation(self.read_ff_in(y)), y)
        pointer = take(attention(self.pointer_query(y)).flatten(0, 1), marked)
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
        penalty = -(1 - p[:, 1:]).clamp(min=1e-5).log()
        loss = loss + self.unlikelihood * (penalty * send(is_earlier, p)).sum(1)
        return spread(loss, keep), vl_loss

    @torch.no_grad()
    def score(self, scenes: Scenes, tokens: Tensor, lengths: Tensor) -> Tensor:
        keep = within(lengths, tokens.size(1))
        mixture, targets, _ = self._teacher_forced(scenes, tokens, lengths, keep)
        return spread((mixture.probability(targets[keep][:, None])[:, 0] + TINY).log(), keep)

    def word_scorer(self, scenes: Scenes) -> Callable[[Tensor, Tensor], Tensor]:
        heard = self.hear(scenes)

        def scores(x: Tensor, speaking: Tensor) -> Tensor:
            mixture = self.mixture(x, speaking[:, None], heard)
            return (mixture.distribution(self.word_table.num_embeddings) + TINY).log()

        return scores
