"""The captioners of both papers, their decoding, and the ResNet that feeds the image one.

This file stands alone and needs only torch.

    import torch
    from models import LSTMCaptioner

    model = LSTMCaptioner(vocab_size=100, feature_width=2048)
    scenes = {"features": torch.randn(2, 2048)}
    tokens, lengths = torch.tensor([[5, 8, 0], [7, 0, 0]]), torch.tensor([3, 2])
    losses, auxiliary = model(scenes, tokens, lengths)
    (losses.sum() / lengths.sum() + auxiliary).backward()
    print(model.eval().generate(scenes, beam=10))

A batch has one scene per sentence: an image, a pose clip, or one event of a video.

    tokens            (sentences, longest): word ids, then the end token, then zeros
    lengths           (sentences,): words plus one for the end token
    scenes["features"]          (all rows, width), the scenes' rows one after another
    scenes["rows"]              (sentences,): rows in each scene; poses and videos only
    scenes["events"]            (videos,): scenes in each video; videos only
    scenes["people"]            (all people, width), with scenes["people_per_row"]; optional
    scenes["scene_words"]       (all rows, k): word ids, or -1; optional
    scenes["sentence_vectors"]  (sentences, width), for the VL loss; optional

Floating-point tensors go on the model's device. Integer tensors stay on the CPU, where the
models work out what to compute, so a training step never waits for the GPU.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

Scenes = Mapping[str, Tensor]
Step = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]  # (words, states, parents) -> (logits, states)


def send(tensor: Tensor, like: Tensor) -> Tensor:
    """Move bookkeeping from the CPU to the device of `like`, without waiting."""
    return tensor.to(like.device, non_blocking=True)


def take(x: Tensor, index: Tensor) -> Tensor:
    """The rows of `x` at an index of any shape."""
    return x.index_select(0, send(index.flatten(), x)).unflatten(0, index.shape)


def within(lengths: Tensor, width: int = 0) -> Tensor:
    """A mask whose row i starts with lengths[i] true values."""
    return torch.arange(width or int(lengths.max())) < lengths[:, None]


def number(mask: Tensor) -> Tensor:
    """Count the true cells of a mask from 0, row by row; the others get -1."""
    return (mask.flatten().cumsum(0).view_as(mask) - 1).masked_fill(~mask, -1)


def reach(keep: Tensor) -> Tensor:
    """How many steps of each sentence must run to get to its last kept token."""
    return (keep * torch.arange(1, keep.size(1) + 1)).amax(1)


class Captioner(nn.Module):
    """What the training loop asks of a model."""

    learns = True  # false for a floor, which is given the training set to memorise instead
    reads_speech = False  # whether its vocabulary must hold the spoken words too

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
        """One vector for each scene."""
        raise NotImplementedError

    def set_epoch(self, epoch: int) -> None:
        """Follow any schedule that belongs to the model itself."""

    def set_noise(self, deviation: float) -> None:
        """Follow the noise curriculum on inputs that the model embeds itself. The unit is their deviation."""

    def token_loss(self, logits: Tensor, tokens: Tensor, keep: Tensor) -> Tensor:
        return F.cross_entropy(logits, send(tokens[keep], logits), reduction="none")

    def forward(
        self, scenes: Scenes, tokens: Tensor, lengths: Tensor, keep: Tensor | None = None
    ) -> tuple[Tensor, Tensor | float]:
        """Each token's loss, shaped like `tokens`, and the auxiliary loss.

        Tokens outside the mask `keep` get a loss of zero and cost no logits.
        """
        keep = within(lengths, tokens.size(1)) if keep is None else keep
        logits, auxiliary = self.predict(scenes, tokens, lengths, keep)
        return spread(self.token_loss(logits.float(), tokens, keep), keep), auxiliary

    @torch.no_grad()
    def score(self, scenes: Scenes, tokens: Tensor, lengths: Tensor) -> Tensor:
        """log P(token | scene, earlier tokens), shaped like `tokens`."""
        keep = within(lengths, tokens.size(1))
        logits, _ = self.predict(scenes, tokens, lengths, keep)
        return -spread(Captioner.token_loss(self, logits.float(), tokens, keep), keep)


def spread(values: Tensor, mask: Tensor) -> Tensor:
    places = send(mask.flatten().nonzero()[:, 0], values)
    return values.new_zeros(mask.numel()).index_copy(0, places, values).view(mask.shape)


class Average:
    """An exponential moving average of a model's weights, held in a copy of the model."""

    def __init__(self, model: Captioner, decay: float = 0.9999) -> None:
        self.model, self.decay = copy.deepcopy(model).eval().requires_grad_(False), decay
        self._mean: list[Tensor] = list(self.model.parameters())
        self._live: list[Tensor] = list(model.parameters())

    @torch.no_grad()
    def update(self, step: int) -> None:
        torch._foreach_lerp_(self._mean, self._live, 1 - min(self.decay, (1 + step) / (10 + step)))


# Recurrent captioners, for images and poses. Token 0 is start, end and padding; the last is unknown.


