"""Predictions and references in COCO's, Karpathy's, MSR-VTT's and ActivityNet's formats, matched by id."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from easyfirst.data.readers.archives import aliases
from easyfirst.data.readers.images import bare, is_flagged, item_id
from easyfirst.data.writer import MAX_CAPTION, Tally
from easyfirst.errors import UserError
from easyfirst.io import expecting, read_json

Texts = dict[str, list[str]]  # by id: a prediction's sentences, or an item's references
Starts = dict[str, list[float]]  # by id: when each event starts, in the order of the file


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"a caption is {'null' if value is None else type(value).__name__}, not text")
    return re.sub(r"[^\S \n]", " ", value)  # the published Div-2 and RE-4 split at plain spaces alone


def _check_length(text: str, name: str, path: Path) -> None:
    if len(text) > MAX_CAPTION:
        raise UserError(f"{path}: the text of {name} is longer than the limit of {MAX_CAPTION:,} characters.")


def _id(entry: Mapping[str, Any]) -> str:
    return str(item_id(entry["video_id" if "video_id" in entry and "image_id" not in entry else "image_id"]))


def _in_order(starts: Sequence[float]) -> bool:
    return list(starts) == sorted(starts)


@dataclass
class Predictions:
    sentences: Texts = field(default_factory=dict)
    video: bool = False
    starts: Starts = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> Predictions:
        content = read_json(path)
        found = cls()
        with expecting(path, "a list of {image_id, caption}, or `results` from video id to a list of {sentence}"):
            if isinstance(content, dict) and "annotations" not in content:
                found.video = any(not isinstance(value, str) for value in content.values())
                pairs = [(str(item_id(name)), value) for name, value in content.get("results", content).items()]
            else:
                entries = content["annotations"] if isinstance(content, dict) else content
                pairs = [(_id(entry), _text(entry["caption"])) for entry in entries]
            for name, value in pairs:
                if name in found.sentences:
                    raise UserError(f"{path} has two captions for image {name}. Keep one.")
                events: list[Any] = [{"sentence": value}] if isinstance(value, str) else value
                found.sentences[name] = [_text(event["sentence"]) for event in events]
                _check_length(" ".join(found.sentences[name]), name, path)
                if all(event.get("timestamp") for event in events):
                    found.starts[name] = [float(event["timestamp"][0]) for event in events]
        return found

    def put_in_time_order(self, references: References, matched: Mapping[str, str], tally: Tally) -> None:
        """A video that lists its events just as its reference does stays so."""
        for name, theirs in matched.items():
            starts = self.starts.get(name, [])
            if not _in_order(starts) and starts != references.starts.get(theirs):
                order = sorted(range(len(starts)), key=starts.__getitem__)
                self.sentences[name] = [self.sentences[name][event] for event in order]
                tally.add("predicted videos list their events out of time order; sorted", name)


@dataclass
class References:
    texts: Texts = field(default_factory=dict)
    other_ids: dict[str, dict[str, str]] = field(default_factory=dict)  # by field, such as `imgid`: its values' ids
    splits: dict[str, str] = field(default_factory=dict)  # where the file names them
    starts: Starts = field(default_factory=dict)
    tally: Tally = field(default_factory=Tally)

    @classmethod
    def read(cls, paths: Sequence[Path]) -> References:
        found = cls()
        listed = set[str]()
        for path in paths:
            known = set(found.texts)
            with expecting(path, "COCO captions, ActivityNet annotations, or an object from id to paragraph"):
                for given, texts in found._items(read_json(path)):
                    name = next((alias for alias in aliases(given) if alias in known), given)
                    listed.add(name)
                    for text in map(_text, texts):
                        _check_length(text, name, path)
                        if text.strip():
                            found.texts.setdefault(name, []).append(text)
                        else:
                            found.tally.add("empty references left out", name)
        for name in sorted(listed - found.texts.keys()):
            found.tally.add("items have no reference, and are not scored", name)
        return found

    def _items(self, content: Any) -> Iterator[tuple[str, list[Any]]]:
        """Each id with some of its references. An id may come more than once."""
        if isinstance(content, list):
            yield from self._captions(content)
        elif "annotations" in content:
            files = [(image["file_name"], image["id"]) for image in content.get("images", ()) if "file_name" in image]
            self.other_ids.setdefault("file_name", {}).update((file, str(item_id(name))) for file, name in files)
            yield from self._captions(content["annotations"])
        elif "videos" in content and "sentences" in content:
            yield from self._captions(content["sentences"])
        elif "images" in content:
            yield from self._karpathy(content["images"])
        elif "database" in content:  # YouCook2's one file holds the training videos too
            for name, video in content["database"].items():
                if video["subset"].lower() not in ("train", "training"):
                    events = video["annotations"]
                    yield name, self._video(name, [e["sentence"] for e in events], [e.get("segment") for e in events])
        else:
            for key, value in content.items():
                name = str(item_id(key))
                if isinstance(value, dict) and "captions" in value:
                    value = value["captions"]
                elif isinstance(value, dict):
                    value = self._video(name, value["sentences"], value.get("timestamps", []))
                yield name, value if isinstance(value, list) else [value]

    def _captions(self, entries: list[dict[str, Any]]) -> Iterator[tuple[str, list[Any]]]:
        for entry in entries:
            if is_flagged(entry):
                self.tally.add("references flagged as canned or rejected left out", _id(entry))
            yield _id(entry), [] if is_flagged(entry) else [entry["caption"]]

    def _karpathy(self, images: list[dict[str, Any]]) -> Iterator[tuple[str, list[Any]]]:
        names = [str(item_id(image.get("cocoid", image["filename"]))) for image in images]
        repeated = [name for name, count in Counter(names).items() if count > 1]
        if repeated:
            raise UserError(f"two images of the references are named {repeated[0]!r}. Give each a name of its own.")
        for name, image in zip(names, images, strict=True):
            for key in image.keys() & {"imgid", "filename"}:
                self.other_ids.setdefault(key, {})[str(image[key])] = name
            self.splits[name] = str(image.get("split"))
            yield name, [sentence["raw"] for sentence in image["sentences"]]

    def _video(self, name: str, sentences: list[str], spans: list[Any]) -> list[str]:
        """One paragraph, in the file's order as the published evaluators have it."""
        if spans and all(spans):
            self.starts.setdefault(name, [float(span[0]) for span in spans])
            if not _in_order([float(span[0]) for span in spans]):
                self.tally.add("reference videos list their events out of time order; kept so", name)
            if len(spans) > 1 and all(span == spans[0] for span in spans):
                self.tally.add("reference videos have one span for all sentences; joined as a paragraph", name)
        return [" ".join(sentences)]

    def match(self, names: Sequence[str]) -> dict[str, str]:
        """The reference id of each of these ids that has one. They are all looked up in the same field."""
        fields = {"id": {name: name for name in self.texts}} | self.other_ids
        readings = {key: _look_up(names, ids) for key, ids in fields.items()}
        most = max(map(len, readings.values()))
        best = {key: reading for key, reading in readings.items() if len(reading) == most}
        # Of readings that fit equally, one whose items are all of one split is the one that was meant.
        best = {k: r for k, r in best.items() if len({self.splits.get(name) for name in r.values()}) == 1} or best
        first, *others = best.values()
        if any(other != first for other in others):
            raise UserError(
                f"the predictions' ids fit the references' {' and their '.join(best)}, differently. "
                "Key the predictions by whole file names, such as 12.jpg."
            )
        matched = {ours: theirs for ours, theirs in first.items() if theirs in self.texts}
        if not matched:
            ours, theirs = (next(iter(ids), "nothing") for ids in (names, self.texts))
            raise UserError(
                f"no prediction matches a reference: their ids look like {ours!r} and {theirs!r}. Check the split."
            )
        twice = [name for name, count in Counter(matched.values()).items() if count > 1]
        if twice:
            raise UserError(f"two predictions match the reference {twice[0]!r}. Keep one.")
        return matched


def _look_up(names: Sequence[str], ids: Mapping[str, str]) -> dict[str, str]:
    """By the exact id first, and then so that 42 meets "0042.jpg", and "abc" meets "v_abc"."""
    spelt: dict[str, list[str]] = {}
    for key in ids:
        spelt.setdefault(bare(key), []).append(key)
    found = {}
    for name in names:
        spellings = [alias for alias in (*aliases(name), bare(name)) if alias in ids or alias in spelt]
        keys = [] if not spellings else [spellings[0]] if spellings[0] in ids else spelt[spellings[0]]
        if len(keys) > 1:
            raise UserError(f"the prediction {name!r} fits the references {keys[0]!r} and {keys[1]!r}. Use whole ids.")
        if keys:
            found[name] = ids[keys[0]]
    return found


def read_predictions(path: Path) -> tuple[Texts, bool]:
    """Each id's sentences in the file's order, and whether they are a video's."""
    found = Predictions.read(path)
    return found.sentences, found.video


def read_references(paths: Sequence[Path]) -> Texts:
    return References.read(paths).texts


def match(predictions: Texts, references: Texts) -> Texts:
    """The predictions under the references' ids."""
    return {theirs: predictions[ours] for ours, theirs in References(references).match(list(predictions)).items()}
