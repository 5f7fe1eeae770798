"""Datasets of the papers' shapes for the benchmarks, and timing.

Where EASYFIRST_SHARED names the folder of real data, captions, event counts and lengths come from
it. Otherwise they are generated with similar statistics.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from easyfirst.config import load_config
from easyfirst.data.dataset import Dataset, is_prepared
from easyfirst.data.readers import images, videos
from easyfirst.data.readers.video_features import row_spans
from easyfirst.data.text import tokenise
from easyfirst.data.writer import Item, Loader, Source, Tally, write_dataset
from easyfirst.io import Array
from train import Trainer

SHARED = Path(os.environ["EASYFIRST_SHARED"]) / "data" if os.environ.get("EASYFIRST_SHARED") else None
RNG = np.random.default_rng(0)


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median time of some calls."""
    times = []
    for _ in range(repeats):
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        started = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return float(np.median(times))


def in_turns(works: Sequence[Callable[[], object]], repeats: int) -> Array:
    """Processor seconds, (repeats, works), after a warm-up. They take turns, so that a busy spell slows them all."""
    works[-1]()
    times = np.zeros((repeats, len(works)))
    for repeat, column in np.ndindex(times.shape):
        started = time.process_time()
        works[column]()
        times[repeat, column] = time.process_time() - started
    return times


def sentence(mean: float, deviation: float, words: int) -> str:
    """Words that follow Zipf's law."""
    ranks = np.exp(RNG.uniform(0, np.log(words), max(3, round(RNG.normal(mean, deviation))))).astype(int)
    return " ".join(f"w{rank}" for rank in ranks)


def _prepared(folder: Path, kind: str, items: list[Item], load: Loader, words: int) -> Path:
    """Rare words are merged, or unused ones added to the last item's caption, to reach exactly `words`."""
    training = [item for item in items if item.split == "train"]
    texts = [[tokenise(caption, kind == "video") for caption in item.captions] for item in training]
    found, counts = np.unique([word for item in texts for caption in item for word in caption], return_counts=True)
    kept = set(found[np.argsort(-counts, kind="stable")[:words]])
    for item, captions in zip(training, texts, strict=True):
        item.tokens = [" ".join(word if word in kept else found[counts.argmax()] for word in text) for text in captions]
    assert training[-1].tokens
    training[-1].tokens[-1] += "".join(f" unused{n}" for n in range(words - len(kept)))
    return write_dataset(Source(kind, "benchmark", items, load, {}), folder).folder


def _images(folder: Path) -> Path:
    if SHARED:
        items = images.read_flickr8k(SHARED / "flickr8k", 0, Tally())[1]
        return _prepared(folder, "image", items, images.stored_features(SHARED / "flickr8k/resnet50.npz", items), 9486)
    splits = ["train"] * 6000 + ["val"] * 1000 + ["test"] * 1000
    items = [Item(n, split, [sentence(10.5, 2.4, 9486) for _ in range(5)]) for n, split in enumerate(splits)]
    return _prepared(folder, "image", items, lambda _: {"features": RNG.random((1, 2048), np.float32)}, 9486)


def _poses(folder: Path) -> Path:
    """Clips of about 3.1 s at 30 frames a second. The real text is YouCook2's instructions."""
    texts = [sentence(9.6, 4, 761) for _ in range(2600)]
    if SHARED:
        recipes = videos.read_annotations(SHARED / "youcook2/yc2_train_anet_format.json")
        texts = [text for video in recipes for text in video.captions][:2600]
    items = [Item(n, "train" if n < 2332 else "val", [text]) for n, text in enumerate(texts)]
    return _prepared(folder, "pose", items, lambda _: {"features": RNG.random((RNG.integers(50, 137), 51))}, 761)


def _videos(folder: Path) -> Path:
    """100 snippets a video, each with 0 to 4 people and 35 of that video's 150 scene words."""
    items = []
    for n in range(220):
        lengths = 120 * RNG.beta(1, 2.2, 2 + RNG.geometric(0.37) - 1)
        starts = [RNG.uniform(0, 120 - length) for length in lengths]
        spans = sorted(zip(starts, starts + lengths, strict=True))
        items.append(Item(f"v_{n}", "train", [sentence(14.5, 6, 10648) for _ in spans], None, spans, 120))
    if SHARED:
        items = videos.read_annotations(SHARED / "activitynet/train.json")[:220]
        videos.tidy_events(items, Tally())
    for item in items[:16] + items[80:]:  # enough events for a GPU's block of decoding
        item.split = "val"

    def load(item: Item) -> dict[str, Any]:
        people = RNG.integers(0, 5, 100)
        spans = row_spans(item, 100, item.duration / 100)
        words = RNG.choice(8000, 150)
        return {
            "features": RNG.random((100, 2048), np.float32),
            "spans": spans,
            "people": RNG.random((people.sum(), 2048), np.float32),
            "people_per_row": people,
            "scene_words": [[f"unused{word}" for word in RNG.choice(words, 35, replace=False)] for _ in range(100)],
            "word_spans": spans,
            "sentence_vectors": RNG.random((len(spans), 512), np.float32),
        }

    return _prepared(folder, "video", items, load, 10648)


def dataset(name: str, scratch: Path) -> Path:
    if not is_prepared(scratch / name):
        {"coco": _images, "yoga": _poses, "activitynet": _videos}[name](scratch / name)
    return scratch / name


def trainer(config: str, scratch: Path, **overrides: Any) -> Trainer:
    """The product's own trainer for a bundled config, at the paper's vocabulary size."""
    folder = dataset(config.partition("_")[0], scratch)
    values = {"data": folder, "runs": scratch / "runs", "min_count": 1} | overrides
    return Trainer(load_config(config, values), Dataset(folder))
