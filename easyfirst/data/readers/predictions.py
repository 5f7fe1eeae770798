"""Predictions and references in COCO's and ActivityNet's formats, matched by id."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from easyfirst.data.readers.archives import aliases
from easyfirst.data.readers.images import bare, item_id
from easyfirst.errors import UserError
from easyfirst.files import expecting, read_json


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"a caption is {'null' if value is None else type(value).__name__}, not text")
    return value


def read_predictions(path: Path) -> tuple[dict[str, list[str]], bool]:
    """Each id's sentences, and whether they are a video's."""
    content = read_json(path)
    found = dict[str, list[str]]()
    with expecting(path, "a list of {image_id, caption}, or `results` from video id to a list of {sentence}"):
        if isinstance(content, dict) and "annotations" not in content:
            for name, value in content.get("results", content).items():
                events = [{"sentence": value}] if isinstance(value, str) else value
                found[str(item_id(name))] = [_text(event["sentence"]) for event in events]
            return found, any(not isinstance(value, str) for value in content.values())
        for entry in content["annotations"] if isinstance(content, dict) else content:
            name = str(item_id(entry["image_id"]))
            if name in found:
                raise UserError(f"{path} has two captions for image {name}. Keep one.")
            found[name] = [_text(entry["caption"])]
    return found, False


def _reference_pairs(content: dict[str, Any]) -> list[tuple[Any, Any]]:
    if "annotations" in content:
        return [(entry["image_id"], entry["caption"]) for entry in content["annotations"]]
    if "images" in content:
        return [(i.get("cocoid", i["filename"]), s["raw"]) for i in content["images"] for s in i["sentences"]]
    if "database" in content:  # YouCook2's one file holds the training videos too
        videos = {name: video for name, video in content["database"].items() if video["subset"] != "training"}
        return [(name, " ".join(event["sentence"] for event in video["annotations"])) for name, video in videos.items()]
    texts = {
        name: " ".join(value["sentences"]) if isinstance(value, dict) else value for name, value in content.items()
    }
    return [(name, text) for name, value in texts.items() for text in (value if isinstance(value, list) else [value])]


def read_references(paths: Sequence[Path]) -> dict[str, list[str]]:
    references: dict[str, list[str]] = {}
    for path in paths:
        with expecting(path, "COCO captions, ActivityNet annotations, or an object from id to paragraph"):
            pairs = [(str(item_id(name)), _text(text)) for name, text in _reference_pairs(read_json(path))]
        known = set(references)
        for name, text in pairs:
            references.setdefault(next((alias for alias in aliases(name) if alias in known), name), []).append(text)
    return references


def match(predictions: dict[str, list[str]], references: dict[str, list[str]]) -> dict[str, list[str]]:
    """The predictions under the references' ids, so that 42 meets "42", and "abc" meets "v_abc"."""
    known = {bare(name): name for name in references} | {name: name for name in references}
    matched: dict[str, list[str]] = {}
    for name, sentences in predictions.items():
        found = next((known[s] for s in (*aliases(name), bare(name)) if s in known), None)
        if found is not None:
            if found in matched:
                raise UserError(f"two predictions match the reference {found!r}. Keep one.")
            matched[found] = sentences
    if not matched:
        ours, theirs = (next(iter(ids), "nothing") for ids in (predictions, references))
        raise UserError(
            f"no prediction matches a reference: their ids look like {ours!r} and {theirs!r}. Check the split."
        )
    return matched
