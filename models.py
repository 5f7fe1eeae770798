"""The captioners of both papers, their decoding, and the ResNet that feeds the image one.

This file stands alone and needs only torch.

    import torch
    from models import LSTMCaptioner

    model = LSTMCaptioner(vocab_size=100, feature_width=2048)
    scenes = {"features": torch.randn(2, 2048)}
    tokens = torch.tensor([[5, 8, 0], [7, 0, 0]])
    lengths = torch.tensor([3, 2])
    losses, auxiliary = model(scenes, tokens, lengths)
    (losses.sum() / lengths.sum() + auxiliary).backward()
    print(model.eval().generate(scenes, beam=10))

A batch has one scene per sentence: an image, a pose clip, or one event of a video. `Scenes` lists its tensors.

    tokens   (sentences, longest): word ids, then the end token, then zeros
    lengths  (sentences,): words plus one for the end token

Floating-point tensors go on the model's device. Integer tensors stay on the CPU, where the
models work out what to compute, so a training step never waits for the GPU.

The file has five parts:

1. What every captioner is.
2. The image and pose captioners of Yu et al., Multimedia Curriculum Learning for Language Acquisition.
3. VLTinT, which with Mish is CLearViD's network.
4. The image encoder.
5. Layouts and speed-ups. They decide which rows are computed, and together with which, but hold no
   equation. So an edit to parts 2 or 3 reaches training and decoding, and autograd differentiates it.
   `plain=True` runs a model without them, and the tests hold the two equal.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple, NotRequired, TypedDict

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

# 1. What every captioner is


class Scenes(TypedDict):
    """A plain dict with these keys."""

    features: Tensor  # (all rows, width): the scenes' rows one after another; an image has one
    rows: NotRequired[Tensor]  # (sentences,): rows in each scene; for poses and videos
    events: NotRequired[Tensor]  # (videos,): scenes in each video
    people: NotRequired[Tensor]  # (all people, width)
    people_per_row: NotRequired[Tensor]  # (all rows,)
    scene_words: NotRequired[Tensor]  # (all rows, k): word ids, or -1
    sentence_vectors: NotRequired[Tensor]  # (sentences, width): the VL loss's targets
    speech: NotRequired[Tensor]  # (all spoken words,): word ids, one event after another
    speech_lengths: NotRequired[Tensor]  # (sentences,): spoken words in each event, which may be none
    # For a model that `reads_whole_videos`, `features` holds each video's rows once, and these place the events.
    videos: NotRequired[Tensor]  # (sentences, 2): its video's first row of `features`, and number of rows
    spans: NotRequired[Tensor]  # (sentences, 2): the event's first and last row, counted within its video
    seconds: NotRequired[Tensor]  # (sentences,): its video's duration, rounded down


def send(tensor: Tensor, like: Tensor) -> Tensor:
    """Move bookkeeping from the CPU to the device of `like`, without waiting."""
    return tensor.to(like.device, non_blocking=True)


def send_all(like: Tensor, *indices: Tensor, layouts: Sequence[Layout] = ()) -> list[Tensor]:
    """`send` for several integer or boolean tensors, and for some layouts' own, as one upload."""
    if like.is_cpu or not (indices or layouts):
        return list(indices)
    places = [(layout, name) for layout in dict.fromkeys(layouts) for name in layout.on_device]
    parts = [*indices, *(getattr(layout, name) for layout, name in places)]
    flat = send(torch.cat([part.flatten().long() for part in parts]), like).split([part.numel() for part in parts])
    sent = [new.view(old.shape).to(old.dtype) for new, old in zip(flat, parts, strict=True)]
    for (layout, name), tensor in zip(places, sent[len(indices) :], strict=True):
        setattr(layout, name, tensor)
    return sent[: len(indices)]


def take(x: Tensor, index: Tensor) -> Tensor:
    """The rows of `x` at an index of any shape."""
    return x.index_select(0, send(index.flatten(), x)).unflatten(0, index.shape)


def within(lengths: Tensor, width: int = 0) -> Tensor:
    """A mask whose row i starts with lengths[i] true values."""
    return torch.arange(width or int(lengths.max())) < lengths[:, None]


def number(mask: Tensor) -> Tensor:
    """Count the true cells of a mask from 0, row by row; the others get -1."""
    return (mask.flatten().cumsum(0).view_as(mask) - 1).masked_fill(~mask, -1)


def marked(x: Tensor, mask: Tensor) -> Tensor:
    """x[mask] for a two-dimensional mask that is on the CPU, wherever x is."""
    return take(x.flatten(0, 1), mask.flatten().nonzero()[:, 0])


def spread(values: Tensor, mask: Tensor) -> Tensor:
    """The values laid out on the true cells of a mask, with zeros elsewhere."""
    places = send(mask.flatten().nonzero()[:, 0], values)
    return values.new_zeros(mask.numel()).index_copy(0, places, values).view(mask.shape)


def full_precision(x: Tensor) -> Tensor:
    """bf16 as float32. float64 stays, so that gradients can be checked by finite differences."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def no_half_precision(like: Tensor, on_cpu: bool = False) -> AbstractContextManager[object]:
    """Under any autocast, cuDNN runs a GRU or LSTM in float16, whose small gradients vanish without loss scaling.

    An LSTM also needs `on_cpu`, as oneDNN lacks it in bf16 on some processors.
    """
    autocast = (on_cpu or not like.is_cpu) and torch.amp.is_autocast_available(like.device.type)
    return torch.autocast(like.device.type, enabled=False) if autocast else nullcontext()


def reach(keep: Tensor) -> Tensor:
    """How many steps of each sentence must run to get to its last kept token."""
    return (keep * torch.arange(1, keep.size(1) + 1)).amax(1)


class Captioner(nn.Module):
    """What the training loop asks of a model."""

    learns = True  # false for a floor, which is given the training set to memorise instead
    reads_speech = False  # whether its vocabulary must hold the spoken words too
    reads_whole_videos = False  # or only each event's own rows
    writes_paragraphs = False  # `generate` gives one for each video, which the model's `sentences` splits
    _draws: int | None = None  # while `sample` runs, the steps that `perturbed` has seen

    @staticmethod
    def vocabulary(words: Sequence[str]) -> list[str]:
        """All tokens in id order: the words and this model's special tokens."""
        return ["<end>", *words, "<unk>"]

    def predict(self, scenes: Scenes, tokens: Tensor, lengths: Tensor, keep: Tensor) -> tuple[Tensor, Tensor | float]:
        """Teacher-forced logits for the tokens that `keep` marks, in reading order, and any auxiliary loss."""
        raise NotImplementedError

    def generate(self, scenes: Scenes, beam: int = 1, max_length: int = 20) -> list[list[int]]:
        """A caption for each scene, without its end token."""
        raise NotImplementedError

    def encode(self, scenes: Scenes) -> Tensor:
        """v = VisualEncoder(v) of Yu et al., section II-B: one vector for each scene."""
        raise NotImplementedError

    def set_epoch(self, epoch: int) -> None:
        """Follow any schedule that belongs to the model itself."""

    def set_noise(self, deviation: float) -> None:
        """Follow the noise curriculum on inputs that the model embeds itself. The unit is their deviation."""

    def token_loss(self, logits: Tensor, tokens: Tensor, keep: Tensor) -> Tensor:
        """The terms of Yu et al., Eq. 2: -log P(w_j | v, w_1 ... w_j-1) for each kept token."""
        return F.cross_entropy(logits, send(tokens[keep], logits), reduction="none")

    def forward(
        self, scenes: Scenes, tokens: Tensor, lengths: Tensor, keep: Tensor | None = None
    ) -> tuple[Tensor, Tensor | float]:
        """Each token's loss, shaped like `tokens`, and the auxiliary loss.

        Tokens outside the mask `keep` get a loss of zero and cost no logits.
        """
        keep = within(lengths, tokens.size(1)) if keep is None else keep
        logits, auxiliary = self.predict(scenes, tokens, lengths, keep)
        return spread(self.token_loss(full_precision(logits), tokens, keep), keep), auxiliary

    def log_probabilities(self, scenes: Scenes, tokens: Tensor, lengths: Tensor) -> Tensor:
        """log P(token | scene, earlier tokens), shaped like `tokens`."""
        keep = within(lengths, tokens.size(1))
        logits, _ = self.predict(scenes, tokens, lengths, keep)
        return -spread(Captioner.token_loss(self, full_precision(logits), tokens, keep), keep)

    @torch.no_grad()
    def score(self, scenes: Scenes, tokens: Tensor, lengths: Tensor) -> Tensor:
        """`log_probabilities`, without a gradient."""
        return self.log_probabilities(scenes, tokens, lengths)

    def perturbed(self, logits: Tensor) -> Tensor:
        """`generate` passes each step's logits through this. The largest of logits + Gumbel noise is a softmax draw."""
        if self._draws is None:
            return logits
        self._draws += 1
        return logits - (-torch.rand_like(logits, dtype=torch.float32).log()).log()

    def sample(self, scenes: Scenes, max_length: int = 20) -> list[list[int]]:
        """Like `generate`, with each word drawn from the model's distribution."""
        self._draws = 0
        try:
            captions = self.generate(scenes, 1, max_length)
            if not self._draws:
                raise NotImplementedError(f"{type(self).__name__}.generate must pass its logits through self.perturbed")
        finally:
            self._draws = None
        return captions


