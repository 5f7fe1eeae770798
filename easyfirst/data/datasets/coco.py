"""COCO's captions on Karpathy's splits or on its own, and other images in either layout."""

from __future__ import annotations

import argparse
import re
from pathlib import Path

from easyfirst.data.datasets import manifest
from easyfirst.data.fetching import Origin
from easyfirst.data.items import Sizes, Source
from easyfirst.errors import UserError
from easyfirst.io import find, read_text

ORIGINS = {
    "coco": Origin(
        "coco",
        "about 19 GB",
        (
            ("https://cs.stanford.edu/people/karpathy/deepimagesent/caption_datasets.zip", ""),
            ("http://images.cocodataset.org/zips/train2014.zip", ""),
            ("http://images.cocodataset.org/zips/val2014.zip", ""),
        ),
        options=(("--features", "*.npz"),),
    )
}
KARPATHY: dict[str, Sizes] = {
    "coco": (113_287, 5000, 5000),
    "flickr8k": (6000, 1000, 1000),
    "flickr30k": (29_000, 1014, 1000),
}
_OWN_FILES = ("captions_{}2014.json", "captions_{}2017.json", "{}.json")

add_options = manifest.add_options


def is_karpathys(path: Path) -> bool:
    return path.name.lower() in (f"dataset_{name}.json" for name in KARPATHY)


def _caption_files(source: Path) -> dict[Path, str]:
    """Find the files to read, each with its split. One that is alone names its own splits, or gets seeded ones."""
    if source.is_file() and not re.fullmatch(r"captions_(train|val)\d+\.json", source.name.lower()):
        return {source: ""}
    karpathy = find(source, "dataset_coco.json")
    if karpathy:
        return {karpathy: ""}
    folder = source if source.is_dir() else source.parent
    year = "" if source.is_dir() else re.sub(r"\D", "", source.name)
    for pattern in (pattern for pattern in _OWN_FILES if year in pattern):
        found = {split: find(folder, pattern.format(split)) for split in ("train", "val", "test")}
        files = {file: split for split, file in found.items() if file}
        test = found["test"]
        if test and '"annotations"' not in read_text(test):  # a test server's captions are withheld
            del files[test]
        if files:
            return files if len(files) > 1 else dict.fromkeys(files, "")
    raise UserError(
        f"{source} has none of dataset_coco.json, captions_val2014.json (or 2017) and val.json. Give the file itself."
    )


def read(args: argparse.Namespace) -> Source:
    files = _caption_files(args.source)
    first = next(iter(files))
    reader = manifest.new_reader(args)
    found = reader.read_splits(files, args.source if args.source.is_dir() else args.source.parent)
    published = is_karpathys(first) or first.name.lower().startswith("captions_train")
    source = manifest.from_records(args, reader, found, "image", published)
    source.benchmarks = KARPATHY
    return source
