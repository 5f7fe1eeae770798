"""GVD's decoder (Zhou et al., 2019), without regions or grounding: the release's own frames-only mode.

Each event is described on its own. With Unit(x) = D(ReLU(W x)) and N a layer normalisation without gain or bias:

    g = Unit([N(the mean of the video's rows); N(Unit(the event's place))])
    F = GRU(ReLU(BatchNorm([Unit(appearance); Unit(motion)]))), zeroed outside the event
    h1_t = LSTM_1([g; D(ReLU(word))])
    a_t = sum over i of softmax_i(W tanh(W F_i + W h1_t)) F_i
    h2_t = LSTM_2([a_t; h1_t])                                  logits = W D(h2_t)

The first LSTM never reads the second, so each runs over a whole sentence at once.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from easyfirst.flat.baselines.parts import WholeVideos, rows_or_zeros, split_streams
from easyfirst.flat.models import Captioner, Dropout, Scenes, beam_search, marked, no_half_precision, send, take, within


class Seen(NamedTuple):
    """What the decoder has of each event."""

    summary: Tensor  # (events, width): g
    frames: Tensor  # (events, rows, width): F within the event, and then zeros
    keys: Tensor  # (events, rows, width / 2): W F
    copies: Tensor  # (events, rows): the logarithm of how many of the video's rows each stands for


class GVD(Captioner):
    """A video is cut, or padded with zeros, to `video_slots` rows, or to the `longest_video` if that is fewer.

    The last `motion_width` columns are motion.
    As released, rows outside the event are zeroed but not masked. They are all alike, so one row stands for them.
    """

    reads_whole_videos = True

    def __init__(
        self,
        vocab_size: int,
        feature_width: int = 3072,
        motion_width: int = 0,
        width: int = 1024,
        word_width: int = 512,
        video_slots: int = 480,
        dropout: float = 0.5,
        place_width: int = 50,
        attention_width: int = 0,
        longest_video: int = 0,
    ) -> None:
        super().__init__()
        inner = attention_width or width // 2
        streams = [feature_width - motion_width, motion_width] if motion_width else [feature_width]
        self.motion_width = motion_width
        self.rows_read = min(video_slots, longest_video or video_slots)
        self.dropout = Dropout(dropout)
        self.place_map = nn.Linear(4, place_width)
        self.summary_map = nn.Linear(feature_width + place_width, width)
        self.stream_maps = nn.ModuleList(nn.Linear(columns, width // len(streams)) for columns in streams)
        self.frame_norm = nn.BatchNorm1d(width)
        self.frame_gru = nn.GRU(width, width // 2, 2, batch_first=True, dropout=0.4 * dropout, bidirectional=True)
        self.word_table = nn.Embedding(vocab_size, word_width)
        self.first_lstm = nn.LSTM(width + word_width, width, batch_first=True)
        self.second_lstm = nn.LSTM(2 * width, width, batch_first=True)
        self.attn_item = nn.Linear(width, inner)
        self.attn_state = nn.Linear(width, inner)
        self.attn_score = nn.Linear(inner, 1)
        self.output = nn.Linear(width, vocab_size)

    def _unit(self, linear: nn.Module, x: Tensor) -> Tensor:
        return self.dropout(linear(x).relu())

    def _frames(self, features: Tensor) -> Tensor:
        """F before it is zeroed: (videos, rows, width)."""
        streams = zip(self.stream_maps, split_streams(features, self.motion_width), strict=True)
        x = torch.cat([self._unit(linear, stream) for linear, stream in streams], 2)
        x = self.frame_norm(x.flatten(0, 1)).relu().view_as(x)
        with no_half_precision(x):
            return self.frame_gru(x.to(features.dtype))[0]

    def see(self, scenes: Scenes) -> Seen:
        videos = WholeVideos.of(scenes)
        row = torch.arange(self.rows_read)
        features = rows_or_zeros(scenes["features"], videos.first_rows[:, None] + row, row < videos.rows[:, None])
        first, last = scenes["spans"].T

        # The release rounds the event's start and end, as shares of the video, down to whole numbers.
        ends_the_video = last + 1 >= videos.rows[videos.owners]
        place = torch.stack([videos.indices, scenes["events"][videos.owners], 0 * first, ends_the_video], 1)
        parts = take(features.mean(1), videos.owners), self._unit(self.place_map, send(place, features).float())
        summary = self._unit(self.summary_map, torch.cat([F.layer_norm(part, part.shape[1:]) for part in parts], 1))

        inside = ((last + 1).clamp(max=self.rows_read) - first).clamp(min=0)
        real = within(inside, int(inside.max()) + 1)
        index = (videos.owners * self.rows_read + first)[:, None] + torch.arange(real.size(1))
        frames = rows_or_zeros(self._frames(features).flatten(0, 1), index, real)
        copies = real.float().scatter(1, inside[:, None], (self.rows_read - inside[:, None]).float())
        return Seen(summary, frames, self.attn_item(frames), send(copies.log(), frames))

    def read(self, seen: Seen, words: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """h2 for each of (events, steps) words, and the state after them: (events, both LSTMs' h and c, width)."""
        h1, c1, h2, c2 = state.transpose(0, 1).contiguous().split(1)
        vectors = self.dropout(self.word_table(words).relu())
        x = torch.cat([seen.summary[:, None].expand(-1, words.size(1), -1), vectors], 2)
        with no_half_precision(x, on_cpu=True):
            first, (h1, c1) = self.first_lstm(x.to(state.dtype), (h1, c1))
        scores = self.attn_score((seen.keys[:, None] + self.attn_state(first)[:, :, None]).tanh())[..., 0]
        attended = (scores + seen.copies[:, None]).softmax(2) @ seen.frames  # (events, steps, width)
        with no_half_precision(x, on_cpu=True):
            second, (h2, c2) = self.second_lstm(torch.cat([attended, first], 2).to(state.dtype), (h2, c2))
        return second, torch.cat([h1, c1, h2, c2]).transpose(0, 1)

    def _start(self, seen: Seen) -> Tensor:
        return self.output.weight.new_zeros(len(seen.summary), 4, self.output.in_features)

    def predict(self, scenes: Scenes, tokens: Tensor, lengths: Tensor, keep: Tensor) -> tuple[Tensor, float]:
        seen = self.see(scenes)
        longest = int(lengths.max())
        states, _ = self.read(seen, send(F.pad(tokens, (1, 0))[:, :longest], seen.frames), self._start(seen))
        return self.output(self.dropout(marked(states, keep[:, :longest]))), 0.0

    def encode(self, scenes: Scenes) -> Tensor:
        first, last = scenes["spans"].T
        frames = self.see(scenes).frames
        return frames.sum(1) / send(last + 1 - first, frames)[:, None]

    @torch.no_grad()
    def generate(self, scenes: Scenes, beam: int = 1, max_length: int = 20) -> list[list[int]]:
        """Greedy decoding, whatever the beam."""
        seen = self.see(scenes)

        def step(words: Tensor, state: Tensor, parents: Tensor) -> tuple[Tensor, Tensor]:
            nonlocal seen
            if len(parents) < len(state):  # some sentences have ended
                seen = Seen(*(take(part, parents) for part in seen))
            output, state = self.read(seen, words[:, None], take(state, parents))
            return self.perturbed(self.output(output[:, 0])), state

        return beam_search(step, self._start(seen), 1, max_length, unknown=False)
