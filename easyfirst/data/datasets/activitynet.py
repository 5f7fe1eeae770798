"""ActivityNet Captions, or any train.json and val.json in its layout."""

from __future__ import annotations

import argparse
from pathlib import Path

from easyfirst.data.fetching import GITHUB, Origin
from easyfirst.data.items import Item, Source, Tally
from easyfirst.data.readers import videos
from easyfirst.errors import UserError
from easyfirst.io import find

_VLTINT = f"{GITHUB}/UARK-AICV/VLTinT/287911aa64b64c314089b720e8fd475463c9b418"
_ANNOTATIONS = {
    "train.json": "704536b2779011c1a729c927ae30e39ea9c90c38557836bbe969499917243d69",
    "anet_entities_val_1.json": "c7c232b22e04feece4c25d0d93e056c52cc190294666c4fd16238d9318534d11",
    "anet_entities_val_2.json": "161e17dd668326f996e77cfbe3f28e49ae3f35d71e8adf32d2bb6c1f4c601ed0",
    "anet_entities_test_1.json": "87e3f2c3fe9e62a9415a3fc09584c6a95bbc0d42eec91eb893a43609e7cca7b2",
    "anet_entities_test_2.json": "c5d909a2cae363a76ba6916b4688b831ef29ad0cb24d5bd2f7cf01b2343f4397",
}
_DURATIONS = (
    f"{_VLTINT}/video_feature/anet_duration_frame.csv",
    "8190386ae32ddfadabc51e4c4a777b218cc5591ad222ec86c45dd89802698a75",
)
ORIGINS = {
    "activitynet": Origin(
        "activitynet",
        "8 MB",
        (*((f"{videos.MART}/anet_data/{name}", checksum) for name, checksum in _ANNOTATIONS.items()), _DURATIONS),
        "the features linked from github.com/UARK-AICV/VLTinT (c3d_env, c3d_agent, clip_b16)",
    ),
    "charades": Origin("activitynet", by_hand="train.json, val.json, test.json and features/<id>.npy (docs/data.md)"),
}

add_options = videos.add_options


def _with_second_references(first: Path, second: Path | None, split: str, tally: Tally) -> list[Item]:
    items = videos.read_annotations(first, split, tally)
    others = {item.id: item for item in videos.read_annotations(second, split, tally)} if second else {}
    for item in (item for item in items if item.id in others):
        item.references = [" ".join(filter(None, version.captions)) for version in (item, others[item.id])]
    return items


def read(args: argparse.Namespace) -> Source:
    train = find(args.source, "train.json")
    if not train:
        raise UserError(f"{args.source} has no train.json.")
    note = ""
    if find(args.source, "anet_entities_val_1.json"):
        benchmark = videos.Benchmark("activitynet", (10_009, 2460, 2457))
        patterns = {"val": "anet_entities_val_{}.json", "test": "anet_entities_test_{}.json"}
    elif find(args.source, "val_1.json"):
        benchmark = videos.Benchmark("activitynet-official", (10_009, 4917, 0))
        patterns = {"val": "val_{}.json"}
        note = "Prepared without the ae-val and ae-test files: val is all of val_1.json, and there is no test split."
    else:
        benchmark = None
        patterns = {"val": "val.json", "test": "test.json"}

    tally = Tally()
    items = videos.read_annotations(train, "train", tally)
    files = [train]
    is_whole = True  # the benchmark has two references for each split
    for split, pattern in patterns.items():
        first = find(args.source, pattern.format(1))
        second = find(args.source, pattern.format(2)) if benchmark else None
        is_whole &= bool(first and second)
        if first:
            items += _with_second_references(first, second, split, tally)
            files += filter(None, (first, second))
        elif split == "val":
            raise UserError(f"{args.source} has none of val.json, val_1.json and anet_entities_val_1.json.")
    source = videos.with_inputs(args, items, tally, benchmark, note)
    source.files += files
    if not is_whole:
        source.benchmarks = {}
    return source
