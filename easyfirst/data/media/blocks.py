"""Working through a video in batches of frames, with a progress bar, so that a long one resumes where it stopped."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from easyfirst.data.media.decoding import Picture, video_seconds
from easyfirst.data.media.encoders import batched
from easyfirst.io import Array, digest, replacing

Arrays = dict[str, Array]
BLOCK = 128  # frames whose results are saved together


def work_folder(out: Path) -> Path:
    """Where the results of a dataset's videos wait until the dataset is whole."""
    return out.resolve().with_name(f".{out.resolve().name}.media")


def video_folder(work: Path, video: Path, *recipe: object) -> Path:
    """Its name changes with the video and with the recipe, so that nothing stale is taken up."""
    return work / digest(video.resolve(), video.stat().st_size, video.stat().st_mtime_ns, *recipe)


def _joined(parts: Sequence[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def through_frames(
    video: Path,
    frames: Iterator[Callable[[], Picture]],
    rate: float,
    compute: Callable[[Sequence[Picture]], Arrays],
    folder: Path | None,
) -> Arrays:
    """What `compute` gives for each batch, joined. One batch of pictures is in memory at a time.

    Each block is saved in `folder`, and is not computed again.
    """
    blocks = []
    total = round(video_seconds(video) * rate) or None
    with tqdm(desc=video.name, total=total, unit="frame", disable=None, leave=False, delay=2) as bar:
        for number, first in enumerate(frames):
            block = itertools.chain([first], itertools.islice(frames, BLOCK - 1))
            file = folder and folder / f"{number}.npz"
            if file and file.exists():
                with np.load(file) as saved:
                    blocks.append(dict(saved))
                bar.update(sum(1 for _ in block))
                continue
            parts = []
            for batch in batched(picture() for picture in block):
                parts.append(compute(batch))
                bar.update(len(batch))
            blocks.append(_joined(parts))
            if file:
                with replacing(file) as opened:
                    np.savez(opened, **blocks[-1])
    return _joined(blocks)
