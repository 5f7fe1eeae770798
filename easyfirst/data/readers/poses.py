"""3D pose datasets: the paper's collection from subtitled videos, and HumanML3D or KIT-ML."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Container
from pathlib import Path
from typing import Any

import numpy as np

from easyfirst.data.dataset import is_prepared
from easyfirst.data.language import BODY_PARTS, lemmatise
from easyfirst.data.readers.images import assign_splits
from easyfirst.data.readers.subtitles import read_subtitles
from easyfirst.data.writer import Item, Loader, Skip, Source, Tally
from easyfirst.errors import UserError, log
from easyfirst.io import Array, expecting, find, read_array, read_text

ENCODER = {"name": "poses"}
YOGA_NOTE = "The paper's Yoga Videos were not released; these clips were collected the same way from other videos."
_FLAT = (
    "{} holds 2D poses, such as AlphaPose writes: x and y in pixels and a confidence for each joint. With 17 joints "
    "that is 51 numbers a frame too, but it is not 3D. Lift it with VideoPose3D first; see docs/yoga.md."
)


def read_poses(path: Path) -> Array:
    """(frames, joints x 3), from that shape or from (frames, joints, 3)."""
    if path.suffix.lower() == ".json":
        raise UserError(_FLAT.format(path) if "keypoints" in read_text(path)[:10_000] else f"{path} must be a .npy.")
    array = read_array(path)
    array = array[0] if array.ndim == 4 and len(array) == 1 else array
    if array.ndim == 3 and array.shape[2] == 2:
        raise UserError(f"{path} has two numbers for each joint. Lift it to 3D first; see docs/yoga.md.")
    if not array.size or array.ndim not in (2, 3) or array.shape[-1] % 3 or array.shape[2:] not in ((), (3,)):
        raise UserError(f"{path} has shape {array.shape}, but poses need (frames, joints, 3).")
    joints = array.reshape(-1, 3)
    if np.abs(joints[:, :2]).max() > 20 and 0 <= joints[:, 2].min() <= joints[:, 2].max() < 5:
        raise UserError(_FLAT.format(path))
    return array.reshape(len(array), -1)


def _doubts(frames: Array) -> list[str]:
    """2D poses that are scaled or padded cannot be told from 3D ones for certain, so they are counted."""
    third = frames.reshape(-1, 3)[:, 2]
    looks = {
        "the third number of every joint lies in 0 to 1, like a confidence": 0 <= third.min() <= third.max() <= 1.1,
        "the third number of every joint is the same": third.min() == third.max(),
        "all numbers are positive and large, like pixels": frames.min() >= 0 and frames.max() > 100,
    }
    return [f"clips may be 2D poses, not 3D: {sign}; kept" for sign, found in looks.items() if found][-1:]


def _read_humanml3d_clip(path: Path) -> Array:
    """The release has clips of one frame, stored as (joints, 3), and clips with NaN. Its split lists name both."""
    frames = read_poses(path)
    if not np.isfinite(frames).all():
        raise Skip("whose poses hold NaN or infinity")
    return frames.reshape(1, -1) if frames.shape[1] == 3 else frames


def pose_loader(fps: float | None, reader: Callable[[Path], Array] = read_poses) -> Loader:
    """Load an item's file, cut to its span if it has one."""

    @functools.lru_cache(maxsize=1)
    def read(file: Path) -> tuple[Array, list[str]]:
        frames = reader(file)
        return frames, _doubts(frames)

    def load(item: Item) -> dict[str, Any]:
        if item.file is None or not item.file.exists():
            raise Skip("without a pose file")
        frames, doubts = read(item.file)
        if not item.spans:
            return {"features": frames, "notes": doubts + ["clips have a single frame"] * (len(frames) == 1)}
        if not fps:
            raise UserError("pose files carry no frame rate, and cutting them needs one. Give it with --fps.")
        first = math.floor(item.spans[0][0] * fps)
        last = math.ceil(item.spans[0][1] * fps)
        if first >= min(last, len(frames)):
            raise Skip("past the end of their pose file (is --fps right?), or of no length,")
        notes = ["clips run past the end of their pose file; cut there"] if last > len(frames) + 1 else []
        return {"features": frames[first:last], "notes": doubts + notes}

    return load


def _is_foreign(subtitles: Path, videos: Container[str]) -> bool:
    """Whether its name carries a language tag, as in NAME.de.srt, that is not English's."""
    return subtitles.stem not in videos and not re.search(r"\.en(g|glish)?\b[\w-]*$", subtitles.stem, re.IGNORECASE)


def _raw_files(folder: Path) -> list[Path]:
    """Those under a folder, but for hidden ones and those of a dataset that was prepared into it."""
    files = sorted(folder.rglob("[!.]*"))
    prepared = {file.parent for file in files if file.name == "split.npy" and is_prepared(file.parent)}
    hidden = {place for place in folder.rglob(".*") if place.is_dir()}
    return [file for file in files if (prepared | hidden).isdisjoint(file.parents)]


def by_name(folder: Path, suffixes: Container[str]) -> dict[str, Path]:
    """The files of these kinds under a folder, by their names without the suffix. Hidden ones are passed over."""
    files: dict[str, Path] = {}
    for file in _raw_files(folder):
        if file.suffix.lower() in suffixes and files.setdefault(file.stem, file) != file:
            raise UserError(f"{files[file.stem]} and {file} have one name. Give each video a name of its own.")
    return files


