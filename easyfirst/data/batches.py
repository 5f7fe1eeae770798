"""From a prepared dataset to the tensors that models take, by array indexing."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import NamedTuple, NotRequired, TypedDict, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from easyfirst.config import Config
from easyfirst.data.dataset import Dataset, offsets, ranges
from easyfirst.data.text import Vocabulary
from easyfirst.devices import gpu_memory
from easyfirst.io import Array

T = TypeVar("T")
Scaling = tuple[Tensor, float] | None  # the mean to subtract and the deviation to divide by


class Scenes(TypedDict):
    """models.Scenes, which documents each tensor. That file imports nothing, and this package does not import it."""

    features: Tensor
    rows: NotRequired[Tensor]
    events: NotRequired[Tensor]
    people: NotRequired[Tensor]
    people_per_row: NotRequired[Tensor]
    scene_words: NotRequired[Tensor]
    sentence_vectors: NotRequired[Tensor]
    speech: NotRequired[Tensor]
    speech_lengths: NotRequired[Tensor]
    videos: NotRequired[Tensor]
    spans: NotRequired[Tensor]
    seconds: NotRequired[Tensor]


class Text(NamedTuple):
    tokens: Tensor  # (sentences, longest): word ids, then the end token, then zeros
    lengths: Tensor  # (sentences,): words plus one


class Batch(NamedTuple):
    scenes: Scenes
    tokens: Tensor
    lengths: Tensor
    weights: Tensor  # shaped like `tokens`: each one's part in the loss


# Each open dataset's arrays that are on a GPU. A run's training, teacher and decoding share them.
_resident: WeakKeyDictionary[Dataset, dict[torch.device, dict[str, Tensor]]] = WeakKeyDictionary()


class Features:
    """A dataset's floating-point arrays: on the GPU where they fit in a quarter of its free memory, else mapped."""

    def __init__(self, dataset: Dataset, device: torch.device, scaling: Scaling = None) -> None:
        self.dataset = dataset
        self.device = device
        self.scaling = scaling and (scaling[0].to(device), scaling[1])
        self.resident: dict[str, Tensor] = {}
        if device.type != "cpu":
            self.resident = _resident.setdefault(dataset, {}).setdefault(device, {})
            for name in ("features", "people", "sentence_vectors"):
                absent = name in dataset.arrays and name not in self.resident
                if absent and dataset.arrays[name].nbytes < gpu_memory(device)[0] / 4:
                    self.keep_on_device(name)

    def keep_on_device(self, name: str) -> None:
        array = self.dataset.arrays[name]
        self.resident[name] = torch.empty(array.shape, dtype=getattr(torch, array.dtype.name), device=self.device)
        for start in range(0, len(array), 8192):
            self.resident[name][start : start + 8192] = torch.tensor(array[start : start + 8192])

    def get(self, name: str, rows: Array) -> Tensor:
        return self.get_all({name: rows})[name]

    def get_all(self, rows: Mapping[str, Array]) -> dict[str, Tensor]:
        """Some rows of each named array. For those on the device, the indices go in one upload."""
        found = {}
        there = [name for name in rows if name in self.resident]
        if there:
            joined = torch.from_numpy(np.concatenate([rows[name] for name in there])).to(self.device, non_blocking=True)
            for name, index in zip(there, joined.split([len(rows[name]) for name in there]), strict=True):
                found[name] = self.resident[name].index_select(0, index).float()
        for name in rows.keys() - there:
            x = torch.from_numpy(self.dataset.arrays[name][rows[name]])
            found[name] = (
                (x.pin_memory() if self.device.type == "cuda" else x).to(self.device, non_blocking=True).float()
            )
        if self.scaling and "features" in found:
            mean, deviation = self.scaling
            found["features"] = (found["features"] - mean) / deviation
        return found


