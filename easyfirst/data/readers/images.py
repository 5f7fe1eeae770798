"""COCO and Flickr8k in their several layouts, and image features from files."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from easyfirst.data.writer import Item, Loader, Skip, Tally
from easyfirst.errors import UserError, unknown
from easyfirst.files import (
    Array,
    expecting,
    find,
    parse_json,
    read_array,
    read_arrays,
    read_json,
    read_table,
    read_text,
)

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff")
_SPLITS = {
    "train": "train",
    "training": "train",
    "restval": "train",
    "test": "test",
    "testing": "test",
} | dict.fromkeys(("val", "valid", "validation", "dev"), "val")


def split_name(name: object, where: object) -> str:
    split = _SPLITS.get(str(name).strip().lower())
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
    if not isinstance(value, int | float) or not float(value).is_integer():
        raise ValueError(f"{value!r} is not an id")
    return int(value)


def bare(name: object) -> str:
    """An id without an image suffix or leading zeros, so that 42, "000042" and "42.jpg" all match."""
    text = str(name).strip()
    text = text[: text.rindex(".")] if text.lower().endswith(IMAGE_SUFFIXES) else text
    return (text.lstrip("0") or "0") if text.isdecimal() else text


def read_karpathy(path: Path) -> tuple[str, list[Item]]:
    def as_item(image: dict[str, Any]) -> Item | dict[str, Any]:
        if "sentences" not in image:
            return image
        return Item(
            item_id(image.get("cocoid", image["filename"])),
            split_name(image["split"], f"{path}, image {image['filename']}"),
            [(sentence["raw"] or "").strip() for sentence in image["sentences"]],
            Path(image["filename"]),
            tokens=[" ".join(sentence["tokens"]).lower() for sentence in image["sentences"]],
        )

    with expecting(path, "Karpathy's JSON: `images`, each with `filename`, `split` and `sentences`"):
        content = parse_json(read_text(path), path, as_item)
        if not all(isinstance(image, Item) for image in content["images"]):
            raise KeyError("sentences")
        return content.get("dataset", "karpathy"), content["images"]


def _read_coco_file(path: Path, tally: Tally) -> list[Item]:
    content = read_json(path)
    with expecting(path, "COCO's `images` (id, file_name) and `annotations` (image_id, caption)"):
        items = [Item(item_id(image["id"]), "train", [], Path(image["file_name"])) for image in content["images"]]
        by_id = {bare(item.id): item for item in items}
        for entry in content["annotations"]:
            item = by_id.get(bare(item_id(entry["image_id"])))
            if item:
                item.captions.append((entry["caption"] or "").strip())
            else:
                tally.add("captions of unlisted images left out", entry["image_id"])
    return items


def read_coco(source: Path, seed: int, tally: Tally) -> tuple[str, list[Item]]:
    """The dataset's name and items. COCO's own files have no test split, so val and test are cut from their val."""
    if source.is_file():
        cocos_own = re.fullmatch(r"captions_(train|val)\d+\.json", source.name.lower())
        if not cocos_own:
            return read_karpathy(source)
        source = source.parent
    else:
        karpathy = find(source, "dataset_coco.json")
        if karpathy:
            return read_karpathy(karpathy)
    for year in (2014, 2017):
        val = find(source, f"captions_val{year}.json")
        if val:
            train = find(source, f"captions_train{year}.json")
            held = _read_coco_file(val, tally)
            size = min(5000, max(1, len(held) // (2 if train else 10)))
            splits = assign_splits([item.id for item in held], seed, size, size)
            for item in held:
                item.split = splits[item.id]
            tally.add("images put in val and test by a seeded split, which is not Karpathy's", val.name, 2 * size)
            return "coco", (_read_coco_file(train, tally) if train else []) + held
    raise UserError(f"{source} has neither dataset_coco.json nor captions_val2014.json (or 2017).")


def _flickr_captions(path: Path) -> dict[str, list[str]]:
    captions = defaultdict(list)
    lines = read_text(path).split("\n")
    numbered = re.compile(r'\s*"?(.+?)#\d+"?\s*(?:[\t,;| ](.*))?')
    if not any(numbered.fullmatch(line) for line in lines[:5]):
        for _, row in read_table(path, ["image"], ["caption"]):
            captions[row["image"]].append(row["caption"])
        return captions
    for n, line in enumerate(lines, 1):
        match = numbered.fullmatch(line)
        if match:
            text = (match[2] or "").strip()
            quoted = re.fullmatch(r'"((?:[^"]|"")*)"', text)
            if quoted:  # as a spreadsheet saves it
                text = quoted[1].replace('""', '"').strip()
            if "\t" in text or "\t" in match[1]:
                raise UserError(f"{path}, line {n}: expected just two columns, `name.jpg#0` and a caption.")
            captions[match[1]].append(text)
        elif line.strip():
            raise UserError(f"{path}, line {n}: expected `name.jpg#0`, a tab and a caption.")
    return captions


def read_flickr8k(source: Path, seed: int, tally: Tally) -> tuple[str, list[Item]]:
    names = ("Flickr8k.token.txt", "dataset_flickr8k.json", "captions.txt", "captions.csv")
    path = source if source.is_file() else find(source, *names)
    if path is None:
        raise UserError(f"{source} has none of {', '.join(names)}.")
    if path.suffix.lower() == ".json":
        return read_karpathy(path)
    captions = _flickr_captions(path)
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
        listed = sorted((name, _SPLITS[s]) for s, file in lists.items() if file for name in read_text(file).split())
    for name in sorted(captions.keys() - dict(listed).keys()):
        tally.add("images in no split left out", name)
    return "flickr8k", [Item(name, split, captions.get(name, []), Path(name)) for name, split in listed]


def locate_images(items: list[Item], folder: Path) -> None:
    """Point each item at the file of its name anywhere under the folder, or at nothing."""
    files = {file.name.lower(): file for file in folder.rglob("*") if "__MACOSX" not in file.parts}
    for link in (file for file in list(files.values()) if file.is_symlink() and file.is_dir()):
        files |= {file.name.lower(): file for file in link.rglob("*")}
    for item in items:
        item.file = files.get(item.file.name.lower()) if item.file else None


def one_vector(array: Array, where: object) -> Array:
    if array.size != max(array.shape, default=0):
        raise UserError(f"{where} has shape {array.shape}, but an image needs one vector.")
    return array.reshape(1, -1)


def _match(items: list[Item], ids: list[str], path: Path) -> dict[str | int, int]:
    """Each item's place among the ids. All items are looked up alike: by id, or else by file name."""
    repeated = [name for name, count in Counter(ids).items() if count > 1]
    if repeated:
        raise UserError(f"{path} has features for {repeated[0]!r} twice. Keep one.")
    matches: list[dict[str | int, int]] = []
    for spelling in (str, bare):
        index = {spelling(name): n for n, name in enumerate(ids)}
        if len(index) == len(ids):
            by_id = {item.id: spelling(item.id) for item in items}
            by_file = {item.id: spelling(item.file.name) for item in items if item.file}
            pair = [{i: index[key] for i, key in keys.items() if key in index} for keys in (by_id, by_file)]
            best = max(map(len, matches), default=0)
            if len(pair[0]) == len(pair[1]) > best and pair[0] != pair[1]:
                raise UserError(
                    f"the ids of {path} fit both the items' ids and their file names, differently. Rename one."
                )
            matches += pair
    return max(matches, key=len)


def stored_features(path: Path, items: list[Item]) -> Loader:
    """From an .npz of `ids` and `features`, or a folder of <id>.npy."""
    if path.is_dir():
        ids = [file.stem for file in sorted(path.glob("*.npy"))]
        values = None
    else:
        arrays = read_arrays(path, "ids", "features")
        ids = arrays["ids"].astype(str).ravel().tolist()
        values = arrays["features"]
        if values.dtype.kind not in "fiu" or values.shape[:1] != (len(ids),):
            raise UserError(f"{path} has {len(ids)} ids, but features of shape {values.shape} and type {values.dtype}.")
    places = _match(items, ids, path)

    def load(item: Item) -> dict[str, Any]:
        n = places.get(item.id)
        if n is None:
            raise Skip("without features")
        array = read_array(path / f"{ids[n]}.npy") if values is None else values[n]
        return {"features": one_vector(array, f"{ids[n]} in {path}")}

    return load
