"""ActivityNet and YouCook2 annotations, and any other folder in ActivityNet's layout."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import Any

from easyfirst.data.readers import speech as spoken
from easyfirst.data.readers.archives import Archive, aliases
from easyfirst.data.readers.images import assign_splits, split_name
from easyfirst.data.readers.video_features import Durations, NoFeatures, feature_loader
from easyfirst.data.writer import Item, Loader, Source, Tally
from easyfirst.errors import UserError
from easyfirst.io import expecting, find, read_json, read_text

LAYOUT = "an object from video id to `duration`, `timestamps` ([start, end] pairs) and as many `sentences`"
DEVELOPMENT_SHARE = 0.1  # of YouCook2's training videos, when it is prepared with speech


def read_annotations(path: Path, split: str = "train") -> list[Item]:
    """ActivityNet's layout, or YouCook2's official one, which names each video's split itself."""
    content = read_json(path)
    items = []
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
            spans = [(float(start), float(end)) for (start, end), _ in events]
            duration = float(video["duration"])
            if not 0 < duration < math.inf or not math.isfinite(sum(map(sum, spans))):
                raise ValueError("the times must be finite and the duration positive")
            items.append(Item(name, split, [(text or "").rstrip() for _, text in events], None, spans, duration))
    return items


def tidy_events(items: list[Item], tally: Tally, order: str = "kept so") -> None:
    """Count the faults of real annotations, and repair those that need it. `order` says what becomes of disorder."""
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
            tally.add(f"{item.split} videos list their events out of time order; {order}", item.id)
        item.spans = [(max(0.0, min(span)), max(0.0, *span)) for span in spans]
        item.captions = [" ".join(sentence.split()) for sentence in item.captions]


def arrange_events(items: list[Item], tally: Tally) -> None:
    """Put each video's events in time order, as predictions are. Sentences of one span are alternatives.

    If no video has two spans, they all stay, and the dataset is one of clips. Otherwise an event
    trains on its first sentence, and its others make further reference paragraphs.
    """
    if all(len(set(item.spans or ())) == 1 for item in items):
        return
    for item in items:
        events: dict[tuple[float, float], list[str]] = {}
        for span, sentence in sorted(zip(item.spans or (), item.captions, strict=True), key=lambda event: event[0][0]):
            events.setdefault(span, []).append(sentence)
        most = max(map(len, events.values()))
        if most > 1:
            spare = len(item.captions) - len(events)
            tally.add("sentences repeat an event's span; kept as references, and not trained on", item.id, spare)
            paragraphs = (" ".join(texts[n % len(texts)] for texts in events.values()) for n in range(most))
            item.references = [paragraph for paragraph in paragraphs if paragraph.strip()]
        item.spans = list(events)
        item.captions = [max(texts, key=bool) for texts in events.values()]  # the first that is not empty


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
        other = others.get(item.id)
        if other:
            item.references = [" ".join(" ".join(version.captions).split()) for version in (item, other)]
    return items


def _find_durations(dataset: str, items: list[Item], folders: list[Path]) -> Durations:
    """From the first durations file that lists any of these videos."""
    for folder in folders:
        for path in Archive(folder, dataset).named(r"(anet|yc2)_duration_frame\.csv"):
            durations = _read_durations(path)
            if any(alias in durations for item in items for alias in aliases(item.id)):
                return durations
    return {}


def _visual(dataset: str, items: list[Item], folder: Path, features: Path | None, tally: Tally) -> tuple[Loader, str]:
    """The loader of the stored features, and the name of their layout."""
    durations = _find_durations(dataset, items, [folder, features] if features else [folder])
    kept_anyway = {"_0CqozZun3U": (294.227, 0)} if durations else {}  # the released programs' one exception
    found = feature_loader(features or folder, kept_anyway | durations, dataset == "youcook2", dataset, items, tally)
    for item in items if durations else ():
        if not any(alias in durations for alias in aliases(item.id)):
            tally.add(f"{item.split} videos are absent from the durations file", item.id)
    return found


def _source(
    dataset: str, name: str, items: list[Item], folder: Path, features: Path | None, speech: Path | None, note: str = ""
) -> Source:
    tally = Tally()
    tidy_events(items, tally)
    try:
        load, layout = _visual(dataset, items, folder, features, tally)
    except NoFeatures:
        if features or not speech:
            raise
        source = Source("video", name, items, spoken.WithSpeech(), spoken.ENCODER, tally)
        inputs = "The input is speech, with no visual features"
    else:
        encoder = {"name": "external", "features": layout}
        source = Source("video", name, items, load, encoder, tally, parallel=layout != "COOT", note=note)
        if not speech:
            return source
        source.load = spoken.WithSpeech(load)
        inputs = "The input is speech beside visual features"
    spoken.add_event_speech(speech, items, tally)
    source.name = f"{name}-speech"  # no table quotes a paper beside this name
    source.note = f"{inputs}, so these scores reproduce no published ones. {note}".strip()
    return source


def read_activitynet(folder: Path, features: Path | None, speech: Path | None = None) -> Source:
    train = find(folder, "train.json")
    if not train:
        raise UserError(f"{folder} has no train.json.")
    if find(folder, "anet_entities_val_1.json"):
        name = "activitynet"
        note = ""
        files = {"val": "anet_entities_val_{}.json", "test": "anet_entities_test_{}.json"}
    elif find(folder, "val_1.json"):
        name = "activitynet-official"
        files = {"val": "val_{}.json"}
        note = "Prepared without the ae-val and ae-test files: all of val_1.json validates, and there is no test split."
    else:
        name = "videos"
        note = ""
        files = {"val": "val.json", "test": "test.json"}
    items = read_annotations(train, "train")
    for split, pattern in files.items():
        first = find(folder, pattern.format(1))
        if first:
            items += _with_second_references(first, find(folder, pattern.format(2)) if "{" in pattern else None, split)
        elif split == "val":
            raise UserError(f"{folder} has none of val.json, val_1.json and anet_entities_val_1.json.")
    return _source("activitynet", name, items, folder, features, speech, note)


def read_youcook2(folder: Path, features: Path | None, speech: Path | None = None, seed: int = 0) -> Source:
    """With speech, the official validation videos become the test split, and some training videos validate."""
    train, val = (find(folder, f"yc2_{split}_anet_format.json") for split in ("train", "val"))
    official = find(folder, "youcookii_annotations_trainval.json", "yc2_annotations_trainval.json")
    if train and val:
        items = read_annotations(train, "train") + read_annotations(val, "val")
    elif official:
        items = read_annotations(official)
    else:
        raise UserError(
            f"{folder} has neither youcookii_annotations_trainval.json nor yc2_{{train,val}}_anet_format.json."
        )
    if not speech:
        return _source("youcook2", "youcook2", items, folder, features, None)
    training = [item.id for item in items if item.split == "train"]
    development = max(1, round(DEVELOPMENT_SHARE * len(training)))
    splits = assign_splits(training, seed, development, 0)
    for item in items:
        item.split = splits[item.id] if item.split == "train" else "test"
    note = (
        "The test split is YouCook2's official validation videos; "
        f"the validation split is {development} videos set aside from its training videos."
    )
    return _source("youcook2", "youcook2", items, folder, features, speech, note)
