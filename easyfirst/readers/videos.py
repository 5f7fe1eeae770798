"""ActivityNet and YouCook2 annotations, and any other folder in ActivityNet's layout."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import Any

from easyfirst.errors import UserError
from easyfirst.files import expecting, find, read_json, read_text
from easyfirst.readers.images import split_name
from easyfirst.readers.video_features import Durations, aliases, feature_loader
from easyfirst.writer import Item, Source, Tally

LAYOUT = "an object from video id to `duration`, `timestamps` ([start, end] pairs) and as many `sentences`"


def read_annotations(path: Path, split: str = "train") -> list[Item]:
    """ActivityNet's layout, or YouCook2's official one, which names each video's split itself."""
    content, items = read_json(path), []
    with expecting(path, LAYOUT):
        videos: dict[str, Any] = content.get("database", content)
        entries = videos.items()
    for name, video in entries:
        with expecting(f"{path}, video {name}", LAYOUT):
            if "annotations" in video:
                split = split_name(video["subset"], f"{path}, video {name}")
                events = [(event["segment"], event["sentence"]) for event in video["annotations"]]
            elif len(video["timestamps"]) != len(video["sentences"]):
                raise ValueError(f"{len(video['timestamps'])} timestamps for {len(video['sentences'])} sentences")
            else:
                events = list(zip(video["timestamps"], video["sentences"], strict=True))
            spans, duration = [(float(start), float(end)) for (start, end), _ in events], float(video["duration"])
            if not 0 < duration < math.inf or not math.isfinite(sum(map(sum, spans))):
                raise ValueError("the times must be finite and the duration positive")
            items.append(Item(name, split, [(text or "").rstrip() for _, text in events], None, spans, duration))
    return items


def tidy_events(items: list[Item], tally: Tally) -> None:
    """Count the faults of real annotations, and repair those that need it."""
    for item in items:
        spans = item.spans or []
        for (start, end), sentence in zip(spans, item.captions, strict=True):
            faults = {
                "events end before they start; swapped": end < start,
                "events have no length; given the nearest rows": end == start,
                "events end past the duration; cut there": 0 < item.duration < end,
                "events start before 0; cut there": start < 0,
                "sentences hold a line break; made a space": "\n" in sentence,
            }
            for fault in (fault for fault, found in faults.items() if found):
                tally.add(f"{item.split} {fault}", item.id)
        if any(later[0] < earlier[0] for earlier, later in zip(spans, spans[1:], strict=False)):
            tally.add(f"{item.split} videos list their events out of time order; kept so", item.id)
        item.spans = [(max(0.0, min(span)), max(0.0, *span)) for span in spans]
        item.captions = [" ".join(sentence.split()) for sentence in item.captions]


def _read_durations(path: Path | None) -> Durations:
    durations = {}
    for n, line in enumerate(read_text(path).split("\n") if path else [], 1):
        cells = [cell.strip(' "') for cell in re.split(r"[,;\t]", line)]
        if any(cells) and (n > 1 or re.search(r"\d", "".join(cells[1:]))):  # a first line without numbers is a header
            with expecting(f"{path}, line {n}", "an id, seconds and frames"):
                name, seconds, frames = cells
                durations[name] = (float(seconds), int(frames))
    return durations


def _with_second_references(first: Path, second: Path | None, split: str) -> list[Item]:
    items = read_annotations(first, split)
    others = {item.id: item for item in read_annotations(second)} if second else {}
    for item in items:
        if other := others.get(item.id):
            item.references = [" ".join(" ".join(version.captions).split()) for version in (item, other)]
    return items


def _source(name: str, items: list[Item], folder: Path, features: Path | None, note: str = "") -> Source:
    tally, durations = Tally(), _read_durations(find(folder, "anet_duration_frame.csv", "yc2_duration_frame.csv"))
    tidy_events(items, tally)
    for item in items if durations else ():
        if not any(alias in durations for alias in aliases(item.id)):
            tally.add(f"{item.split} videos are absent from the durations file", item.id)
    if durations:  # the one video that the released programs keep without an entry
        durations.setdefault("_0CqozZun3U", (294.227, 0))
    load, layout = feature_loader(features or folder, durations, round_up=name == "youcook2")
    return Source(
        "video", name, items, load, {"name": "external", "features": layout}, tally, layout != "COOT", note=note
    )


def read_activitynet(folder: Path, features: Path | None) -> Source:
    if not (train := find(folder, "train.json")):
        raise UserError(f"{folder} has no train.json.")
    if find(folder, "anet_entities_val_1.json"):
        name, note, files = (
            "activitynet",
            "",
            {"val": "anet_entities_val_{}.json", "test": "anet_entities_test_{}.json"},
        )
    elif find(folder, "val_1.json"):
        name, files = "activitynet-official", {"val": "val_{}.json"}
        note = "Prepared without the ae-val and ae-test files: all of val_1.json validates, and there is no test split."
    else:
        name, note, files = "videos", "", {"val": "val.json", "test": "test.json"}
    items = read_annotations(train, "train")
    for split, pattern in files.items():
        if first := find(folder, pattern.format(1)):
            items += _with_second_references(first, find(folder, pattern.format(2)) if "{" in pattern else None, split)
        elif split == "val":
            raise UserError(f"{folder} has none of val.json, val_1.json and anet_entities_val_1.json.")
    return _source(name, items, folder, features, note)


def read_youcook2(folder: Path, features: Path | None) -> Source:
    train, val = (find(folder, f"yc2_{split}_anet_format.json") for split in ("train", "val"))
    if train and val:
        items = read_annotations(train, "train") + read_annotations(val, "val")
    elif official := find(folder, "youcookii_annotations_trainval.json", "yc2_annotations_trainval.json"):
        items = read_annotations(official)
    else:
        raise UserError(
            f"{folder} has neither youcookii_annotations_trainval.json nor yc2_{{train,val}}_anet_format.json."
        )
    return _source("youcook2", items, folder, features)
