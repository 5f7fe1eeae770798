"""Flickr8k or Flickr30k, from their own text files, Kaggle's table or Karpathy's JSON."""

from __future__ import annotations

import argparse

from easyfirst.data.datasets import coco, manifest
from easyfirst.data.fetching import Origin
from easyfirst.data.items import Source
from easyfirst.errors import UserError
from easyfirst.io import find

_RELEASE = "https://github.com/jbrownlee/Datasets/releases/download/Flickr8k"
ORIGINS = {
    "flickr8k": Origin(
        "flickr8k",
        "about 1 GB",
        ((f"{_RELEASE}/Flickr8k_text.zip", ""), (f"{_RELEASE}/Flickr8k_Dataset.zip", "")),
        options=(("--features", "*.npz"),),
    )
}
_CAPTION_FILES = ("Flickr8k.token.txt", "dataset_flickr8k.json", "captions.txt", "captions.csv", "results.csv")

add_options = manifest.add_options


def read(args: argparse.Namespace) -> Source:
    path = args.source if args.source.is_file() else find(args.source, *_CAPTION_FILES)
    if path is None:
        raise UserError(f"{args.source} has none of {', '.join(_CAPTION_FILES)}.")
    reader = manifest.new_reader(args)
    found = reader.read(path)
    if path.suffix.lower() != ".json":
        found.sort(key=lambda record: str(record.id))

    folder = args.source if args.source.is_dir() else path.parent
    lists = {split: find(folder, f"Flickr_8k.{split}Images.txt") for split in ("train", "dev", "test")}
    missing = [split for split, file in lists.items() if not file]
    if any(lists.values()) and missing:
        raise UserError(f"{folder} has some of the split lists, but not Flickr_8k.{missing[0]}Images.txt.")
    found = reader.apply_split_lists(found, [file for file in lists.values() if file])
    source = manifest.from_records(args, reader, found, "image", not missing or coco.is_karpathys(path))
    source.benchmarks = coco.KARPATHY
    return source
