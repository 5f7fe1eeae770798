"""COCO and Flickr8k in their several layouts, and other datasets in the same ones."""

from __future__ import annotations

import re
from collections import defaultdict
from pathlib import Path
from typing import Any, cast

import numpy as np

from easyfirst.data.readers.image_files import IMAGE_SUFFIXES as IMAGE_SUFFIXES
from easyfirst.data.readers.image_files import bare as bare
from easyfirst.data.readers.image_files import locate_images as locate_images
from easyfirst.data.readers.image_files import one_vector as one_vector
from easyfirst.data.readers.image_files import stored_features as stored_features
from easyfirst.data.writer import Item, Tally
from easyfirst.errors import UserError, unknown
from easyfirst.io import (
    expecting,
    find,
    parse_json,
    read_json,
    read_table,
    read_text,
)

SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "restval": "train",
    "test": "test",
    "testing": "test",
} | dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "val")


_KARPATHY = "Karpathy's JSON: `images`, each with `filename`, `split` and `sentences`"


def split_name(name: object, where: object) -> str:
    split = SPLIT_NAMES.get(str(name).strip().lower())
    if split is None:
        raise UserError(f"{where}: {unknown('split', name, ['train', 'val', 'test'])}")
    return split


def assign_splits(groups: list[Any], seed: int, val: int, test: int) -> dict[Any, str]:
    """A seeded split that does not depend on the order of the input."""
    ordered = sorted(set(groups), key=str)
    order = np.random.default_rng(seed).permutation(len(ordered))
    return {ordered[i]: "val" if n < val else "test" if n < val + test else "train" for n, i in enumerate(order)}


def item_id(value: object) -> str | int:
    """An id as it was before a spreadsheet or a data frame made 12 into 12.0."""
    if isinstance(value, str):
        return re.sub(r"^(\d+)\.0$", r"\1", value.strip())
    exact = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    if type(value) is not int and not exact:
        raise ValueError(f"{value!r} is not an id")
    return int(cast(float, value))


def is_flagged(annotation: dict[str, Any]) -> bool:
    """VizWiz marks the captions that its evaluator leaves out."""
    return bool(annotation.get("is_precanned") or annotation.get("is_rejected"))


def _read_json(path: Path) -> Any:
    """The file's content, in which each of Karpathy's images is already an item."""

    def as_item(image: dict[str, Any]) -> Item | dict[str, Any]:
        if "sentences" not in image:
            return image
        return Item(
            item_id(image.get("cocoid", image["filename"])),
            split_name(image["split"], f"{path}, image {image['filename']}"),
            [(sentence["raw"] or "").strip() for sentence in image["sentences"]],
            Path(image.get("filepath") or "", image["filename"]),
            tokens=[" ".join(sentence["tokens"]).lower() for sentence in image["sentences"]],
        )

    with expecting(path, _KARPATHY):
        return parse_json(read_text(path), path, as_item)


def read_karpathy(path: Path, content: Any = None) -> tuple[str, list[Item]]:
    content = content or _read_json(path)
    with expecting(path, _KARPATHY):
        if not all(isinstance(image, Item) for image in content["images"]):
            raise KeyError("sentences")
        return content.get("dataset", "karpathy"), content["images"]


def _read_coco_file(path: Path, tally: Tally, content: Any = None) -> list[Item]:
    content = content or read_json(path)
    with expecting(path, "COCO's `images` (id, file_name) and `annotations` (image_id, caption)"):
        items = [Item(item_id(image["id"]), "train", [], Path(image["file_name"])) for image in content["images"]]
        by_id = {bare(item.id): item for item in items} | {str(item.id): item for item in items}
        for entry in content["annotations"]:
            item = by_id.get(str(item_id(entry["image_id"]))) or by_id.get(bare(item_id(entry["image_id"])))
            if is_flagged(entry):
                tally.add("captions flagged as canned or rejected left out", entry["image_id"])
            elif item:
                item.captions.append((entry["caption"] or "").strip())
            else:
                tally.add("captions of unlisted images left out", entry["image_id"])
    return items