def _subtitle_files(folder: Path) -> list[Path]:
    files = _raw_files(folder)
    return [file for end in (".vtt", ".srt") for file in files if file.suffix.lower() == end]


def pair_subtitles(folder: Path, videos: Container[str], lacking: str, tally: Tally) -> dict[str, Path]:
    """Each video's subtitles. English ones come first, as the body parts are English words."""
    paired: dict[str, Path] = {}
    for file in sorted(_subtitle_files(folder), key=lambda file: _is_foreign(file, videos)):
        video = next((name for name in (file.stem, file.stem.rpartition(".")[0]) if name in videos), None)
        if video is None or video in paired:
            tally.add(f"subtitle files left out: {'their video has another' if video else lacking}", file.name)
            continue
        paired[video] = file
        if _is_foreign(file, videos):
            tally.add("subtitle files are not tagged as English, and were read as English", file.name)
    return paired


def spoken_clips(video: str, subtitles: Path, file: Path, tally: Tally) -> list[Item]:
    """One clip of `file` for each spoken line that names a body part."""
    items = []
    lines = read_subtitles(subtitles)
    for n, (line, lemmas) in enumerate(zip(lines, lemmatise(line.text for line in lines), strict=True)):
        if BODY_PARTS.isdisjoint(lemmas):
            tally.add("lines that name no body part left out", f"{subtitles.name}: {line.text}")
            continue
        text = [" ".join(lemmas)]
        span = [(line.start, line.end)]
        items.append(Item(f"{video}#{n}", "train", [line.text], file, span, tokens=text, references=text))
    return items


def video_of(clip: Item) -> str:
    return str(clip.id).rpartition("#")[0]


def check_enough(count: int, by_clip: bool, tally: Tally) -> None:
    if count < 3:
        remedy = "Add videos" + ("" if by_clip else ", or pass --split-by clip")
        message = f"three splits need three {'clips' if by_clip else 'videos'}, not {count}. {remedy}."
        raise UserError("\n".join([message, *tally.lines()]))


def split_clips(items: list[Item], by_clip: bool, seed: int, tally: Tally) -> None:
    """Validation and test each get 12% of the videos, or of the clips."""
    groups = [str(item.id) if by_clip else video_of(item) for item in items]
    count = len(set(groups))
    check_enough(count, by_clip, tally)
    splits = assign_splits(groups, seed, *[max(1, round(0.12 * count))] * 2)
    for item, group in zip(items, groups, strict=True):
        item.split = splits[group]


def read_yoga(folder: Path, poses: Path | None, fps: float | None, by_clip: bool, seed: int) -> Source:
    """From stored poses. NAME.vtt, NAME.en.vtt or NAME.srt goes with NAME.npy."""
    arrays = by_name(poses or folder, (".npy",))
    if not arrays:
        for file in sorted((poses or folder).rglob("*.json")):
            read_poses(file)
        raise UserError(f"{poses or folder} has no {'' if poses else 'video and no '}.npy pose file.")
    if not fps:
        raise UserError("pose files carry no frame rate. Give the videos' rate with --fps.")
    if not _subtitle_files(folder):
        raise UserError(f"{folder} has no .vtt or .srt file.")
    tally = Tally()
    subtitles = pair_subtitles(folder, arrays, "no pose file", tally)
    items = [item for video, file in subtitles.items() for item in spoken_clips(video, file, arrays[video], tally)]
    for video in sorted(arrays.keys() - subtitles.keys()):
        tally.add("pose files without subtitles left out", video)
    split_clips(items, by_clip, seed, tally)
    return Source("pose", "yoga", items, pose_loader(fps), ENCODER, tally, note=YOGA_NOTE)


def read_humanml3d(folder: Path, fps: float | None) -> Source:
    """A caption of part of a clip makes an item of its own."""
    joints = find(folder, "new_joints")
    texts = find(folder, "texts")
    if not joints or not texts:
        raise UserError(f"{folder} needs the folders new_joints and texts, beside train.txt, val.txt and test.txt.")
    sample = min(joints.glob("*.npy"), default=None)
    if not fps and sample:
        fps = 12.5 if read_array(sample).shape[-2:] == (21, 3) else 20
        log(f"Taking {fps} frames a second, as in {'HumanML3D' if fps == 20 else 'KIT-ML'}; --fps gives another rate.")
    items = []
    tally = Tally()
    for split in ("train", "val", "test"):
        listing = find(folder, f"{split}.txt")
        for name in read_text(listing).split() if listing else []:
            path = texts / f"{name}.txt"
            if not path.exists():
                tally.add("clips without a text file left out", name)
                continue
            captions: dict[tuple[float, float], list[str]] = {}
            for n, line in enumerate(read_text(path).split("\n"), 1):
                if line.strip():
                    with expecting(f"{path}, line {n}", "sentence#tagged sentence#start#end"):
                        sentence, _, *times = line.rsplit("#", 3)
                        start, end = np.nan_to_num([float(time) for time in times]).tolist()
                    captions.setdefault((start, end), []).append(sentence.strip())
            for span, sentences in captions.items():
                key = f"{name}@{span[0]:g}-{span[1]:g}" if any(span) else name
                items.append(Item(key, split, sentences, joints / f"{name}.npy", [span] if any(span) else None))
    return Source("pose", "humanml3d", items, pose_loader(fps, _read_humanml3d_clip), ENCODER, tally)