def beam_search(step: Step, state: Tensor, beam: int, max_length: int) -> list[list[int]]:
    """The best caption for each row of `state`, by summed log-probability with no length penalty.

    Each step keeps a scene's `beam` best extensions, and those that end are never extended.
    Scores only fall, so a hypothesis at or below its scene's best finished one is dropped at
    once, which changes no result. A beam of 1 is greedy decoding and may emit the unknown word.
    """
    n, device = len(state), state.device
    best = torch.full((n,), -math.inf, device=device)
    winners = torch.zeros(n, max_length, dtype=torch.long, device=device)
    scene, slot, words = torch.arange(n, device=device), winners[:, 0].clone(), winners[:, 0].clone()
    score, history = torch.zeros(n, device=device), winners.clone()
    parents = scene  # the row of `state` that each live hypothesis extends
    for t in range(max_length):
        logits, state = step(words, state, parents)
        logp = logits.float().log_softmax(1)
        if beam > 1:
            logp[:, -1] -= 1000
        k = min(beam, logp.size(1))
        top, top_words = logp.topk(k) if k > 1 else logp.max(1, keepdim=True)

        # Lay the live hypotheses out by scene, and take each scene's best extensions.
        totals, rows = best.new_full((n, beam, k), -math.inf), scene.new_zeros(n, beam)
        totals[scene, slot], rows[scene, slot] = score[:, None] + top, torch.arange(len(scene), device=device)
        total, pick = totals.flatten(1).topk(beam)
        parent = rows.gather(1, pick // k)
        history = history[parent]
        history[:, :, t] = top_words[parent, pick % k]

        ended = (history[:, :, t] == 0) | (t == max_length - 1)
        finished, which = total.masked_fill(~ended, -math.inf).max(1)
        better = finished > best
        winners[better], best = history[better, which[better]], torch.maximum(best, finished)

        scene, slot = (total > best[:, None]).nonzero(as_tuple=True)
        if not len(scene):
            break
        score, history, parents = total[scene, slot], history[scene, slot], parent[scene, slot]
        words = history[:, t]
    return [[word for word in caption if word] for caption in winners.tolist()]


def _by_time(lengths: Tensor) -> tuple[Tensor, Tensor]:
    """Order sequences longest first. Returns that order and the (time, sequence) mask of live steps."""
    order = lengths.argsort(descending=True, stable=True)[: int((lengths > 0).sum())]
    return order, within(lengths[order]).T.contiguous()


def _teacher_forcing(tokens: Tensor, keep: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Pack a batch by time: the sentence order, each step's size, the input words, and the kept tokens' places."""
    order, live = _by_time(reach(keep))
    places = torch.zeros_like(tokens)
    places[order, : len(live)] = number(live).T
    return order, live.sum(1), F.pad(tokens, (1, 0))[order, : len(live)].T[live], places[keep]


class RecurrentCaptioner(Captioner):
    """Decoding and retrieval for any model that reads one word at a time into one state vector."""

    embedding: nn.Embedding
    output: nn.Linear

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
        """A decoding step. With more rows to come than words, every word's gates are tabled first."""
        table = self.input_gates(self.embedding.weight) if expected_rows > self.embedding.num_embeddings else None

        def step(words: Tensor, state: Tensor, parents: Tensor) -> tuple[Tensor, Tensor]:
            gates = self.input_gates(self.embedding(words)) if table is None else table.index_select(0, words)
            used, parents = parents.unique(return_inverse=True)  # siblings share the product with their parent
            out, state = self.advance(gates, state[used], parents)
            return self.output(out), state

        return step

    @torch.no_grad()
    def generate(self, scenes: Scenes, beam: int = 1, max_length: int = 20) -> list[list[int]]:
        states = self.start(self.encode(scenes))
        step = self._stepper(len(states) * beam * max_length // 2)
        block = max(1, (8192 if states.is_cuda else 1024) // beam)
        return [caption for state in states.split(block) for caption in beam_search(step, state, beam, max_length)]

    @torch.no_grad()
    def score_pairs(self, vectors: Tensor, tokens: Tensor, lengths: Tensor, block: int = 4096) -> Tensor:
        """log P(sentence | scene) for every sentence (rows) and every encoded scene (columns).

        Sentences that begin alike share those steps, and at most `block` states exist at a time.
        """
        distinct, inverse = torch.cat([tokens, lengths[:, None]], 1).unique(dim=0, return_inverse=True)
        step, states = self._stepper(len(distinct) * len(vectors)), self.start(vectors)
        scores = []
        for group in distinct.split(min(block, 1024)):  # sorted, so neighbours share prefixes
            levels = _prefix_tree(group[:, :-1], group[:, -1])
            widest = max(len(level[0]) for level in levels)
            parts = [_walk(levels, step, state) for state in states.split(max(1, block // widest))]
            scores.append(torch.cat(parts, 1))
        return take(torch.cat(scores), inverse)


def _prefix_tree(tokens: Tensor, lengths: Tensor) -> list[tuple[Tensor, ...]]:
    """For each depth: its nodes' parents and input words, then the live sentences, their nodes and next words."""
    levels, node = list[tuple[Tensor, ...]](), torch.zeros(len(tokens), dtype=torch.long)
    inputs = F.pad(tokens, (1, 0))
    for depth in range(int(lengths.max())):
        live = (lengths > depth).nonzero()[:, 0]
        nodes, node[live] = torch.stack([node[live], inputs[live, depth]], 1).unique(dim=0, return_inverse=True)
        levels.append((nodes[:, 0], nodes[:, 1], live, node[live], tokens[live, depth]))
    return levels


def _walk(levels: list[tuple[Tensor, ...]], step: Step, state: Tensor) -> Tensor:
    """Run a prefix tree against a block of scenes, adding up each sentence's log-probability."""
    n = len(state)
    total, scene = torch.zeros(len(levels[0][2]), n, device=state.device), torch.arange(n, device=state.device)
    for level in levels:
        parents, words, live, nodes, targets = (send(index, state) for index in level)
        logits, state = step(words.repeat_interleave(n), state, (n * parents[:, None] + scene).flatten())
        total[live] += logits.float().log_softmax(1).unflatten(0, (-1, n))[nodes, :, targets]
    return total


def _maxout_cell(gates: Tensor, cell: Tensor | float) -> tuple[Tensor, Tensor]:
    width = gates.size(1) // 5
    i, f, o = gates[:, : 3 * width].sigmoid().chunk(3, 1)
    cell = torch.addcmul(f * cell, i, torch.maximum(*gates[:, 3 * width :].chunk(2, 1)))
    return o * cell.tanh(), cell


class _MaxoutGradient(torch.autograd.Function):
    """Backpropagation through a maxout LSTM that has already run.

    Autograd would make one small product per time step for each weight's gradient. This makes
    one large product, and for the input map it first adds up the steps that read the same word.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, w_in: Tensor, w_rec: Tensor, bias: Tensor, trace: tuple[Any, ...]) -> Tensor:
        ctx.sizes, reads, gates, cells, outputs = trace
        ctx.save_for_backward(x, w_in, w_rec, reads, gates, cells, outputs)
        return outputs.clone()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        x, w_in, w_rec, reads, gates, cells, outputs = ctx.saved_tensors
        sizes, width = ctx.sizes, cells.size(1)

        def earlier(values: Tensor) -> Tensor:
            return torch.cat([step[:n] for step, n in zip(values.split(sizes), sizes[1:], strict=False)])

        # Each gate's derivative, for all steps at once: o's leads to the output, the others' to the cell.
        sigmoids = gates[:, : 3 * width].sigmoid()
        (i, f, o), (a, b), tanh = sigmoids.chunk(3, 1), gates[:, 3 * width :].chunk(2, 1), cells.tanh()
        to_a = i * (a >= b)
        d_gates = torch.cat([torch.maximum(a, b), F.pad(earlier(cells), (0, 0, sizes[0], 0)), tanh, to_a, i - to_a], 1)
        d_gates[:, : 3 * width] *= sigmoids * (1 - sigmoids)

        later: tuple[Tensor, Tensor] | None = None
        steps = (part.split(sizes) for part in (grads[0].clone(), o * (1 - tanh * tanh), f, d_gates))
        for d_out, to_cell, forget, d_step in reversed(list(zip(*steps, strict=True))):
            if later:
                d_out[: len(later[0])].addmm_(later[0], w_rec)
            d_cell = d_out * to_cell
            if later:
                d_cell[: len(later[1])] += later[1]
            d_step *= torch.cat([d_cell, d_cell, d_out, d_cell, d_cell], 1)
            later = d_step, d_cell * forget

        d_inputs = d_gates.new_zeros(len(x), 5 * width).index_add_(0, reads, d_gates)
        return d_inputs @ w_in, d_inputs.T @ x, d_gates[sizes[0] :].T @ earlier(outputs), d_inputs.sum(0), None


class LSTMCaptioner(RecurrentCaptioner):
    """The COCO model: a maxout LSTM whose first input is the projected image.

    Scheduled sampling replaces an input word by a draw from the previous prediction, with a
    chance that rises by 0.05 every five epochs up to `scheduled_sampling`.
    """

    def __init__(
        self, vocab_size: int, feature_width: int = 2048, width: int = 512, dropout: float = 0.5,
        scheduled_sampling: float = 0.25,
    ) -> None:  # fmt: skip
        super().__init__()
        self.image = nn.Linear(feature_width, width)
        self.embedding = nn.Embedding(vocab_size, width)
        self.input_map = nn.Linear(width, 5 * width)
        self.recurrent_map = nn.Linear(width, 5 * width)
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(width, vocab_size)
        self.scheduled_sampling, self.sampling_chance = scheduled_sampling, 0.0

    def set_epoch(self, epoch: int) -> None:
        self.sampling_chance = min(self.scheduled_sampling, 0.05 * (epoch // 5))

    def encode(self, scenes: Scenes) -> Tensor:
        return self.image(scenes["features"])

    def input_gates(self, x: Tensor) -> Tensor:
        return F.linear(x, self.input_map.weight, self.input_map.bias + self.recurrent_map.bias).to(x.dtype)

    def start(self, vectors: Tensor) -> Tensor:
        return torch.cat(_maxout_cell(self.input_gates(vectors), 0.0), 1)

    def advance(self, gates: Tensor, state: Tensor, parents: Tensor) -> tuple[Tensor, Tensor]:
        out, cell = state.chunk(2, 1)
        out, cell = _maxout_cell(gates.add_(take(out @ self.recurrent_map.weight.T, parents)), take(cell, parents))
        return out, torch.cat([out, cell], 1)

    def predict(self, scenes: Scenes, tokens: Tensor, lengths: Tensor, keep: Tensor) -> tuple[Tensor, float]:
        order, sizes, inputs, places = _teacher_forcing(tokens, keep)
        images = take(self.encode(scenes), order).to(self.embedding.weight.dtype)
        distinct, reads = inputs.unique(return_inverse=True)
        reads = torch.cat([torch.arange(len(order)), reads + len(order)])  # each step's row of x
        words, trace = self._unroll(images, send(distinct, images), reads, [len(order), *sizes.tolist()])
        x, bias = torch.cat([images, self.embedding(words)]), self.input_map.bias + self.recurrent_map.bias
        outputs = _MaxoutGradient.apply(x, self.input_map.weight, self.recurrent_map.weight, bias, trace)
        return self.output(self.dropout(take(outputs, places + len(order)))), 0.0

    @torch.no_grad()
    def _unroll(self, images: Tensor, words: Tensor, reads: Tensor, sizes: list[int]) -> tuple[Tensor, tuple[Any, ...]]:
        """Run the LSTM without autograd. Returns the words read, sampled ones last, and a trace for the gradient."""
        gates = take(self.input_gates(torch.cat([images, self.embedding(words)])), reads)
        reads, steps = reads.clone(), gates.split(sizes)
        states = [_maxout_cell(steps[0], 0.0)]
        for t, (step, step_reads) in enumerate(zip(steps[1:], reads.split(sizes)[1:], strict=True)):
            out, cell = (part[: len(step)] for part in states[-1])
            if t and self.training and self.sampling_chance:
                rows = (torch.rand(len(step)) < self.sampling_chance).nonzero()[:, 0]
                cumulative = self.output(self.dropout(take(out, rows))).float().softmax(1).cumsum(1)
                drawn = torch.searchsorted(cumulative, torch.rand_like(cumulative[:, :1]))[:, 0]
                drawn = drawn.clamp(max=cumulative.size(1) - 1)
                step.index_copy_(0, send(rows, step), self.input_gates(self.embedding(drawn)))
                step_reads[rows] = len(images) + len(words) + torch.arange(len(rows))
                words = torch.cat([words, drawn])
            states.append(_maxout_cell(step.addmm_(out, self.recurrent_map.weight.T), cell))
        outputs, cells = (torch.cat(parts) for parts in zip(*states, strict=True))
        return words, (sizes, send(reads, gates), gates, cells, outputs)


class TextModel(RecurrentCaptioner):
    """The pose model's GRU decoder, starting from zero: a language model that sees no scene."""

    def __init__(self, vocab_size: int, width: int = 768, layers: int = 2, dropout: float = 0.0) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, width)
        self.decoder = nn.GRU(width, width, layers, dropout=dropout if layers > 1 else 0.0)
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(width, vocab_size)

    def encode(self, scenes: Scenes) -> Tensor:
        count = len(scenes.get("rows", scenes["features"]))
        return self.output.weight.new_zeros(count, self.decoder.num_layers * self.decoder.hidden_size)

    def start(self, vectors: Tensor) -> Tensor:
        return vectors

    def input_gates(self, x: Tensor, layer: int = 0) -> Tensor:
        return F.linear(x, getattr(self.decoder, f"weight_ih_l{layer}"), getattr(self.decoder, f"bias_ih_l{layer}"))

    def advance(self, gates: Tensor, state: Tensor, parents: Tensor) -> tuple[Tensor, Tensor]:
        outputs: list[Tensor] = []
        for layer, old in enumerate(state.chunk(self.decoder.num_layers, 1)):
            gates, cut = self.input_gates(outputs[-1], layer) if layer else gates, 2 * old.size(1)
            own = F.linear(
                old, getattr(self.decoder, f"weight_hh_l{layer}"), getattr(self.decoder, f"bias_hh_l{layer}")
            )
            own, old = take(own, parents), take(old, parents)
            reset, update = own[:, :cut].add_(gates[:, :cut]).sigmoid_().chunk(2, 1)
            outputs.append(torch.addcmul(gates[:, cut:], reset, own[:, cut:]).tanh_().lerp_(old, update))
        return outputs[-1], torch.cat(outputs, 1)

    def predict(self, scenes: Scenes, tokens: Tensor, lengths: Tensor, keep: Tensor) -> tuple[Tensor, float]:
        order, sizes, inputs, places = _teacher_forcing(tokens, keep)
        state = take(self.encode(scenes), order).unflatten(1, (self.decoder.num_layers, -1)).transpose(0, 1)
        outputs, _ = self.decoder(PackedSequence(self.embedding(send(inputs, state)), sizes), state.contiguous())
        return self.output(self.dropout(take(outputs.data, places))), 0.0


class GRUCaptioner(TextModel):
    """The Yoga model: each layer of a bidirectional GRU over poses starts the matching decoder layer."""

    def __init__(
        self, vocab_size: int, feature_width: int = 51, width: int = 768, layers: int = 2, dropout: float = 0.0
    ) -> None:
        super().__init__(vocab_size, width, layers, dropout)
        self.encoder = nn.GRU(feature_width, width // 2, layers, dropout=self.decoder.dropout, bidirectional=True)

    def encode(self, scenes: Scenes) -> Tensor:
        order, live = _by_time(scenes["rows"])
        frames = number(within(scenes["rows"]))[order].T[live]
        _, final = self.encoder(PackedSequence(take(scenes["features"], frames), live.sum(1)))
        return take(final.transpose(0, 1).flatten(1), order.argsort())


# VLTinT, and with Mish CLearViD: one sentence for each event of a video.

PAD, CLS, SEP, VID, BOS, EOS, UNK = range(7)


def layer_norm(width: int) -> nn.LayerNorm:
    return nn.LayerNorm(width, eps=1e-12)


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """(positions, width / 2, 2): the sine and cosine at each frequency."""
    angles = positions[..., None] * 10000 ** (-torch.arange(0, width, 2, device=positions.device) / width)
    return torch.stack([angles.sin(), angles.cos()], -1)


class Dropout(nn.Dropout):
    """On a CPU, random numbers are a fifth of VLTinT's step. This cuts four 16-bit draws from each 64-bit one."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and input.is_cpu and 0 < self.p < 1):
            return super().forward(input)
        bits = torch.empty((input.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
        dropped = min(round(self.p * 2**16), 2**16 - 1)
        kept = bits[: input.numel()].view(input.shape).float().sub_(dropped - 2**15 - 1).clamp_(0, 1)
        return input * kept.mul_(2**16 / (2**16 - dropped)).to(input.dtype)


class Proj(nn.Module):
    """LN(ReLU(W D(LN(x))))."""

    def __init__(self, width_in: int, width: int, dropout: float, mish: bool) -> None:
        super().__init__()
        self.norm_in, self.dropout = layer_norm(width_in), Dropout(dropout)
        self.linear, self.norm_out = nn.Linear(width_in, width), layer_norm(width)
        self.activation = nn.Mish() if mish else nn.ReLU()

    def forward(self, x: Tensor) -> Tensor:
        return self.norm_out(self.activation(self.linear(self.dropout(self.norm_in(x)))))


class Add(nn.Module):
    """LN(x + D(W y))."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.linear, self.dropout, self.norm = nn.Linear(width, width), Dropout(dropout), layer_norm(width)

    def forward(self, y: Tensor, x: Tensor, first: nn.Linear | None = None) -> Tensor:
        """`first` is a linear map to apply to y beforehand; for many rows, the two maps are multiplied instead."""
        if first is not None and len(y) > 2 * y.size(-1):
            y = F.linear(y, self.linear.weight @ first.weight, self.linear(first.bias))
        else:
            y = self.linear(y if first is None else first(y))
        return self.norm(x + self.dropout(y))


class Attention(nn.Module):
    """Scaled dot-product attention with query, key and value maps and no output map."""

    def __init__(self, width: int, heads: int, dropout: float, bias: bool = True) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(width, width, bias) for _ in range(3))
        self.heads, self.dropout = heads, Dropout(dropout)

    def forward(
        self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, scale: float | None = None
    ) -> Tensor:
        """Attend with inputs already mapped, each (sets, members, width). The mask is (sets, queries, keys)."""
        q, k, v = (x.unflatten(-1, (self.heads, -1)) for x in (q, k, v))
        if mask is None and k.size(1) <= 3:  # for sets this small, matrix products cost more than they save
            scores = (q[:, :, None] * k[:, None]).sum(-1, keepdim=True) * (scale or q.size(-1) ** -0.5)
            return (self.dropout(scores.softmax(2)) * v[:, None]).sum(2).flatten(2)
        mask = mask[:, None] if mask is not None and mask.dim() == 3 else mask
        q, k, v, p = q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), self.dropout.p * self.training
        return F.scaled_dot_product_attention(q, k, v, mask, p, scale=scale).transpose(1, 2).flatten(2)


class Block(nn.Module):
    """The parts of FF(Add(Attn(X), X)), which a Pool and a layer's inner transformer share."""

    def __init__(self, width: int, heads: int, dropout: float, mish: bool) -> None:
        super().__init__()
        self.attn, self.attn_add = Attention(width, heads, dropout), Add(width, dropout)
        self.ff_in, self.ff_add = nn.Linear(width, width), Add(width, dropout)
        self.activation = nn.Mish() if mish else nn.GELU()

    def feed_forward(self, x: Tensor) -> Tensor:
        return self.ff_add(self.activation(self.ff_in(x)), x)


class Pool(Block):
    """The mean over a set's members of FF(Add(W Attn(X), X)). An empty set gives zero."""

    def __init__(self, width: int, heads: int, dropout: float, mish: bool) -> None:
        super().__init__(width, heads, dropout, mish)
        self.attn_out = nn.Linear(width, width)

    def forward(self, x: Tensor, sets: Tensor, query: Tensor | None = None) -> Tensor:
        """Each row of `sets` lists one set's rows of x, padded with -1. Sets may share members.

        With a `query` for each set, HAM's hard selection keeps only the members whose softmax
        of |query + member| is at least 1 / size.
        """
        pooled, sizes = x.new_zeros(len(sets), x.size(1)), (sets >= 0).sum(1)
        if not sizes.any():
            return pooled
        order = sizes.argsort(stable=True)[int((sizes == 0).sum()) :]  # sets of one size attend together, unpadded
        shapes = [(int(n), int(size)) for size, n in zip(*sizes[order].unique(return_counts=True), strict=True)]
        used, members = sets[order][sets[order] >= 0].unique(return_inverse=True)
        x = x if len(used) == len(x) else take(x, used)

        def by_size(rows: Tensor) -> list[Tensor]:
            parts = rows.split([n * size for n, size in shapes])
            return [part.unflatten(0, shape) for part, shape in zip(parts, shapes, strict=True)]

        q, k, v = (by_size(take(linear(x), members)) for linear in (self.attn.query, self.attn.key, self.attn.value))
        x = take(x, members)
        chosen: list[Tensor | None] = [None] * len(shapes)
        if query is not None:
            norms = by_size((x + take(query, order.repeat_interleave(sizes[order]))).detach().norm(dim=1))
            chosen = [(norm.softmax(1) >= 1 / norm.size(1) - 1e-6)[:, None] for norm in norms]
        y = torch.cat([self.attn(*group).flatten(0, 1) for group in zip(q, k, v, chosen, strict=True)])
        y = self.feed_forward(self.attn_add(y, x, self.attn_out))
        means = [
            group.mean(1) if mask is None else (group * mask.mT).sum(1) / mask.sum(2)
            for group, mask in zip(by_size(y), chosen, strict=True)
        ]
        return pooled.index_copy(0, send(order, x), torch.cat(means).to(pooled.dtype))


def _side_by_side(count: int, parts: int) -> Tensor:
    """The sets that hold row i of each of several concatenated tensors."""
    return torch.arange(count * parts).view(parts, count).T


class TinTLayer(Block):
    """The inner transformer over an event's slots, then the outer one over each slot's earlier events."""

    def __init__(self, width: int, heads: int, dropout: float, mish: bool, hard_selection: bool) -> None:
        super().__init__(width, heads, dropout, mish)
        self.memory_pool, self.outer_pool = Pool(width, heads, dropout, mish), Pool(width, heads, dropout, mish)
        self.outer_add, self.hard_selection = Add(width, dropout), hard_selection

    def forward(self, x: Tensor, attended: Tensor, history: Tensor, wanted: Tensor | None = None) -> Tensor:
        """The output at the `wanted` slots. A row of `history` lists the same slot in earlier events."""
        inner = self.feed_forward(self.attn_add(attended, x))
        own, history = (inner, history) if wanted is None else (take(inner, wanted), history[wanted])
        memory = self.memory_pool(inner, history, own if self.hard_selection else None)
        return self.outer_add(self.outer_pool(torch.cat([own, memory]), _side_by_side(len(own), 2)), own)


class Head(nn.Module):
    """W LN(GELU(W x))."""

    def __init__(self, width: int, vocab_size: int, mish: bool) -> None:
        super().__init__()
        self.linear, self.activation = nn.Linear(width, width), nn.Mish() if mish else nn.GELU()
        self.norm, self.out = layer_norm(width), nn.Linear(width, vocab_size)

    def forward(self, x: Tensor) -> Tensor:
        return self.out(self.norm(self.activation(self.linear(x))))


def earlier_words(tokens: Tensor, keep: Tensor) -> tuple[Tensor, Tensor]:
    """For each kept token: its sentence's tokens, and a mask of the distinct other words that came before it."""
    sentence, place = keep.nonzero(as_tuple=True)
    words = tokens[sentence]
    first_use = ~(tokens[:, :, None] == tokens[:, None]).tril(-1).any(2)
    return words, within(place, tokens.size(1)) & first_use[sentence] & (words != tokens[keep][:, None])


class ParagraphCaptioner(Captioner):
    """The tokens, losses and greedy choice that all video models share."""

    def __init__(self, label_smoothing: float, unlikelihood: float) -> None:
        super().__init__()
        self.label_smoothing, self.unlikelihood = label_smoothing, unlikelihood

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
        """KL divergence from the smoothed target, plus the unlikelihood of the sentence's earlier words."""
        logp, targets = logits.log_softmax(1), tokens[keep][:, None]
        words, earlier = earlier_words(tokens, keep)
        picked = logp.gather(1, send(torch.cat([targets, words], 1), logp))
        true, other = 1 - self.label_smoothing, self.label_smoothing / (logp.size(1) - 1)
        loss = -(true - other) * picked[:, 0]
        if other:
            loss = loss - other * logp.sum(1) + true * math.log(true) + self.label_smoothing * math.log(other)
        if self.unlikelihood:
            penalty = -(1 - picked[:, 1:].exp()).clamp(min=1e-5).log()
            loss = loss + self.unlikelihood * (penalty * send(earlier, logp)).sum(1)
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


def _or_later(values: Tensor, events: Tensor) -> Tensor:
    """For each event, the largest value among it and the later events of its video."""
    real = within(events)
    return values.new_zeros(real.shape).masked_scatter(real, values).flip(1).cummax(1).values.flip(1)[real]


def _history(live: Tensor, events: Tensor, most: int = 0) -> Tensor:
    """For each live (event, slot), the numbers of that slot in the video's earlier events, padded with -1."""
    event, slot = live.nonzero(as_tuple=True)
    back, earlier = torch.arange(1, int(events.max()))[: most or None], within(events).nonzero()[:, 1]
    found = number(live)[(event[:, None] - back).clamp(min=0), slot[:, None]]
    return found.masked_fill(back > earlier[event, None], -1)


class VLTinT(ParagraphCaptioner):
    """The released VLTinT network. With `mish`, CLearViD's.

    An event has `video_slots` slots for CLS, its rows, SEP and padding, then slots for its text.
    A slot's memory is the same slot of earlier events, padding included, so an event computes
    the slots that it or a later event uses, and no others.

    A `people_width` or `sentence_width` of 0, or `scene_words=False`, leaves that part out.
    `share_word_dropout` projects each distinct scene word once a batch, so that in training all
    its occurrences share one dropout mask; the released program draws a mask for each.
    `memory_events` limits a slot's memory to that many earlier events; 0 is all, as released.
    Decoding takes `repeat_penalty` off the logit of each word that the sentence already has, and
    adds `length_pull` to the end token's for each word beyond `usual_words`, or takes it off for each one short.
    """

    def __init__(
        self, vocab_size: int, feature_width: int = 2048, people_width: int = 2048, scene_words: bool = True,
        sentence_width: int = 512, width: int = 768, layers: int = 3, heads: int = 12, word_width: int = 512,
        video_slots: int = 100, dropout: float = 0.1, mish: bool = False, label_smoothing: float = 0.1,
        unlikelihood: float = 0.1, vl_weight: float = 1.0, hard_selection: bool = False,
        share_word_dropout: bool = True, memory_events: int = 0, repeat_penalty: float = 0.0, 
        length_pull: float = 0.0, usual_words: float = 0.0,
    ) -> None:  # fmt: skip
        super().__init__(label_smoothing, unlikelihood)
        self.video_slots, self.vl_weight = video_slots, vl_weight
        self.hard_selection, self.share_word_dropout = hard_selection, share_word_dropout
        self.memory_events = memory_events
        self.repeat_penalty = repeat_penalty
        self.length_pull = length_pull
        self.usual_words = usual_words
        block = (width, heads, dropout, mish)
        self.word_table, self.word_proj = nn.Embedding(vocab_size, word_width), Proj(word_width, width, dropout, mish)
        self.environment_proj = Proj(feature_width, width, dropout, mish)
        self.person_proj = Proj(people_width, width, dropout, mish) if people_width else None
        self.people_pool = Pool(*block) if people_width else None
        self.words_pool = Pool(*block) if scene_words else None
        self.fusion_pool = Pool(*block)
        self.type_table, self.input_norm, self.dropout = nn.Embedding(2, width), layer_norm(width), Dropout(dropout)
        self.layers = nn.ModuleList(TinTLayer(*block, hard_selection) for _ in range(layers))
        self.head = Head(width, vocab_size, mish)
        self.vl_map = nn.Linear(width, sentence_width, bias=False) if sentence_width else None
        self.vl_scale = nn.Parameter(torch.tensor(math.log(1 / 0.07))) if sentence_width else None
        self.initialise()

    def initialise(self) -> None:
        super().initialise()
        for pool in self.modules():
            if isinstance(pool, Pool):
                for linear in (pool.attn.query, pool.attn.key, pool.attn.value):
                    nn.init.xavier_uniform_(linear.weight)

    def word_vectors(self, ids: Tensor) -> Tensor:
        return self.word_proj(self.word_table(send(ids, self.word_table.weight)))

    def _fuse(self, scenes: Scenes, row: Tensor) -> Tensor:
        """f for some video slots. `row` gives each one's row of features, or -1 for none."""
        environment = self.environment_proj(take(F.pad(scenes["features"], (0, 0, 1, 0)), row + 1))
        query, parts = environment if self.hard_selection else None, [environment]

        def of_slots(sets: Tensor) -> Tensor:
            return F.pad(sets, (0, 0, 1, 0), value=-1)[row + 1]

        if self.people_pool is not None and "people" not in scenes:  # nobody is in any of these videos
            parts.append(torch.zeros_like(environment))
        elif self.people_pool is not None and self.person_proj is not None:
            sets = number(within(scenes["people_per_row"]))
            parts.append(self.people_pool(self.person_proj(scenes["people"]), of_slots(sets), query))
        if self.words_pool is not None:
            known = scenes["scene_words"] >= 0
            ids, sets = scenes["scene_words"][known], number(known)
            if self.share_word_dropout or not self.training:
                ids, sets[known] = ids.unique(return_inverse=True)
            parts.append(self.words_pool(self.word_vectors(ids), of_slots(sets), query))
        return self.fusion_pool(torch.cat(parts), _side_by_side(len(row), len(parts)))

    def _inputs(self, ids: Tensor, slots: Tensor, fused: Tensor | float = 0.0) -> Tensor:
        words = self.word_vectors(ids)
        slots = send(slots, words)
        x = words + self.type_table((slots >= self.video_slots).long()) + sinusoids(slots, words.size(1)).flatten(1)
        return self.dropout(self.input_norm(x + fused))

    def _video(self, scenes: Scenes) -> tuple[Tensor, Tensor, Tensor]:
        """The live video slots' inputs, and the (event, slot) masks of live and of non-padding slots."""
        live = within(_or_later(scenes["rows"] + 2, scenes["events"]))
        ids = self.video_tokens(scenes["rows"], live.size(1))
        fused = self._fuse(scenes, number(ids == VID)[live])
        return self._inputs(ids[live], live.nonzero()[:, 1], fused), live, ids != PAD

    def _attend(self, attn: Attention, x: Tensor, live: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Attention within each event, for packed slots. Also returns the keys and values, laid out by event."""
        q, k, v = (take(linear(x), number(live).clamp(min=0)) for linear in (attn.query, attn.key, attn.value))
        return take(attn(q, k, v, mask).flatten(0, 1), live.flatten().nonzero()[:, 0]), k, v

    def _run(self, x: Tensor, live: Tensor, mask: Tensor, events: Tensor, wanted: Tensor) -> Tensor:
        history = _history(live, events, self.memory_events)
        for layer in self.layers:
            assert isinstance(layer, TinTLayer)
            attended, _, _ = self._attend(layer.attn, x, live, mask)
            x = layer(x, attended, history, wanted if layer is self.layers[-1] else None)
        return x

    def predict(self, scenes: Scenes, tokens: Tensor, lengths: Tensor, keep: Tensor) -> tuple[Tensor, Tensor | float]:
        x, vl_loss = self.text_states(scenes, tokens, lengths, keep)
        return self.head(x), vl_loss

    def word_scorer(self, scenes: Scenes) -> Callable[[Tensor, Tensor], Tensor]:
        """For decoding: from the final states of the events that a mask marks, to their next words' logits."""
        return lambda x, speaking: self.head(x)

    def _penalised(self, logits: Tensor, said: Tensor) -> Tensor:
        """`said` is (sentences, words so far)."""
        if self.length_pull:
            logits[:, EOS] += self.length_pull * (said.size(1) - self.usual_words)
        if self.repeat_penalty:
            said = send(said, logits)
            logits.scatter_(1, said, logits.gather(1, said) - self.repeat_penalty)
        return logits

    def text_states(
        self, scenes: Scenes, tokens: Tensor, lengths: Tensor, keep: Tensor
    ) -> tuple[Tensor, Tensor | float]:
        """The final states of the kept text slots, and the VL loss."""
        video, video_live, video_real = self._video(scenes)
        text_live = within(_or_later(reach(keep), scenes["events"]))
        split, longest = video_live.size(1), text_live.size(1)
        ids = F.pad(tokens * within(lengths, tokens.size(1)), (1, 0), value=BOS)[:, :longest]
        text = self._inputs(ids[text_live], self.video_slots + text_live.nonzero()[:, 1])

        live = torch.cat([video_live, text_live], 1)
        x = take(torch.cat([video, text]), torch.cat([number(video_live), len(video) + number(text_live)], 1)[live])
        real, slot = (
            send(torch.cat([video_real, within(lengths + 1, longest)], 1), x),
            send(torch.arange(split + longest), x),
        )
        mask = real[:, None] & ((slot < split) | (slot <= slot[:, None]))

        places = number(live)
        wanted = places[:, split:][keep[:, :longest]]
        if self.vl_map is None or self.vl_scale is None or not self.vl_weight or "sentence_vectors" not in scenes:
            return self._run(x, live, mask, scenes["events"], wanted), 0.0
        x = self._run(x, live, mask, scenes["events"], torch.cat([wanted, places[:, :split][video_real]]))
        v = F.normalize(self.vl_map(_event_means(x[len(wanted) :], video_real)), dim=1)
        similarity = self.vl_scale.exp() * v @ F.normalize(scenes["sentence_vectors"], dim=1).T
        vl = -similarity.float().log_softmax(1).trace()
        return x[: len(wanted)], self.vl_weight * vl / int(lengths.sum())

    def encode(self, scenes: Scenes) -> Tensor:
        x, live, real = self._video(scenes)
        return _event_means(self._run(x, live, send(real, x)[:, None], scenes["events"], number(live)[real]), real)

    @torch.no_grad()
    def generate(self, scenes: Scenes, beam: int = 1, max_length: int = 21) -> list[list[int]]:
        """Greedy decoding, whatever the beam.

        Video slots never see text, so they run once and leave their keys and values. A text slot
        reads only the same slot of earlier events, so all events decode together, word by word.
        """
        events, (x, live, real) = scenes["events"], self._video(scenes)
        history, caches = _history(live, events, self.memory_events), []
        layers = [layer for layer in self.layers if isinstance(layer, TinTLayer)]
        for layer in layers:
            attended, *cache = self._attend(layer.attn, x, live, send(real, x)[:, None])
            caches.append([F.pad(part, (0, 0, 0, max_length)) for part in cache])
            x = x if layer is layers[-1] else layer(x, attended, history)

        split, count = real.size(1), len(real)
        real, words = F.pad(real, (0, max_length)), torch.full((count, max_length + 1), PAD)
        words[:, 0], speaking, active = BOS, torch.ones(count, dtype=torch.bool), torch.arange(count)
        real[:, split] = True
        word_scores = self.word_scorer(scenes)
        for t in range(max_length):
            needed = _or_later(speaking.long(), events).bool()  # an event that has ended still feeds later ones
            if not needed[active].all():
                caches = [[take(part, needed[active].nonzero()[:, 0]) for part in cache] for cache in caches]
                active = needed.nonzero()[:, 0]
            x = self._inputs(words[active, t], torch.full_like(active, self.video_slots + t))
            seen, history = split + t + 1, _history(needed[:, None], events, self.memory_events)
            mask, speakers = send(real[active, None, :seen], x), speaking[active].nonzero()[:, 0]
            for layer, (k, v) in zip(layers, caches, strict=True):
                k[:, seen - 1], v[:, seen - 1] = layer.attn.key(x), layer.attn.value(x)
                attended = layer.attn(layer.attn.query(x)[:, None], k[:, :seen], v[:, :seen], mask)[:, 0]
                x = layer(x, attended, history, speakers if layer is layers[-1] else None)
            words[speaking, t + 1] = self.choose(self._penalised(word_scores(x, speaking), words[speaking, 1 : t + 1]))
            real[:, seen : seen + 1] = speaking[:, None]
            speaking = speaking & (words[:, t + 1] != EOS)
            if not speaking.any():
                break
        return self.until_end(words[:, 1:])


def _event_means(x: Tensor, real: Tensor) -> Tensor:
    """The mean of each event's packed slots."""
    sums = x.new_zeros(len(real), x.size(1)).index_add(0, send(real.nonzero()[:, 0], x), x)
    return sums / send(real.sum(1, keepdim=True), x)


# The image encoder.


class ResNet(nn.Module):
    """A frozen ResNet that gives the spatial mean of its last block, for RGB images in [0, 1].

    Its shape is read from weights with torchvision's or timm's names, which covers ResNet-18 to
    -152, wide ResNets and ResNeXts. Each batch normalisation is folded into its convolution.
    """

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        used: set[str] = set()

        def conv(name: str, norm: str, channels: int, stride: int = 1) -> nn.Conv2d:
            kernel = weights[f"{name}.weight"]
            gain = weights[f"{norm}.weight"] / (weights[f"{norm}.running_var"] + 1e-5).sqrt()
            size, groups = kernel.size(2), channels // kernel.size(1)
            layer = nn.Conv2d(channels, len(kernel), size, stride, size // 2, groups=groups)
            bias = weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]
            layer.load_state_dict({"weight": kernel * gain[:, None, None, None], "bias": bias})
            used.update((name, norm))
            return layer

        self.stem, self.branches, self.shortcuts = conv("conv1", "bn1", 3, 2), nn.ModuleList(), nn.ModuleList()
        self.width = self.stem.out_channels
        blocks = {tuple(key.split(".")[:2]) for key in weights if key.startswith("layer")}
        for stage, index in sorted(blocks, key=lambda block: (block[0], int(block[1]))):
            at, stride = f"{stage}.{index}", 2 if index == "0" and stage != "layer1" else 1
            depth, strided = (3, 2) if f"{at}.conv3.weight" in weights else (2, 1)
            projected = f"{at}.downsample.0.weight" in weights
            shortcut = (
                conv(f"{at}.downsample.0", f"{at}.downsample.1", self.width, stride) if projected else nn.Identity()
            )
            layers: list[nn.Module] = []
            for k in range(1, depth + 1):
                layer = conv(f"{at}.conv{k}", f"{at}.bn{k}", self.width, stride if k == strided else 1)
                layers, self.width = [*layers, layer, nn.ReLU(inplace=True)], layer.out_channels
            self.branches.append(nn.Sequential(*layers[:-1]))
            self.shortcuts.append(shortcut)
        if unused := sorted({key.rpartition(".")[0] for key in weights} - used - {"fc"}):
            raise KeyError(unused[0])
        self.eval().requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        mean, deviation = images.new_tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
        x = ((images - mean) / deviation).contiguous(memory_format=torch.channels_last)
        x = F.max_pool2d(self.stem(x).relu_(), 3, 2, 1)
        for branch, shortcut in zip(self.branches, self.shortcuts, strict=True):
            x = (branch(x) + shortcut(x)).relu_()
        return x.mean((2, 3))