def _with_seeded_split(training: list[Item], held: list[Item], where: Path, seed: int, tally: Tally) -> list[Item]:
    """COCO's files have no test split, so val and test are cut from `held`, and its other images train."""
    size = min(5000, max(1, len(held) // (2 if training else 10)))
    splits = assign_splits([item.id for item in held], seed, size, size)
    for item in held:
        item.split = splits[item.id]
    tally.add("images put in val and test by a seeded split, which is not Karpathy's", where.name, 2 * size)
    return training + held


def _read_either_json(path: Path, seed: int, tally: Tally) -> tuple[str, list[Item]]:
    """One file in Karpathy's layout or in COCO's, whatever its name."""
    content = _read_json(path)
    if isinstance(content, dict) and "annotations" in content:
        return "images", _with_seeded_split([], _read_coco_file(path, tally, content), path, seed, tally)
    return read_karpathy(path, content)


def read_coco(source: Path, seed: int, tally: Tally) -> tuple[str, list[Item]]:
    """The dataset's name and items."""
    if source.is_file():
        if not re.fullmatch(r"captions_(train|val)\d+\.json", source.name.lower()):
            return _read_either_json(source, seed, tally)
        source = source.parent
    else:
        karpathy = find(source, "dataset_coco.json")
        if karpathy:
            return read_karpathy(karpathy)
    for name, pattern in (("coco", "captions_{}2014.json"), ("coco", "captions_{}2017.json"), ("images", "{}.json")):
        train, val = (find(source, pattern.format(split)) for split in ("train", "val"))
        if val:
            training = _read_coco_file(train, tally) if train else []
            return name, _with_seeded_split(training, _read_coco_file(val, tally), val, seed, tally)
    raise UserError(
        f"{source} has none of dataset_coco.json, captions_val2014.json (or 2017) and val.json. Give the file itself."
    )


def _flickr_captions(path: Path, tally: Tally) -> dict[str, list[str]]:
    captions = defaultdict(list)
    lines = read_text(path).split("\n")
    numbered = re.compile(r'\s*"?(?P<name>.+?)(?P<tag>#[A-Za-z_-]+)?#\d+"?\s*(?:[\t,;| ](?P<text>.*))?')
    columns = (("image", "image_name"), ("caption", "comment"))
    headed = any(re.match(r'\W*image(_name)?"?\s*[\t,;|]', line, re.IGNORECASE) for line in lines[:5])
    if headed or not any(numbered.fullmatch(line) for line in lines[:5]):
        for _, row in read_table(path, *columns):
            name, text = (next(row[column] for column in names if column in row) for names in columns)
            captions[re.sub(r"#\d+$", "", name)].append(text)
        return captions
    tags = {match["tag"] for match in map(numbered.fullmatch, lines) if match and match["tag"]}
    if len(tags) > 1:
        tally.add("language tags are mixed in the captions; all kept", " and ".join(sorted(tags)), len(tags))
    for n, line in enumerate(lines, 1):
        match = numbered.fullmatch(line)
        if match:
            text = (match["text"] or "").strip()
            quoted = re.fullmatch(r'"((?:[^"]|"")*)"', text)
            if quoted:  # as a spreadsheet saves it
                text = quoted[1].replace('""', '"').strip()
            if "\t" in text or "\t" in match["name"]:
                raise UserError(f"{path}, line {n}: expected just two columns, `name.jpg#0` and a caption.")
            captions[match["name"]].append(text)
        elif line.strip():
            raise UserError(f"{path}, line {n}: expected `name.jpg#0`, a tab and a caption.")
    return captions


def read_flickr8k(source: Path, seed: int, tally: Tally) -> tuple[str, list[Item]]:
    names = ("Flickr8k.token.txt", "dataset_flickr8k.json", "captions.txt", "captions.csv", "results.csv")
    path = source if source.is_file() else find(source, *names)
    if path is None:
        raise UserError(f"{source} has none of {', '.join(names)}.")
    if path.suffix.lower() == ".json":
        return _read_either_json(path, seed, tally)
    captions = _flickr_captions(path, tally)
    folder = source.parent if source.is_file() else source
    lists = {split: find(folder, f"Flickr_8k.{split}Images.txt") for split in ("train", "dev", "test")}
    missing = [split for split, file in lists.items() if not file]
    if not any(lists.values()):
        size = min(1000, max(1, len(captions) // 8))
        tally.add("images put in val and test by a seeded split, for want of the official lists", path.name, 2 * size)
        listed = sorted(assign_splits(list(captions), seed, size, size).items())
    elif missing:
        raise UserError(f"{folder} has some of the split lists, but not Flickr_8k.{missing[0]}Images.txt.")
    else:
        listed = sorted((name, SPLIT_NAMES[s]) for s, file in lists.items() if file for name in read_text(file).split())
    unlisted = {name.lower(): name for name in captions.keys() - dict(listed).keys()}
    for name, _ in listed:
        if name.lower() in unlisted:
            captions[name] = [*captions.pop(unlisted.pop(name.lower())), *captions.get(name, [])]
            tally.add("images are named in another letter case than in their split's list; matched", name)
    for name in sorted(captions.keys() - dict(listed).keys()):
        tally.add("images in no split left out", name)
    return "flickr8k", [Item(name, split, captions.get(name, []), Path(name)) for name, split in listed]