class SpokenBags(Features):
    """In place of a speech dataset's hashed rows: which of some words were said in each, standardised.

    A model's first linear map is then a table of word vectors. A few dozen words' hashes, summed, are too noisy for it.
    """

    def __init__(self, dataset: Dataset, device: torch.device, words: Sequence[str]) -> None:
        super().__init__(dataset, device)
        columns = {word: column for column, word in enumerate(words)}
        self.width = len(words)
        self.columns = np.array([*(columns.get(word, self.width) for word in dataset.words), self.width])  # -1 too

    def get_all(self, rows: Mapping[str, Array]) -> dict[str, Tensor]:
        said = torch.from_numpy(self.columns[self.dataset.arrays["scene_words"][rows["features"]]])
        marks = torch.zeros(len(said), self.width + 1, device=self.device)
        marks.scatter_(1, said.to(self.device, non_blocking=True), 1.0)
        return {"features": torch.layer_norm(marks[:, :-1], [self.width])}


class Examples:
    """Some items' sentences, as token ids, and the scene of each. A video's sentences are its first `max_events`."""

    def __init__(
        self,
        features: Features,
        items: Array,
        vocabulary: Vocabulary,
        config: Config,
        max_events: int,
        whole_videos: bool = False,
    ) -> None:
        self.whole_videos = whole_videos  # a scene has all the rows of its video
        self.features = features
        self.dataset = features.dataset
        self.items = items
        self.config = config
        self.video = self.dataset.kind == "video"
        self.paragraphs = self.video and not self.dataset.clips  # else an item's sentences are alternatives
        starts = self.dataset.starts["lengths"]
        counts = np.minimum(starts[items + 1] - starts[items], max_events if self.paragraphs else 1 << 30)
        self.captions = ranges(starts[items], counts)  # each sentence's place in the dataset
        self.owners = np.repeat(np.arange(len(items)), counts)
        self.firsts = offsets(counts)
        self.ids = np.array([*vocabulary.encode(self.dataset.words), -1], np.int32)  # -1, no word, maps to itself

        words = np.minimum(self.dataset.arrays["lengths"][self.captions], config.max_words)
        self.lengths = words.astype(np.int64) + 1
        self.tokens = np.zeros((len(words), self.lengths.max()), np.int32)
        for place in range(words.max()):
            at = self.dataset.token_starts[self.captions[words > place]] + place
            self.tokens[words > place, place] = self.ids[self.dataset.arrays["tokens"][at]]
        self.tokens[np.arange(len(words)), words] = vocabulary.end

    @property
    def distinct_scenes(self) -> Array:
        """One sentence for each scene: every event of a video, and any other item's first caption."""
        return np.arange(len(self.captions)) if self.paragraphs else self.firsts[:-1]

    def blocks(self, sentences: Array, size: int = 0) -> Iterator[Array]:
        """Ascending sentences in blocks of about `size`, never parting an item."""
        size = size or self._block_size()
        owners = self.owners[sentences]
        yield from np.split(sentences, np.setdiff1d(owners.searchsorted(owners[size::size]), [0]))

    def _block_size(self) -> int:
        """A block costs the same launches whatever its size, so on a GPU it is as large as the memory suits."""
        size = {"image": 1024, "pose": 256, "video": 64 if self.config.width > 256 else 256}[self.dataset.kind]
        if self.video and self.features.device.type != "cpu":
            _, total = gpu_memory(self.features.device)
            return max(size, min(512, total // (150 << 20)))
        return size

    def text(self, sentences: Array) -> Text:
        return Text(torch.from_numpy(self.tokens[sentences]).long(), torch.from_numpy(self.lengths[sentences]))

    def rows(self, sentences: Array) -> tuple[Array, Array]:
        """The rows of `features` that these sentences' scenes use, and how many each has."""
        items = self.items[self.owners[sentences]]
        starts = self.dataset.starts["features"]
        if self.video:
            first, last = self.dataset.arrays["spans"][self.captions[sentences]].T
            counts = np.minimum(last - first + 1, self.config.video_slots - 2).astype(np.int64)
            return _evenly(starts[items] + first, starts[items] + last, counts), counts
        counts = -(-(starts[items + 1] - starts[items]) // self.config.frame_stride)
        return np.repeat(starts[items], counts) + ranges(0 * counts, counts) * self.config.frame_stride, counts

    def scenes(self, sentences: Array) -> Scenes:
        """Videos must come whole and in order."""
        rows, counts = self.rows(sentences)
        if not self.video:
            return {"features": self.features.get("features", rows), "rows": torch.from_numpy(counts)}
        arrays = self.dataset.arrays
        owners = self.owners[sentences]
        captions = self.captions[sentences]
        video_starts = np.flatnonzero((sentences == self.firsts[owners]) | self.dataset.clips)
        events = torch.from_numpy(np.diff(video_starts, append=len(sentences)))
        if self.whole_videos:
            return self._in_whole_videos(sentences, torch.from_numpy(counts), events)
        wanted = {"features": rows} | ({"sentence_vectors": captions} if "sentence_vectors" in arrays else {})
        if "people" in arrays:
            people = arrays["people_per_row"][rows].astype(np.int64)
            wanted["people"] = ranges(self.dataset.people_starts[rows], people)
        scenes = cast(Scenes, self.features.get_all(wanted))
        scenes["rows"] = torch.from_numpy(counts)
        scenes["events"] = events
        if "people" in arrays:
            scenes["people_per_row"] = torch.from_numpy(people)
        if "scene_words" in arrays:
            first, last = arrays["word_spans"][captions].T + self.dataset.starts["scene_words"][self.items[owners]]
            words = arrays["scene_words"][_evenly(first, last, counts)]
            scenes["scene_words"] = torch.from_numpy(self.ids[words]).long()
        if "speech" in arrays:
            spoken = np.minimum(arrays["speech_lengths"][captions], self.config.speech_words).astype(np.int64)
            words = arrays["speech"][ranges(self.dataset.speech_starts[captions], spoken)]
            scenes["speech"] = torch.from_numpy(self.ids[words]).long()
            scenes["speech_lengths"] = torch.from_numpy(spoken)
        return scenes

    @cached_property
    def seconds(self) -> Array:
        """Each video's duration, which is not stored: its latest event's end, scaled from that row to the last."""
        found = []
        for item in self.items:
            end = max((end for _, end in self.dataset.record(item).get("timestamps", ())), default=0)
            found.append(end * len(self.dataset.rows("features", item)) / (self.dataset.rows("spans", item).max() + 1))
        return np.array(found).astype(np.int64)

    def _in_whole_videos(self, sentences: Array, rows: Tensor, events: Tensor) -> Scenes:
        videos, video_of = np.unique(self.owners[sentences], return_inverse=True)
        starts = self.dataset.starts["features"]
        counts = starts[self.items[videos] + 1] - starts[self.items[videos]]
        return {
            "features": self.features.get("features", ranges(starts[self.items[videos]], counts)),
            "rows": rows,
            "events": events,
            "videos": torch.from_numpy(np.stack([offsets(counts)[:-1], counts], 1)[video_of]),
            "spans": torch.from_numpy(self.dataset.arrays["spans"][self.captions[sentences]]).long(),
            "seconds": torch.from_numpy(self.seconds[self.owners[sentences]]),
        }

    def stored_vectors(self) -> Array:
        """The mean of each distinct scene's features, as stored."""
        vectors = np.empty((len(self.distinct_scenes), self.dataset.width("features")), np.float32)
        done = 0
        for block in self.blocks(self.distinct_scenes):
            rows, counts = self.rows(block)
            sums = np.add.reduceat(self.dataset.arrays["features"][rows].astype(np.float32), offsets(counts)[:-1])
            vectors[done : done + len(block)] = sums / counts[:, None]
            done = done + len(block)
        return vectors

    def scene_words(self) -> Iterator[list[int]]:
        """The token ids of each distinct scene's sentences."""
        bounds = [*self.distinct_scenes, len(self.captions)]
        for start, end in zip(bounds, bounds[1:], strict=False):
            yield self.tokens[start:end][np.arange(self.tokens.shape[1]) < self.lengths[start:end, None]].tolist()


def _evenly(first: Array, last: Array, counts: Array) -> Array:
    """For each span, `count` evenly spaced indices from first to last, rounded down."""
    steps = ranges(0 * counts, counts) * np.repeat(last - first, counts) // np.repeat(np.maximum(counts - 1, 1), counts)
    return np.repeat(first, counts) + steps


def prefetched(make: Callable[[int], T], steps: Iterable[int], ahead: int) -> Iterator[T]:
    """map(make, steps), with a thread working `ahead` steps in advance."""
    if not ahead:
        yield from map(make, steps)
        return
    with ThreadPoolExecutor(1) as thread:
        waiting: deque[Future[T]] = deque()
        for step in steps:
            waiting.append(thread.submit(make, step))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)
