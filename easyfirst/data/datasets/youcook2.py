"""YouCook2, from its visual features, from what is said in each event, or from both."""

from __future__ import annotations

import argparse

import numpy as np

from easyfirst.data.fetching import GITHUB, Origin
from easyfirst.data.items import Item, Source, Tally
from easyfirst.data.readers import videos
from easyfirst.errors import UserError
from easyfirst.io import find

_FOLDER = f"{videos.MART}/yc2_data"
_ANNOTATIONS = (
    (f"{_FOLDER}/yc2_train_anet_format.json", "384766bdb78127fa93fc245519a991d99e11d9f0140ab4960ec60248b84973c8"),
    (f"{_FOLDER}/yc2_val_anet_format.json", "d8bc1602958adcaa801155b0d2a9a203fa37cac7648ff7b50677538317f5c006"),
)
_DURATIONS = (f"{_FOLDER}/yc2_duration_frame.csv", "ea6bbda10715a350375db5f7093e25a5909ea7f2084fc184daf749970580a3b8")
_SPEECH = (
    f"{GITHUB}/MikeWangWZHL/VidIL/a8ec9faf63dc003fb541b8c9e552774cbe9483f2"
    "/shared_datasets/Youcook2/value_ann/videoid_2_subtitle_yc2c.json",
    "cfb820c77736471623f857b2d6cbdc49411eff5330c6a9cd91015b9042a4ad27",
)
ORIGINS = {
    "youcook2": Origin(
        "youcook2",
        "1 MB",
        (*_ANNOTATIONS, _DURATIONS),
        "rt_yc2_feat.tar.gz (12 GB), linked from github.com/jayleicn/recurrent-transformer, unpacked",
    ),
    "youcook2_speech": Origin(
        "youcook2", "5 MB", (*_ANNOTATIONS, _SPEECH), options=(("--speech", "videoid_2_subtitle_yc2c.json"),)
    ),
}

add_options = videos.add_options


def _set_aside_validation(items: list[Item], seed: int) -> int:
    """Make the official validation videos the test split, and a tenth of the listed training videos val."""
    training = sorted(str(item.id) for item in items if item.split == "train")
    count = max(1, round(len(training) / 10))
    chosen = {training[n] for n in np.random.default_rng(seed).permutation(len(training))[:count]}
    for item in items:
        item.split = "test" if item.split != "train" else "val" if str(item.id) in chosen else "train"
    return count


def read(args: argparse.Namespace) -> Source:
    train, val = (find(args.source, f"yc2_{split}_anet_format.json") for split in ("train", "val"))
    official = find(args.source, "youcookii_annotations_trainval.json", "yc2_annotations_trainval.json")
    if train and val:
        files = {train: "train", val: "val"}
    elif official:
        files = {official: ""}
    else:
        raise UserError(
            f"{args.source} has neither youcookii_annotations_trainval.json nor yc2_{{train,val}}_anet_format.json."
        )
    tally = Tally()
    items = [item for file, split in files.items() for item in videos.read_annotations(file, split, tally)]
    sizes = (1333, 457, 0)
    note = ""
    if args.speech:
        count = _set_aside_validation(items, args.seed)
        sizes = (1200, 133, 457)
        note = (
            "The test split is YouCook2's official validation videos; "
            f"the validation split is {count} videos set aside from its training videos."
        )
    source = videos.with_inputs(args, items, tally, videos.Benchmark("youcook2", sizes), note)
    source.files += files
    return source