class EMA:
    """An exponential moving average of a model's weights, held in a copy of the model."""

    def __init__(self, model: Captioner, decay: float = 0.9999) -> None:
        self.model = copy.deepcopy(model).eval().requires_grad_(False)
        self.decay = decay
        self._mean: list[Tensor] = list(self.model.parameters())
        self._live: list[Tensor] = list(model.parameters())
        self._buffers = list(zip(self.model.buffers(), model.buffers(), strict=True))  # such as a batch norm's means

    @torch.no_grad()
    def update(self, step: int) -> None:
        decay = min(self.decay, (1 + step) / (10 + step))
        torch._foreach_lerp_(self._mean, self._live, 1 - decay)
        for ours, live in self._buffers:
            ours.copy_(live)


# 2. The image and pose captioners. Token 0 is start, end and padding; the last token is the unknown word.

Step = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]  # (words, states, parents) -> (logits, states)


def maxout_cell(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """One LSTM step whose candidate is the larger of two linear maps.

    gates: (batch, 5 * width), cell: (batch, width). Returns the output and the new cell.
    """
    input_gate, forget_gate, output_gate, first, second = gates.chunk(5, dim=1)
    candidate = torch.maximum(first, second)
    cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * candidate
    return output_gate.sigmoid() * cell.tanh(), cell


def gru_cell(from_input: Tensor, from_state: Tensor, state: Tensor) -> Tensor:
    """One step of torch's nn.GRU, for decoding. Training calls nn.GRU itself, and a test holds the two equal.

    from_input, from_state: (batch, 3 * width), state: (batch, width). Returns the new state.
    """
    input_reset, input_update, input_candidate = from_input.chunk(3, dim=1)
    state_reset, state_update, state_candidate = from_state.chunk(3, dim=1)
    reset = (input_reset + state_reset).sigmoid()
    update = (input_update + state_update).sigmoid()
    candidate = torch.addcmul(input_candidate, reset, state_candidate).tanh()
    return torch.lerp(candidate, state, update)


def beam_search(step: Step, state: Tensor, beam: int, max_length: int, unknown: bool = True) -> list[list[int]]:
    """The best caption for each row of `state`, by summed log-probability with no length penalty.

    Each step keeps a scene's `beam` best extensions, and those that end are never extended.
    Scores only fall, so a hypothesis at or below its scene's best finished one is dropped at
    once, which changes no result. A beam of 1 is greedy decoding, and with `unknown` may emit the unknown word.
    """
    count = len(state)
    device = state.device
    best = torch.full((count,), -math.inf, device=device)  # each scene's best finished score
    winners = torch.zeros(count, max_length, dtype=torch.long, device=device)

    # One entry for each live hypothesis.
    scene = torch.arange(count, device=device)
    slot = torch.zeros_like(scene)  # its place in its scene's beam
    parents = scene  # the row of `state` that it extends
    words = torch.zeros_like(scene)  # its last word
    score = torch.zeros(count, device=device)
    history = winners.clone()

    for t in range(max_length):
        logits, state = step(words, state, parents)
        logp = logits.float().log_softmax(1)  # (hypotheses, vocabulary)
        if beam > 1 or not unknown:
            logp[:, -1] -= 1000
        k = min(beam, logp.size(1))
        top, top_words = logp.topk(k) if k > 1 else logp.max(1, keepdim=True)

        # Lay the hypotheses out by scene, and take each scene's best extensions.
        totals = best.new_full((count, beam, k), -math.inf)
        totals[scene, slot] = score[:, None] + top
        rows = scene.new_zeros(count, beam)
        rows[scene, slot] = torch.arange(len(scene), device=device)
        total, pick = totals.flatten(1).topk(beam)  # (scenes, beam)
        parent = rows.gather(1, pick // k)
        history = history[parent]  # (scenes, beam, max_length)
        history[:, :, t] = top_words[parent, pick % k]

        ended = (history[:, :, t] == 0) | (t == max_length - 1)
        finished, which = total.masked_fill(~ended, -math.inf).max(1)
        better = finished > best
        winners[better] = history[better, which[better]]
        best = torch.maximum(best, finished)

        scene, slot = (total > best[:, None]).nonzero(as_tuple=True)
        if not len(scene):
            break
        score = total[scene, slot]
        history = history[scene, slot]
        parents = parent[scene, slot]
        words = history[:, t]
    return [[word for word in caption if word] for caption in winners.tolist()]


class RecurrentCaptioner(Captioner):
    """Decoding and retrieval for any model that reads one word at a time into one state vector."""

    embedding: nn.Embedding
    output: nn.Linear
    plain = False  # run without the speed-ups of part 5
    says_unknown = True  # whether greedy decoding may emit the unknown word, as the paper's base program does

    def start(self, vectors: Tensor) -> Tensor:
        """The state before the start token, from `encode`'s vectors."""
        raise NotImplementedError

    def input_gates(self, x: Tensor) -> Tensor:
        """The part of a step that depends on the input alone."""
        raise NotImplementedError

    def advance(self, gates: Tensor, state: Tensor, parents: Tensor) -> tuple[Tensor, Tensor]:
        """The rest of a step: output vectors and next states. Row i of `gates` extends state[parents[i]]."""
        raise NotImplementedError

    def _stepper(self, expected_rows: int) -> Step:
        def word_gates(words: Tensor) -> Tensor:
            return self.input_gates(self.embedding(words))

        vocabulary = torch.arange(self.embedding.num_embeddings, device=self.embedding.weight.device)
        worth_a_table = expected_rows > len(vocabulary) and not self.plain
        gates_of = tabled(word_gates, vocabulary) if worth_a_table else word_gates

        def step(words: Tensor, state: Tensor, parents: Tensor) -> tuple[Tensor, Tensor]:
            output, state = self.advance(gates_of(words), state, parents)
            return self.perturbed(self.output(output)), state

        return step

    @torch.no_grad()
    def generate(self, scenes: Scenes, beam: int = 1, max_length: int = 20) -> list[list[int]]:
        return self.search(self.encode(scenes), beam, max_length)

    def search(self, vectors: Tensor, beam: int, max_length: int) -> list[list[int]]:
        """A caption for each of `encode`'s vectors."""
        states = self.start(vectors)
        step = self._stepper(len(states) * beam * max_length // 2)
        block = max(1, (1024 if states.is_cpu else 8192) // beam)
        found = [beam_search(step, state, beam, max_length, self.says_unknown) for state in states.split(block)]
        return [caption for captions in found for caption in captions]

    @torch.no_grad()
    def score_pairs(self, vectors: Tensor, tokens: Tensor, lengths: Tensor, block: int = 4096) -> Tensor:
        """log P(sentence | scene) for every sentence (rows) and every encoded scene (columns), for retrieval.

        At most about `block` states exist at a time.
        """
        distinct, inverse = torch.cat([tokens, lengths[:, None]], 1).unique(dim=0, return_inverse=True)
        step = self._stepper(len(distinct) * len(vectors))
        states = self.start(vectors)
        scores = []
        for group in distinct.split(min(block, 1024)):  # sorted, so neighbours share prefixes
            tree = PrefixTree(group[:, :-1], group[:, -1], share=not self.plain)
            parts = [tree.score(step, state) for state in states.split(max(1, block // tree.widest))]
            scores.append(torch.cat(parts, 1))
        return take(torch.cat(scores), inverse)


class LSTMCaptioner(RecurrentCaptioner):
    """The COCO model, LSTMDecoder of Yu et al., section II-B: a maxout LSTM whose first input is the projected image.

        h_t, c_t = maxout_cell(W x_t + U h_t-1, c_t-1)      P(w_t | v, w_1 ... w_t-1) = softmax(V D(h_t))

    Scheduled sampling replaces an input word by a draw from the previous prediction, with a
    chance that rises by 0.05 every five epochs up to `scheduled_sampling`.
    """

    def __init__(
        self,
        vocab_size: int,
        feature_width: int = 2048,
        width: int = 512,
        dropout: float = 0.5,
        scheduled_sampling: float = 0.25,
        plain: bool = False,
    ) -> None:
        super().__init__()
        self.image = nn.Linear(feature_width, width)
        self.embedding = nn.Embedding(vocab_size, width)
        self.input_map = nn.Linear(width, 5 * width)  # W
        self.recurrent_map = nn.Linear(width, 5 * width)  # U
        self.dropout = nn.Dropout(dropout)  # D
        self.output = nn.Linear(width, vocab_size)  # V
        self.scheduled_sampling = scheduled_sampling
        self.sampling_chance = 0.0
        self.plain = plain

    def set_epoch(self, epoch: int) -> None:
        self.sampling_chance = min(self.scheduled_sampling, 0.05 * (epoch // 5))

    def encode(self, scenes: Scenes) -> Tensor:
        return self.image(scenes["features"])

    def predict(self, scenes: Scenes, tokens: Tensor, lengths: Tensor, keep: Tensor) -> tuple[Tensor, float]:
        overridden = type(self).input_gates is not LSTMCaptioner.input_gates
        layers = (self.embedding, self.input_gates if overridden else self.input_map, self.recurrent_map)
        embedding, input_map, recurrent_map = layers if self.plain else map(in_loop, layers)

        def word_gates(words: Tensor) -> Tensor:
            return input_map(embedding(words))

        steps = TimeSteps(tokens, keep, self.plain)
        if self.training and self.sampling_chance:
            steps.choose_own_words(self.sampling_chance)
        send_all(self.embedding.weight, layouts=[steps])
        all_gates = word_gates(steps.inputs) if self.plain else steps.by_word(word_gates)  # W x_t for all steps

        images = take(self.encode(scenes), steps.order)  # (sentences, width)
        zeros = torch.zeros_like(images[:1], dtype=self.embedding.weight.dtype)  # the state before the image
        output, cell = maxout_cell(input_map(images) + recurrent_map(zeros), zeros)
        outputs = []
        for gates, own in zip(all_gates.split(steps.sizes.tolist()), steps.own_rows(), strict=True):
            output = output[: len(gates)]  # the sentences that have ended are the last rows
            cell = cell[: len(gates)]
            if len(own):
                gates = gates.index_copy(0, own, word_gates(self._draw(take(output.detach(), own))))
            output, cell = maxout_cell(gates + recurrent_map(output), cell)  # gates: (live sentences, 5 * width)
            outputs.append(output)
        torch.clear_autocast_cache()  # some versions of torch would reuse _draw's copy of V, which has no gradient
        return self.output(self.dropout(take(torch.cat(outputs), steps.kept))), 0.0

    @torch.no_grad()
    def _draw(self, output: Tensor) -> Tensor:
        """Scheduled sampling: a word from each row's prediction."""
        logits = on_few_rows(self.output, self.dropout(output))
        cumulative = logits.float().softmax(1).cumsum(1).contiguous()
        drawn = torch.searchsorted(cumulative, torch.rand_like(cumulative[:, :1]))[:, 0]
        return drawn.clamp(max=cumulative.size(1) - 1)

    # Decoding. A state is the output and the cell side by side: (batch, 2 * width).

    def input_gates(self, x: Tensor) -> Tensor:
        return self.input_map(x)

    def advance(self, gates: Tensor, state: Tensor, parents: Tensor) -> tuple[Tensor, Tensor]:
        output, cell = state.chunk(2, dim=1)
        from_state = once_each(lambda rows: self.recurrent_map(take(output, rows)), parents, self.plain)
        output, cell = maxout_cell(gates + from_state, take(cell, parents))
        return output, torch.cat([output, cell], 1)

    def start(self, vectors: Tensor) -> Tensor:
        zeros = vectors.new_zeros(len(vectors), 2 * vectors.size(1))
        _, state = self.advance(self.input_gates(vectors), zeros, torch.arange(len(vectors)))
        return state


class TextModel(RecurrentCaptioner):
    """The pose model's GRU decoder, starting from zero: a language model that sees no scene.

    A state is each layer's, side by side: (batch, layers * width).
    """

    def __init__(
        self, vocab_size: int, width: int = 768, layers: int = 2, dropout: float = 0.0, plain: bool = False
    ) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, width)
        self.decoder = nn.GRU(width, width, layers, dropout=dropout if layers > 1 else 0.0)
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(width, vocab_size)
        self.plain = plain

    def encode(self, scenes: Scenes) -> Tensor:
        count = len(scenes.get("rows", scenes["features"]))
        return self.output.weight.new_zeros(count, self.decoder.num_layers * self.decoder.hidden_size)

    def predict(self, scenes: Scenes, tokens: Tensor, lengths: Tensor, keep: Tensor) -> tuple[Tensor, float]:
        steps = TimeSteps(tokens, keep, self.plain)
        send_all(self.embedding.weight, layouts=[steps])
        vectors = take(self.encode(scenes), steps.order)
        state = vectors.unflatten(1, (self.decoder.num_layers, -1)).transpose(0, 1)  # (layers, sentences, width)
        inputs = PackedSequence(self.embedding(steps.inputs), steps.sizes)
        with no_half_precision(state):
            outputs, _ = self.decoder(inputs, state.contiguous())
        return self.output(self.dropout(take(outputs.data, steps.kept))), 0.0

    def start(self, vectors: Tensor) -> Tensor:
        return vectors

    def _map(self, x: Tensor, name: str) -> Tensor:
        return F.linear(x, getattr(self.decoder, f"weight_{name}"), getattr(self.decoder, f"bias_{name}"))

    def input_gates(self, x: Tensor, layer: int = 0) -> Tensor:
        return self._map(x, f"ih_l{layer}")

    def _state_gates(self, state: Tensor, layer: int, rows: Tensor) -> Tensor:
        return self._map(take(state, rows), f"hh_l{layer}")

    def advance(self, gates: Tensor, state: Tensor, parents: Tensor) -> tuple[Tensor, Tensor]:
        outputs: list[Tensor] = []
        for layer, old in enumerate(state.chunk(self.decoder.num_layers, dim=1)):
            from_input = self.input_gates(outputs[-1], layer) if layer else gates
            from_state = once_each(partial(self._state_gates, old, layer), parents, self.plain)
            outputs.append(gru_cell(from_input, from_state, take(old, parents)))
        return outputs[-1], torch.cat(outputs, 1)


class GRUCaptioner(TextModel):
    """The Yoga model: each layer of a bidirectional GRU over poses starts the matching decoder layer."""

    def __init__(
        self,
        vocab_size: int,
        feature_width: int = 51,
        width: int = 768,
        layers: int = 2,
        dropout: float = 0.0,
        plain: bool = False,
    ) -> None:
        super().__init__(vocab_size, width, layers, dropout, plain)
        self.encoder = nn.GRU(feature_width, width // 2, layers, dropout=self.decoder.dropout, bidirectional=True)

    def encode(self, scenes: Scenes) -> Tensor:
        order, live = longest_first(scenes["rows"])
        frames = number(within(scenes["rows"]))[order].T[live]  # each clip's first frame, then each one's second...
        frames, back = send_all(scenes["features"], frames, order.argsort())
        with no_half_precision(frames):
            _, final = self.encoder(PackedSequence(take(scenes["features"], frames), live.sum(1)))
        vectors = final.transpose(0, 1).flatten(1)  # (2 * layers, clips, width / 2) to (clips, layers * width)
        return take(vectors, back)


# 3. VLTinT, and with Mish CLearViD: one sentence for each event of a video.
#
# CLearViD's section 3.1 only sketches the network, so the equations are those of the released VLTinT.
# LN is layer normalisation, D is dropout, and each W is a linear map of its own.

PAD, CLS, SEP, VID, BOS, EOS, UNK = range(7)
Dropout = nn.Dropout


def activation(mish: bool, usual: type[nn.Module]) -> nn.Module:
    """CLearViD, Eq. 3: Mish(x) = x tanh(ln(1 + e^x)), in place of every ReLU and GELU."""
    return nn.Mish() if mish else usual()


def layer_norm(width: int) -> nn.LayerNorm:
    return nn.LayerNorm(width, eps=1e-12)


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """(positions, width / 2, 2): the sine and cosine at each frequency."""
    angles = positions[..., None] * 10000 ** (-torch.arange(0, width, 2, device=positions.device) / width)
    return torch.stack([angles.sin(), angles.cos()], -1)


class Proj(nn.Module):
    """Proj(x) = LN(ReLU(W D(LN(x))))."""

    def __init__(self, width_in: int, width: int, dropout: float, mish: bool) -> None:
        super().__init__()
        self.norm_in = layer_norm(width_in)
        self.dropout = Dropout(dropout)
        self.linear = nn.Linear(width_in, width)
        self.norm_out = layer_norm(width)
        self.activation = activation(mish, nn.ReLU)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm_out(self.activation(self.linear(self.dropout(self.norm_in(x)))))


class Add(nn.Module):
    """Add(y, x) = LN(x + D(W y))."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.linear = nn.Linear(width, width)
        self.dropout = Dropout(dropout)
        self.norm = layer_norm(width)

    def forward(self, y: Tensor, x: Tensor, first: nn.Linear | None = None) -> Tensor:
        """`first` is a map to apply to y beforehand."""
        y = y if first is None else first(y)
        return self.norm(x + self.dropout(self.linear(y)))


class Attention(nn.Module):
    """Attn = D(softmax(q k / sqrt(head width))) v, with query, key and value maps and no output map."""

    def __init__(self, width: int, heads: int, dropout: float, bias: bool = True) -> None:
        super().__init__()
        self.query = nn.Linear(width, width, bias)
        self.key = nn.Linear(width, width, bias)
        self.value = nn.Linear(width, width, bias)
        self.heads = heads
        self.dropout = Dropout(dropout)

    def forward(
        self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, scale: float | None = None
    ) -> Tensor:
        """Attend with inputs already mapped, each (sets, members, width). The mask is (sets, queries, keys)."""
        q, k, v = (x.unflatten(-1, (self.heads, -1)).transpose(1, 2) for x in (q, k, v))  # (sets, heads, members, *)
        if mask is not None and mask.dim() == 3:
            mask = mask[:, None]
        dropout = self.dropout.p if self.training else 0.0
        return F.scaled_dot_product_attention(q, k, v, mask, dropout, scale=scale).transpose(1, 2).flatten(2)


class Block(nn.Module):
    """The parts of FF(Add(Attn(X), X)), which a Pool and a layer's inner transformer share."""

    def __init__(self, width: int, heads: int, dropout: float, mish: bool) -> None:
        super().__init__()
        self.attn = Attention(width, heads, dropout)
        self.attn_add = Add(width, dropout)
        self.ff_in = nn.Linear(width, width)
        self.ff_add = Add(width, dropout)
        self.activation = activation(mish, nn.GELU)

    def feed_forward(self, x: Tensor) -> Tensor:
        """FF(x) = Add(GELU(W x), x)."""
        return self.ff_add(self.activation(self.ff_in(x)), x)


def hard_selection(norms: Tensor, real: Tensor) -> Tensor:
    """HAM's choice: the members whose softmax of |query + member| is at least 1 / size. Both are (sets, size)."""
    shares = norms.masked_fill(~real, -math.inf).softmax(1)
    return shares >= 1 / real.sum(1, keepdim=True) - 1e-6


class Pool(Block):
    """Pool(X) = the mean over the members of the set X of FF(Add(W Attn(X), X)). An empty set gives zero."""

    plain = False

    def __init__(self, width: int, heads: int, dropout: float, mish: bool) -> None:
        super().__init__(width, heads, dropout, mish)
        self.attn_out = nn.Linear(width, width)

    def forward(self, x: Tensor, sets: Tensor | SetLayout, query: Tensor | None = None) -> Tensor:
        """x is (rows, width). `sets` lists each set's rows of x, padded with -1, or is their layout.

        Returns (sets, width). With a `query` of that shape, only the members of HAM's hard selection count.
        """
        layout = Sets(sets, len(x), self.plain or not x.is_cpu) if isinstance(sets, Tensor) else sets
        if layout.empty:
            return x.new_zeros(layout.count, x.size(1))
        x = layout.used(x)
        members = layout.members(x)  # (members of all sets, width)
        if query is not None:
            layout = layout.selected(hard_selection, (members + layout.of_each_member(query)).detach().norm(dim=1))
        attended = layout.attend(self.attn, x)
        y = self.feed_forward(self.attn_add(self.attn_out(attended), members))
        return layout.mean(y).to(x.dtype)


class TinTLayer(Block):
    """The inner transformer over an event's slots, then the outer one over each slot's earlier events.

    For event t and slot p:

        H_t = FF(Add(Attn(X), X))                               inner
        Z_t[p] = Pool({H_1[p], ..., H_t-1[p]})                  memory
        output[p] = Add(Pool({H_t[p], Z_t[p]}), H_t[p])         outer
    """

    def __init__(self, width: int, heads: int, dropout: float, mish: bool, hard_selection: bool) -> None:
        super().__init__(width, heads, dropout, mish)
        self.memory_pool = Pool(width, heads, dropout, mish)
        self.outer_pool = Pool(width, heads, dropout, mish)
        self.outer_add = Add(width, dropout)
        self.hard_selection = hard_selection

    def forward(self, x: Tensor, attended: Tensor, history: Tensor | Sets, wanted: Tensor | None = None) -> Tensor:
        """x and `attended`, Attn(X), are (slots, width). Returns the output at the `wanted` slots, or at all.

        A row of `history` lists the same slot in earlier events. As a layout, it has the wanted slots' rows alone.
        """
        inner = self.feed_forward(self.attn_add(attended, x))
        h = inner if wanted is None else take(inner, wanted)
        earlier = history[wanted] if isinstance(history, Tensor) and wanted is not None else history
        z = self.memory_pool(inner, earlier, h if self.hard_selection else None)
        return self.outer_add(self.outer_pool(torch.cat([h, z]), SideBySide(len(h), 2)), h)


class Head(nn.Module):
    """logits = W LN(GELU(W x))."""

    def __init__(self, width: int, vocab_size: int, mish: bool) -> None:
        super().__init__()
        self.linear = nn.Linear(width, width)
        self.activation = activation(mish, nn.GELU)
        self.norm = layer_norm(width)
        self.out = nn.Linear(width, vocab_size)

    def forward(self, x: Tensor) -> Tensor:
        return self.out(self.norm(self.activation(self.linear(x))))


def earlier_words(tokens: Tensor, keep: Tensor) -> tuple[Tensor, Tensor]:
    """For each kept token: its sentence's tokens, and a mask of the distinct other words that came before it."""
    sentence, place = keep.nonzero(as_tuple=True)
    words = tokens[sentence]
    first_use = ~(tokens[:, :, None] == tokens[:, None]).tril(-1).any(2)
    return words, within(place, tokens.size(1)) & first_use[sentence] & (words != tokens[keep][:, None])


def unlikelihood_term(probabilities: Tensor, is_earlier: Tensor) -> Tensor:
    """-sum of ln(1 - p(c)) over the earlier words c. Both are (tokens, longest)."""
    penalty = -(1 - probabilities).clamp(min=1e-5).log()
    return (penalty * send(is_earlier, penalty)).sum(1)


class ParagraphCaptioner(Captioner):
    """The tokens, losses and greedy choice that all video models share."""

    def __init__(self, label_smoothing: float, unlikelihood: float) -> None:
        super().__init__()
        self.label_smoothing = label_smoothing  # epsilon of CLearViD, section 4.2
        self.unlikelihood = unlikelihood  # lambda of that section

    @staticmethod
    def vocabulary(words: Sequence[str]) -> list[str]:
        return ["<pad>", "<cls>", "<sep>", "<vid>", "<start>", "<end>", "<unk>", *words]

    def initialise(self) -> None:
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Embedding):
                nn.init.normal_(module.weight, std=0.02)
            if isinstance(module, nn.Linear) and module.bias is not None:
                nn.init.zeros_(module.bias)

    def token_loss(self, logits: Tensor, tokens: Tensor, keep: Tensor) -> Tensor:
        """KL(smoothed target || p) + lambda * unlikelihood, for each kept token."""
        logp = logits.log_softmax(1)  # (tokens, vocabulary)
        words, is_earlier = earlier_words(tokens, keep)
        words, is_earlier = send_all(logp, torch.cat([tokens[keep][:, None], words], 1), is_earlier)
        picked = logp.gather(1, words)  # the true word first

        on_true = 1 - self.label_smoothing
        on_other = self.label_smoothing / (logp.size(1) - 1)
        loss = -(on_true - on_other) * picked[:, 0]
        if on_other:
            target_entropy = -on_true * math.log(on_true) - self.label_smoothing * math.log(on_other)
            loss = loss - on_other * logp.sum(1) - target_entropy
        if self.unlikelihood:
            loss = loss + self.unlikelihood * unlikelihood_term(picked[:, 1:].exp(), is_earlier)
        return loss

    @staticmethod
    def choose(logits: Tensor) -> Tensor:
        """The likeliest token other than the unknown word, on the CPU."""
        logits[:, UNK] = -math.inf
        return logits.argmax(1).cpu()

    @staticmethod
    def until_end(words: Tensor) -> list[list[int]]:
        return [row[: row.index(EOS)] if EOS in row else row for row in words.tolist()]

    @staticmethod
    def video_tokens(rows: Tensor, width: int) -> Tensor:
        """CLS, a VID for each row, SEP and padding, for each event."""
        tokens = torch.where(within(rows + 1, width), VID, PAD).scatter(1, rows[:, None] + 1, SEP)
        return tokens.index_fill(1, torch.tensor([0]), CLS)


class VLTinT(ParagraphCaptioner):
    """The released VLTinT network. With `mish`, CLearViD's.

    An event has `video_slots` slots for CLS, its rows, SEP and padding, then slots for its text.
    States are (slots, width): the slots that a `Slots` layout computes, event after event.

    A `people_width` or `sentence_width` of 0, or `scene_words=False`, leaves that part out.
    `share_word_dropout` projects each distinct scene word once a batch, so that in training all
    its occurrences share one dropout mask; the released program draws a mask for each.

    The rest is not in the released network, and is off by default. `memory_events` limits a slot's
    memory to that many earlier events. Decoding takes `repeat_penalty` off the logit of each word
    that the sentence already has, and adds `length_pull` * (words so far - `usual_words`) to the end token's.
    """

    def __init__(
        self,
        vocab_size: int,
        feature_width: int = 2048,
        people_width: int = 2048,
        scene_words: bool = True,
        sentence_width: int = 512,
        width: int = 768,
        layers: int = 3,
        heads: int = 12,
        word_width: int = 512,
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
        plain: bool = False,
    ) -> None:
        super().__init__(label_smoothing, unlikelihood)
        self.video_slots = video_slots
        self.vl_weight = vl_weight
        self.hard_selection = hard_selection
        self.share_word_dropout = share_word_dropout
        self.memory_events = memory_events
        self.repeat_penalty = repeat_penalty
        self.length_pull = length_pull
        self.usual_words = usual_words
        self.plain = plain

        block = (width, heads, dropout, mish)
        self.word_table = nn.Embedding(vocab_size, word_width)
        self.word_proj = Proj(word_width, width, dropout, mish)
        self.environment_proj = Proj(feature_width, width, dropout, mish)
        self.person_proj = Proj(people_width, width, dropout, mish) if people_width else None
        self.people_pool = Pool(*block) if people_width else None
        self.words_pool = Pool(*block) if scene_words else None
        self.fusion_pool = Pool(*block)
        self.type_table = nn.Embedding(2, width)
        self.input_norm = layer_norm(width)
        self.dropout = Dropout(dropout)
        self.layers = nn.ModuleList(TinTLayer(*block, hard_selection) for _ in range(layers))
        self.head = Head(width, vocab_size, mish)
        self.vl_map = nn.Linear(width, sentence_width, bias=False) if sentence_width else None
        self.vl_scale = nn.Parameter(torch.tensor(math.log(1 / 0.07))) if sentence_width else None
        for pool in self._all(Pool):
            pool.plain = plain
        self.initialise()

    def _all(self, kind: Any) -> list[Any]:
        return [module for module in self.modules() if isinstance(module, kind)]

    def initialise(self) -> None:
        super().initialise()
        for pool in self._all(Pool):
            for linear in (pool.attn.query, pool.attn.key, pool.attn.value):
                nn.init.xavier_uniform_(linear.weight)

    # The encoder

    def word_vectors(self, ids: Tensor) -> Tensor:
        """Word(t) = Proj(table[t])."""
        return self.word_proj(self.word_table(send(ids, self.word_table.weight)))

    def fuse(self, scenes: Scenes, row: Tensor) -> Tensor:
        """f = Pool({e, a, l}) for some video slots: (slots, width).

        `row` is each slot's row of the features. CLS, SEP and padding have -1: a zero vector and empty sets.
        """

        features = scenes["features"]

        def sets(by_row: Tensor, rows: int) -> Sets:
            return Sets(take(F.pad(by_row, (0, 0, 1, 0), value=-1), row + 1), rows, self.plain or not features.is_cpu)

        layouts = {}
        ids = row[:0]
        if self.people_pool is not None and "people" in scenes:
            layouts["people"] = sets(number(within(scenes["people_per_row"])), len(scenes["people"]))
        if self.words_pool is not None:
            ids, places = listed_words(scenes["scene_words"], self.share_word_dropout or not self.training)
            layouts["words"] = sets(places, len(ids))
        ids, after_nothing = send_all(features, ids, row + 1, layouts=list(layouts.values()))

        environment = self.environment_proj(take(F.pad(features, (0, 0, 1, 0)), after_nothing))  # e = Proj(its vector)
        query = environment if self.hard_selection else None
        parts = [environment]
        if self.people_pool is not None and "people" not in scenes:  # nobody is in any of these videos
            parts.append(torch.zeros_like(environment))
        elif self.people_pool is not None and self.person_proj is not None:  # a = Pool({Proj(person vector)})
            parts.append(self.people_pool(self.person_proj(scenes["people"]), layouts["people"], query))
        if self.words_pool is not None:  # l = Pool({Word(scene word)})
            parts.append(self.words_pool(self.word_vectors(ids), layouts["words"], query))
        return self.fusion_pool(torch.cat(parts), SideBySide(len(row), len(parts)))

    def inputs(self, ids: Tensor, positions: Tensor, fused: Tensor | float = 0.0) -> Tensor:
        """D(LN(Word(token) + type + position + f)), where f is 0 on text slots: (slots, width)."""
        words = self.word_vectors(ids)
        positions = send(positions, words)
        types = self.type_table((positions >= self.video_slots).long())
        x = words + types + sinusoids(positions, words.size(1)).flatten(1)
        return self.dropout(self.input_norm(x + fused))

    def _video_slots(self, scenes: Scenes) -> tuple[Slots, Tensor, Tensor]:
        """The layout, the tokens as (events, slots), and f for each computed slot."""
        slots = Slots.of_lengths(scenes["rows"] + 2, scenes["events"], self.plain)
        ids = self.video_tokens(scenes["rows"], slots.live.size(1))
        return slots, ids, self.fuse(scenes, number(ids == VID)[slots.live])

    def _video_inputs(self, scenes: Scenes) -> tuple[Tensor, Slots]:
        slots, ids, fused = self._video_slots(scenes)
        ids, positions = send_all(fused, ids[slots.live], slots.positions, layouts=[slots])
        return self.inputs(ids, positions, fused), slots

    # The decoder

    def run_layers(self, x: Tensor, slots: Slots, visible: Tensor, wanted: Tensor) -> Tensor:
        """The final states of the `wanted` slots. `visible` is the (events, queries, keys) mask."""
        layers: list[TinTLayer] = self._all(TinTLayer)
        memories = slots.memories(self.memory_events, len(layers), None if self.plain else wanted, self.plain, x)
        [wanted] = send_all(x, wanted, layouts=memories)
        for layer, memory in zip(layers, memories, strict=True):
            attended, _, _ = slots.attend(layer.attn, x, visible)
            if layer is layers[-1] and not self.plain:  # nothing reads the last layer's other outputs
                return layer(x, attended, memory, wanted)
            x = layer(x, attended, memory)
        return take(x, wanted)

    def text_states(
        self, scenes: Scenes, tokens: Tensor, lengths: Tensor, keep: Tensor
    ) -> tuple[Tensor, Tensor | float]:
        """The final states of the slots that predict the kept tokens, and the VL loss."""
        video, video_ids, fused = self._video_slots(scenes)
        text = Slots.of_lengths(reach(keep), scenes["events"], self.plain, real_lengths=lengths + 1)
        text_ids = F.pad(tokens * within(lengths, tokens.size(1)), (1, 0), value=BOS)[:, : text.live.size(1)]
        slots = video.followed_by(text)
        first_text = video.live.size(1)
        ids, positions, video_row = send_all(
            fused,
            torch.cat([video_ids, text_ids], 1)[slots.live],
            slots.positions + (slots.positions >= first_text) * (self.video_slots - first_text),
            F.pad(video.rows + 1, (0, text.live.size(1)))[slots.live],  # counted from 1, with 0 on text slots
            layouts=[slots, video],
        )
        x = self.inputs(ids, positions, take(F.pad(fused, (0, 0, 1, 0)), video_row))

        # Every slot sees the video. Text also sees the text up to itself. Nothing sees padding.
        slot = torch.arange(slots.live.size(1), device=x.device)
        visible = slots.keys[:, None] & ((slot < first_text) | (slot <= slot[:, None]))

        text_rows = slots.rows[:, first_text:][keep[:, : text.live.size(1)]]
        if self.vl_map is None or not self.vl_weight or "sentence_vectors" not in scenes:
            return self.run_layers(x, slots, visible, text_rows), 0.0
        video_rows = slots.rows[:, :first_text][video.real]
        x = self.run_layers(x, slots, visible, torch.cat([text_rows, video_rows]))
        vl_loss = self.vl_loss(video.event_means(x[len(text_rows) :]), scenes["sentence_vectors"])
        return x[: len(text_rows)], self.vl_weight * vl_loss / int(lengths.sum())

    def vl_loss(self, events: Tensor, sentences: Tensor) -> Tensor:
        """The cross-entropy of each row of S_ij = exp(rho) v_i . s_j against the diagonal, summed over the events."""
        assert self.vl_map is not None
        assert self.vl_scale is not None
        v = F.normalize(self.vl_map(events), dim=1)
        s = F.normalize(sentences, dim=1)
        similarity = self.vl_scale.exp() * v @ s.T
        return -full_precision(similarity).log_softmax(1).trace()

    def predict(self, scenes: Scenes, tokens: Tensor, lengths: Tensor, keep: Tensor) -> tuple[Tensor, Tensor | float]:
        x, vl_loss = self.text_states(scenes, tokens, lengths, keep)
        return self.head(x), vl_loss

    def encode(self, scenes: Scenes) -> Tensor:
        x, video = self._video_inputs(scenes)
        return video.event_means(self.run_layers(x, video, video.keys[:, None], video.rows[video.real]))

    # Decoding

    def word_scorer(self, scenes: Scenes) -> Callable[[Tensor, Tensor], Tensor]:
        """From the final states of the events that a mask marks, to their next words' logits."""
        return lambda x, speaking: self.head(x)

    def _penalised(self, logits: Tensor, said: Tensor) -> Tensor:
        """`said` is (sentences, words so far). Draws come from the model's own distribution, with no penalties."""
        if self._draws is not None:
            return self.perturbed(logits)
        if self.length_pull:
            logits[:, EOS] += self.length_pull * (said.size(1) - self.usual_words)
        if self.repeat_penalty:
            said = send(said, logits)
            logits.scatter_(1, said, logits.gather(1, said) - self.repeat_penalty)
        return logits

    @torch.no_grad()
    def generate(self, scenes: Scenes, beam: int = 1, max_length: int = 21) -> list[list[int]]:
        """Greedy decoding, whatever the beam.

        A text slot reads only the same slot of earlier events, so all events decode together, word by word.
        """
        video_x, video = self._video_inputs(scenes)
        cache = SlotCache(self._all(TinTLayer), video_x, video, self.memory_events, max_length, self.plain)
        word_scores = self.word_scorer(scenes)
        words = torch.full((len(video.real), max_length + 1), PAD)
        words[:, 0] = BOS
        speaking = torch.ones(len(words), dtype=torch.bool)
        just_spoke = speaking  # whether the word in slot t is real: the end token is, and what follows is padding
        for t in range(max_length):
            active = cache.events_needed(speaking)
            x = self.inputs(*send_all(video_x, words[active, t], torch.full_like(active, self.video_slots + t)))
            logits = word_scores(cache.next_states(x, just_spoke, speaking), speaking)
            words[speaking, t + 1] = self.choose(self._penalised(logits, words[speaking, 1 : t + 1]))
            just_spoke = speaking
            speaking = speaking & (words[:, t + 1] != EOS)
            if not speaking.any():
                break
        return self.until_end(words[:, 1:])


# 4. The image encoder


class ResNet(nn.Module):
    """A frozen ResNet that gives the spatial mean of its last block, for RGB images in [0, 1].

    Its shape is read from weights with torchvision's or timm's names, which covers ResNet-18 to
    -152, wide ResNets and ResNeXts. Each batch normalisation is folded into its convolution.
    `mean` and `deviation` are those that its pixels were standardised with; the defaults are ImageNet's.
    """

    def __init__(
        self,
        weights: Mapping[str, Tensor],
        mean: Sequence[float] = (0.485, 0.456, 0.406),
        deviation: Sequence[float] = (0.229, 0.224, 0.225),
    ) -> None:
        super().__init__()
        self.mean = mean
        self.deviation = deviation
        unused = {key.rpartition(".")[0] for key in weights} - {"fc"}

        def conv(name: str, norm: str, channels: int, stride: int = 1) -> nn.Conv2d:
            kernel = weights[f"{name}.weight"]
            gain = weights[f"{norm}.weight"] / (weights[f"{norm}.running_var"] + 1e-5).sqrt()
            bias = weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]
            size = kernel.size(2)
            layer = nn.Conv2d(channels, len(kernel), size, stride, size // 2, groups=channels // kernel.size(1))
            layer.load_state_dict({"weight": kernel * gain[:, None, None, None], "bias": bias})
            unused.difference_update((name, norm))
            return layer

        self.stem = conv("conv1", "bn1", 3, 2)
        self.branches = nn.ModuleList()
        self.shortcuts = nn.ModuleList()
        self.width = self.stem.out_channels
        blocks = {tuple(key.split(".")[:2]) for key in weights if key.startswith("layer")}
        for stage, index in sorted(blocks, key=lambda block: (block[0], int(block[1]))):
            at = f"{stage}.{index}"
            stride = 2 if index == "0" and stage != "layer1" else 1
            if f"{at}.downsample.0.weight" in weights:
                self.shortcuts.append(conv(f"{at}.downsample.0", f"{at}.downsample.1", self.width, stride))
            else:
                self.shortcuts.append(nn.Identity())
            strides = (1, stride, 1) if f"{at}.conv3.weight" in weights else (stride, 1)
            layers: list[nn.Module] = []
            for k, own_stride in enumerate(strides, 1):
                layer = conv(f"{at}.conv{k}", f"{at}.bn{k}", self.width, own_stride)
                layers += [layer, nn.ReLU(inplace=True)]
                self.width = layer.out_channels
            self.branches.append(nn.Sequential(*layers[:-1]))
        if unused:
            raise KeyError(min(unused))
        self.eval().requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        mean = images.new_tensor(self.mean)[:, None, None]
        deviation = images.new_tensor(self.deviation)[:, None, None]
        x = ((images - mean) / deviation).contiguous(memory_format=torch.channels_last)
        x = F.max_pool2d(self.stem(x).relu_(), 3, 2, 1)
        for branch, shortcut in zip(self.branches, self.shortcuts, strict=True):
            x = (branch(x) + shortcut(x)).relu_()
        return x.mean((2, 3))


# 5. Layouts and speed-ups. docs/performance.md says what they give.


def longest_first(lengths: Tensor) -> tuple[Tensor, Tensor]:
    """The order that sorts the sequences that are not empty, and the (time, sequence) mask of their steps."""
    order = lengths.argsort(descending=True, stable=True)[: int((lengths > 0).sum())]
    return order, within(lengths[order]).T.contiguous()


class Layout:
    """Indices that are worked out on the CPU. `send_all` moves those named in `on_device` with one upload."""

    on_device: tuple[str, ...] = ()


class TimeSteps(Layout):
    """A batch of sentences laid out by time step. Each stops at its last kept token, or if `plain` runs to the end."""

    on_device = ("order", "inputs", "words", "word_places", "kept", "kept_sentences", "own")

    def __init__(self, tokens: Tensor, keep: Tensor, plain: bool) -> None:
        self.order, self.live = longest_first(reach(torch.ones_like(keep) if plain else keep))
        self.sizes = self.live.sum(1)  # (time,): sentences at each step, which are the first of `order`
        shifted = F.pad(tokens, (1, 0))[self.order, : len(self.live)]  # the start token, then the words
        self.inputs = shifted.T[self.live]  # (all steps,): the word that each reads
        self.words, self.word_places = self.inputs.unique(return_inverse=True)
        places = torch.zeros_like(tokens)
        places[self.order, : len(self.live)] = number(self.live).T
        self.kept = places[keep]  # which of all the steps predict the kept tokens, in reading order
        self.kept_sentences = keep.nonzero()[:, 0]
        self.own = self.order[:0]
        self.own_counts = [0] * len(self.sizes)

    def by_word(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        """function(inputs), computed once for each distinct word, whose uses so share any random draws."""
        return take(function(self.words), self.word_places)

    def choose_own_words(self, chance: float) -> None:
        """Toss scheduled sampling's coin for every step but the first."""
        chosen = self.live & (torch.rand(self.live.shape) < chance)
        chosen[0] = False
        self.own = chosen.nonzero()[:, 1]
        self.own_counts = chosen.sum(1).tolist()

    def own_rows(self) -> Sequence[Tensor]:
        """For each time step, the rows that read their own word."""
        return self.own.split(self.own_counts)


def once_each(function: Callable[[Tensor], Tensor], index: Tensor, plain: bool) -> Tensor:
    """function(index), computed once for each distinct parent."""
    if plain or not index.is_cpu:  # on a GPU, finding the distinct ones would wait for it
        return function(index)
    distinct, inverse = index.unique(return_inverse=True)
    return take(function(distinct), inverse)


def tabled(function: Callable[[Tensor], Tensor], vocabulary: Tensor) -> Callable[[Tensor], Tensor]:
    """A function of words, computed beforehand for the whole vocabulary."""
    table = function(vocabulary)
    return lambda words: table.index_select(0, words)


def _is_bare(layer: object, kind: type[nn.Module]) -> bool:
    """Whether it is torch's own layer of that kind, with no hooks, and so does only what its weights say."""
    if type(layer) is not kind:
        return False
    assert isinstance(layer, nn.Module)
    return not (layer._forward_hooks or layer._forward_pre_hooks or layer._backward_hooks)


def on_few_rows(layer: nn.Linear, x: Tensor) -> Tensor:
    """layer(x), computed as W x' rather than x W', which for a dozen rows can be twice as fast."""
    if not _is_bare(layer, nn.Linear) or layer.bias is None:
        return layer(x)
    return torch.addmm(layer.bias[:, None], layer.weight, x.T).T


def in_loop(layer: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """The same layer, for use at many time steps.

    Autograd would make a whole weight gradient at each use and add them up. This collects each use's
    input and output gradient, and makes one. It knows nothing of what surrounds the layer. Anything
    but torch's own Linear or Embedding, with no options or hooks, is left to autograd.
    """
    is_linear = _is_bare(layer, nn.Linear)
    is_embedding = _is_bare(layer, nn.Embedding) and "=" not in repr(layer)  # which names any option that is set
    if not (is_linear or is_embedding) or not torch.is_grad_enabled():
        return layer
    assert isinstance(layer, nn.Linear | nn.Embedding)
    uses: dict[object, tuple[Tensor, Tensor]] = {}
    bias = getattr(layer, "bias", None)
    link = _OneGradient.apply(layer.weight, bias, uses)
    bias = None if bias is None else bias.detach()
    weight = layer.weight.detach()
    if is_linear and torch.amp.is_autocast_available(weight.device.type):
        kind = weight.device.type
        weight = weight.to(torch.get_autocast_dtype(kind)) if torch.is_autocast_enabled(kind) else weight

    def call(x: Tensor) -> Tensor:
        y = F.linear(x, weight, bias) if is_linear else F.embedding(x, weight)
        return _NoteUse.apply(y, x.detach(), link, uses)

    return call


class _NoteUse(torch.autograd.Function):
    """Passes y through, and notes the gradient that reaches it. `link` makes _OneGradient wait for that."""

    @staticmethod
    def forward(ctx: Any, y: Tensor, x: Tensor, link: Tensor, uses: dict[object, tuple[Tensor, Tensor]]) -> Tensor:
        ctx.save_for_backward(x)
        ctx.uses = uses
        ctx.key = object()
        return y.view_as(y)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        ctx.uses[ctx.key] = (*ctx.saved_tensors, *gradients)
        return gradients[0], None, None, None


class _OneGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, bias: Tensor | None, uses: dict[object, tuple[Tensor, Tensor]]) -> Tensor:
        ctx.set_materialize_grads(False)
        ctx.shape = weight.shape
        ctx.uses = uses
        return weight.new_empty(0)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *_: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        if not ctx.uses:
            return None, None, None
        gradient = torch.cat([gradient.flatten(0, -2) for _, gradient in ctx.uses.values()])
        inputs = [x for x, _ in ctx.uses.values()]
        ctx.uses.clear()
        if not inputs[0].is_floating_point():  # an embedding's
            words = torch.cat([x.flatten() for x in inputs])
            return gradient.new_zeros(ctx.shape).index_add_(0, words, gradient), None, None
        rows = torch.cat([x.flatten(0, -2) for x in inputs]).to(gradient.dtype)
        return gradient.T @ rows, gradient.sum(0) if ctx.needs_input_grad[1] else None, None


class _Depth(NamedTuple):
    parents: Tensor  # (nodes,): each node's parent, at the depth before
    words: Tensor  # (nodes,): the word that it reads
    sentences: Tensor  # the sentences that are this long
    nodes: Tensor  # the node of each of those
    targets: Tensor  # and its next word


class PrefixTree:
    """Sentences that begin alike share those steps. Without `share`, each has its own."""

    def __init__(self, tokens: Tensor, lengths: Tensor, share: bool) -> None:
        inputs = F.pad(tokens, (1, 0))
        node = torch.zeros(len(tokens), dtype=torch.long)
        self.depths = []
        for depth in range(int(lengths.max())):
            live = (lengths > depth).nonzero()[:, 0]
            owner = torch.zeros_like(live) if share else live
            keys = torch.stack([node[live], inputs[live, depth], owner], 1)
            nodes, place = keys.unique(dim=0, return_inverse=True)
            node[live] = place
            self.depths.append(_Depth(nodes[:, 0], nodes[:, 1], live, node[live], tokens[live, depth]))
        self.widest = max(len(depth.words) for depth in self.depths)

    def score(self, step: Step, state: Tensor) -> Tensor:
        """Each sentence's log-probability from each of some scenes' states: (sentences, scenes)."""
        count = len(state)
        scene = torch.arange(count, device=state.device)
        total = torch.zeros(len(self.depths[0].sentences), count, device=state.device)
        for on_cpu in self.depths:
            depth = _Depth(*(send(index, state) for index in on_cpu))
            parents = (count * depth.parents[:, None] + scene).flatten()
            logits, state = step(depth.words.repeat_interleave(count), state, parents)
            logp = logits.float().log_softmax(1).unflatten(0, (-1, count))  # (nodes, scenes, vocabulary)
            total[depth.sentences] += logp[depth.nodes, :, depth.targets]
        return total


def listed_words(scene_words: Tensor, once: bool) -> tuple[Tensor, Tensor]:
    """The words of a table that is padded with -1, or each distinct one `once`; and each cell's place among those."""
    known = scene_words >= 0
    ids = scene_words[known]
    places = number(known)
    if once:
        ids, places[known] = ids.unique(return_inverse=True)
    return ids, places


def mapped_rows(attn: Attention, x: Tensor, rows: Tensor) -> Sequence[Tensor]:
    """The queries, keys and values of some rows of x. Taking all three at once saves launches, and costs a copy."""
    mapped = [linear(x) for linear in (attn.query, attn.key, attn.value)]
    return [take(part, rows) for part in mapped] if x.is_cpu else take(torch.cat(mapped, 1), rows).chunk(3, -1)


class SetLayout(Layout):
    """How a Pool's `count` sets are laid out. Their members stand in one list, (members, width)."""

    count: int
    empty = False

    def used(self, x: Tensor) -> Tensor:
        """The rows of x that belong to some set. `members` and `attend` take these."""
        return x

    def members(self, x: Tensor) -> Tensor:
        return x

    def of_each_member(self, by_set: Tensor) -> Tensor:
        raise NotImplementedError

    def selected(self, choose: Callable[[Tensor, Tensor], Tensor], scores: Tensor) -> SetLayout:
        """The same, counting only the members that `choose` marks, given (sets, size) scores and real members."""
        raise NotImplementedError

    def attend(self, attn: Attention, x: Tensor) -> Tensor:
        """Attn(X) within each set, for each member."""
        raise NotImplementedError

    def mean(self, members: Tensor) -> Tensor:
        """(sets, width), with zero for an empty one."""
        raise NotImplementedError


class SideBySide(SetLayout):
    """Set i holds row i of each of several concatenated tensors, which needs no index."""

    def __init__(self, count: int, parts: int) -> None:
        self.count = count
        self.parts = parts

    def attend(self, attn: Attention, x: Tensor) -> Tensor:
        maps = (attn.query, attn.key, attn.value)
        q, k, v = (linear(x).unflatten(0, (self.parts, self.count)).transpose(0, 1) for linear in maps)
        return attn(q, k, v).transpose(0, 1).flatten(0, 1)

    def mean(self, members: Tensor) -> Tensor:
        return members.unflatten(0, (self.parts, self.count)).mean(0)


class Sets(SetLayout):
    """Any sets of rows. A row that several share goes through the query, key and value maps once.

    Attention runs on blocks of (sets, size). On a CPU there is a block for each size, which wastes no
    arithmetic. If `padded`, there is one block, which on a GPU takes fewer launches.
    """

    on_device = ("used_rows", "places", "owners", "sizes", "cell_members", "cell_rows", "member_cells", "real")

    def __init__(self, sets: Tensor, rows: int, padded: bool) -> None:
        self.count = len(sets)
        self.rows = rows
        sizes = (sets >= 0).sum(1)
        order = sizes.argsort(stable=True)[int((sizes == 0).sum()) :]  # the sets that are not empty
        real = sets[order] >= 0
        self.empty = not len(order)
        self.used_rows, self.places = sets[order][real].unique(return_inverse=True)
        self.owners = order.repeat_interleave(sizes[order])  # (members,): each one's set
        self.sizes = sizes.clamp(min=1)
        self.chosen: Tensor | None = None  # (members,): those that count, once a selection is made

        self.padded = padded and not real.all()
        distinct, counts = sizes[order].unique(return_counts=True)
        self.shapes = [tuple(real.shape)] if self.padded else list(zip(counts.tolist(), distinct.tolist(), strict=True))
        self.real = real if self.padded else real[:0]  # the padded block's cells that are members
        self.member_cells = self.real.flatten().nonzero()[:, 0]
        self.cell_members = number(self.real).flatten().clamp(min=0)
        self.cell_rows = self.places[self.cell_members]

    def used(self, x: Tensor) -> Tensor:
        return x if len(self.used_rows) == self.rows else take(x, self.used_rows)

    def members(self, x: Tensor) -> Tensor:
        return take(x, self.places)

    def of_each_member(self, by_set: Tensor) -> Tensor:
        return take(by_set, self.owners)

    def _blocks(self, cells: Tensor) -> list[Tensor]:
        parts = cells.split([count * size for count, size in self.shapes]) if len(self.shapes) > 1 else [cells]
        return [part.unflatten(0, shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def _listed(self, blocks: list[Tensor]) -> Tensor:
        cells = torch.cat([block.flatten(0, 1) for block in blocks]) if len(blocks) > 1 else blocks[0].flatten(0, 1)
        return take(cells, self.member_cells) if self.padded else cells

    def _masks(self, like: Tensor) -> Sequence[Tensor | None]:
        """The cells that count in each block, or None where all do."""
        if self.chosen is None:
            return [send(self.real, like)] if self.padded else [None] * len(self.shapes)
        if self.padded:
            return [take(self.chosen, self.cell_members).view(self.real.shape) & send(self.real, like)]
        return self._blocks(self.chosen)

    def selected(self, choose: Callable[[Tensor, Tensor], Tensor], scores: Tensor) -> Sets:
        blocks = self._blocks(take(scores, self.cell_members) if self.padded else scores)
        masks = [
            choose(block, torch.ones_like(block, dtype=torch.bool) if real is None else real)
            for block, real in zip(blocks, self._masks(scores), strict=True)
        ]
        layout = copy.copy(self)
        layout.chosen = self._listed(masks)
        return layout

    def attend(self, attn: Attention, x: Tensor) -> Tensor:
        rows = self.cell_rows if self.padded else self.places
        blocks = zip(*map(self._blocks, mapped_rows(attn, x, rows)), self._masks(x), strict=True)
        return self._listed([attn(q, k, v, None if mask is None else mask[:, None]) for q, k, v, mask in blocks])

    def mean(self, members: Tensor) -> Tensor:
        def sums(values: Tensor) -> Tensor:
            return values.new_zeros(self.count, values.size(1)).index_add_(0, send(self.owners, values), values)

        members = full_precision(members)
        if self.chosen is None:
            return sums(members) / send(self.sizes, members)[:, None]
        chosen = self.chosen[:, None].to(members.dtype)
        return sums(members * chosen) / sums(chosen).clamp(min=1)


def or_later(values: Tensor, events: Tensor) -> Tensor:
    """For each event, the largest value among it and the later events of its video."""
    real = within(events)
    by_video = values.new_zeros(real.shape).masked_scatter(real, values)
    return by_video.flip(1).cummax(1).values.flip(1)[real]


class Slots(Layout):
    """Which of VLTinT's slots are computed. Their states stand in one list, event after event."""

    on_device = ("keys", "cell_rows", "live_cells", "real_events")

    def __init__(self, live: Tensor, real: Tensor, events: Tensor) -> None:
        self.live = live  # (events, slots): computed
        self.real = real  # (events, slots): not padding
        self.events = events  # (videos,)
        self.rows = number(live)  # (events, slots): where each is in the list, or -1
        self.positions = live.nonzero()[:, 1]  # (list,): each one's slot
        self.keys = real  # the same, for attention
        self.cell_rows = self.rows.clamp(min=0)
        self.live_cells = live.flatten().nonzero()[:, 0]
        self.real_events = real.nonzero()[:, 0]

    @classmethod
    def of_lengths(cls, lengths: Tensor, events: Tensor, plain: bool, real_lengths: Tensor | None = None) -> Slots:
        """Each event needs its first `lengths` slots. If `plain`, all are padded to the longest.

        Memory reads an earlier event's slots, padding too. So otherwise an event computes the slots
        that it or a later event needs, and no others.
        """
        live = within(torch.full_like(lengths, int(lengths.max())) if plain else or_later(lengths, events))
        return cls(live, within(lengths if real_lengths is None else real_lengths, live.size(1)), events)

    def followed_by(self, other: Slots) -> Slots:
        """Each event's slots, then the other's."""
        return Slots(torch.cat([self.live, other.live], 1), torch.cat([self.real, other.real], 1), self.events)

    def history(self, most: int = 0) -> Tensor:
        """For each computed slot, the rows of that slot in its video's earlier events, latest first, padded with -1."""
        event = self.live.nonzero()[:, 0]
        events_before = within(self.events).nonzero()[:, 1]
        back = torch.arange(1, int(self.events.max()))[: most or None]
        found = self.rows[(event[:, None] - back).clamp(min=0), self.positions[:, None]]
        return found.masked_fill(back > events_before[event, None], -1)

    def memories(self, most: int, layers: int, wanted: Tensor | None, plain: bool, like: Tensor) -> list[Sets]:
        """For each layer, the layout of its slots' histories. The last layer's has the `wanted` slots alone."""
        history = self.history(most)
        padded = plain or not like.is_cpu
        if wanted is None:
            return [Sets(history, len(history), padded)] * layers
        earlier = self.memories(most, layers - 1, None, plain, like) if layers > 1 else []
        return [*earlier, Sets(history[wanted], len(history), padded)]

    def attend(self, attn: Attention, x: Tensor, visible: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Attn(X) within each event, as a list. Also returns the keys and values, (events, slots, width)."""
        q, k, v = mapped_rows(attn, x, self.cell_rows)
        return take(attn(q, k, v, visible).flatten(0, 1), self.live_cells), k, v

    def event_means(self, x: Tensor) -> Tensor:
        """From the states of the real slots, each event's mean: (events, width)."""
        sums = x.new_zeros(len(self.real), x.size(1)).index_add(0, send(self.real_events, x), x)
        return sums / send(self.keys, x).sum(1, keepdim=True)


class SlotCache:
    """For decoding, each layer's keys and values of the slots so far. Video slots never see text, so they run once."""

    def __init__(
        self, layers: list[TinTLayer], x: Tensor, video: Slots, memory_events: int, max_length: int, plain: bool
    ) -> None:
        self.layers = layers
        self.plain = plain
        self.events = video.events
        self.memory_events = memory_events
        self.real = video.real  # (events, slots so far)
        self.needed = torch.ones(len(video.real), dtype=torch.bool)  # the events that are still held
        self.keys = []
        self.values = []
        memories = video.memories(memory_events, 1, None, plain, x) if len(layers) > 1 else []
        send_all(x, layouts=memories)
        for layer in layers:
            attended, keys, values = video.attend(layer.attn, x, video.keys[:, None])
            self.keys.append(F.pad(keys, (0, 0, 0, max_length)))
            self.values.append(F.pad(values, (0, 0, 0, max_length)))
            if layer is not layers[-1]:
                x = layer(x, attended, memories[0])

    def events_needed(self, speaking: Tensor) -> Tensor:
        """Those that are speaking, or that have ended but still feed a later one's memory. The rest are let go."""
        needed = or_later(speaking.long(), self.events).bool()
        if not needed[self.needed].all():
            kept = needed[self.needed].nonzero()[:, 0]
            self.keys = [take(keys, kept) for keys in self.keys]
            self.values = [take(values, kept) for values in self.values]
            self.needed = needed
        return needed.nonzero()[:, 0]

    def next_states(self, x: Tensor, real: Tensor, speaking: Tensor) -> Tensor:
        """Add a slot to each needed event, from its input x. Returns the final states of the speaking ones."""
        self.real = torch.cat([self.real, real[:, None]], 1)
        seen = self.real.size(1)
        wanted = speaking[self.needed].nonzero()[:, 0]
        slots = Slots(self.needed[:, None], real[:, None], self.events)
        memories = slots.memories(self.memory_events, len(self.layers), wanted, self.plain, x)
        visible, wanted = send_all(x, self.real[self.needed, None], wanted, layouts=memories)
        for layer, keys, values, memory in zip(self.layers, self.keys, self.values, memories, strict=True):
            keys[:, seen - 1] = layer.attn.key(x)
            values[:, seen - 1] = layer.attn.value(x)
            attended = layer.attn(layer.attn.query(x)[:, None], keys[:, :seen], values[:, :seen], visible)[:, 0]
            x = layer(x, attended, memory, wanted if layer is self.layers[-1] else None)
        return x
