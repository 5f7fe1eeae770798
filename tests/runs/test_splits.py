"""Nothing held out is trained on or chosen on, and no limit cuts a user's data unasked."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import prepared, trained

from easyfirst.config_files import load_config
from easyfirst.data.dataset import Dataset
from easyfirst.errors import UserError
from easyfirst.io import read_json
from easyfirst.runs.splits import splits_of, training_items


@pytest.fixture
def photos(prepare):
    """Make a config on numbered feature vectors, from each number's split."""

    def make(splits, words=3, prefix="", videos=(), **keys):
        rows = []
        for n, split in splits.items():
            np.save(f"{prefix}{n}.npy", np.random.default_rng(n).normal(size=6))
            caption = " ".join(f"w{(n + place) % 5}" for place in range(words))
            rows.append({"id": f"{prefix}{n}", "file": f"{prefix}{n}.npy", "caption": caption, "split": split})
            rows[-1] |= {"source_video": videos[n]} if n in videos else {}
        Path("manifest.jsonl").write_text("\n".join(map(json.dumps, rows)))
        dataset = prepare("manifest", "manifest.jsonl")
        return load_config("own_images", {"data": dataset.folder, "width": 8, "epochs": 1} | keys), dataset

    return make


def ids(dataset, items):
    return {str(dataset.record(item)["id"]) for item in items}


@pytest.mark.parametrize("held_out", ["val", "test"])
def test_with_two_splits_a_part_of_the_training_set_chooses_the_checkpoint(photos, held_out):
    config, dataset = photos({n: "train" if n < 50 else held_out for n in range(60)})
    splits = splits_of(config, dataset)
    assert ids(dataset, splits.test) == {str(n) for n in range(50, 60)}
    assert 0 < len(splits.choosing) < 15 and ids(dataset, splits.choosing) < {str(n) for n in range(50)}
    assert len({*prepared(config).examples.items, *splits.choosing}) == 50 == len(splits.train) + len(splits.val)
    scored = read_json(trained(config).decoded(config).predictions("test"))
    assert {str(entry["image_id"]) for entry in scored} == ids(dataset, splits.test)

    config, larger = photos({n: held_out if 50 <= n < 60 else "train" for n in range(90)})
    assert ids(dataset, splits.val) == ids(larger, splits_of(config, larger).val) & {str(n) for n in range(50)}


def test_subsets_nest_and_the_held_out_set_is_disjoint(small, demo_data):
    dataset = Dataset(demo_data / "images")
    choices = ({}, {"subset": 320}, {"subset": 0, "held_out": True}, {"subset_seed": 1})
    forty, most, held, reseeded = (set(training_items(small(**values), dataset)) for values in choices)
    assert forty < most and not most & held and most | held == set(dataset.split("train")) and forty != reseeded


@pytest.mark.parametrize(
    ("moved", "prefix", "message"),
    [
        ({3: "test"}, "", "trained on 1 of the 6 test items"),
        ({3: "test"}, "renamed", "trained on 1 of the 6 test items"),
        ({21: "test"}, "", "was chosen on 1 of the 6 test items"),
        ({3: "val"}, "", "trained on 1 of the 6 val items"),
    ],
)
def test_start_from_refuses_to_be_scored_on_what_it_has_seen(photos, moved, prefix, message):
    splits = {n: "train" if n < 20 else "val" if n < 25 else "test" for n in range(30)}
    first = trained(photos(splits)[0])
    unrelated = {n + 100: split for n, split in splits.items()}
    second = trained(photos(unrelated, start_from=first.folder)[0])
    for start in (first, second):  # the second has seen them through the first
        with pytest.raises(UserError, match=message):
            trained(photos(splits | moved, prefix=prefix, start_from=start.folder)[0])
    assert trained(photos(splits | {40: "test", 41: "train"}, start_from=first.folder)[0]).trained.exists()


def test_start_from_refuses_other_clips_of_a_video_that_it_trained_on(photos):
    splits = {n: "train" if n < 20 else "val" if n < 25 else "test" for n in range(30)}
    first = trained(photos(splits, videos={0: "party", 1: "party"})[0])
    others = {n + 100: split for n, split in splits.items()}
    with pytest.raises(UserError, match="trained on 1 of the 5 test items"):
        trained(photos(others, videos={129: "party"}, start_from=first.folder)[0])


@pytest.mark.parametrize(("captions", "kinds", "refused"), [(3, 30, True), (2, 30, False), (3, 10, False)])
def test_start_from_knows_a_renamed_and_encoded_item_by_captions_of_its_own(prepare, captions, kinds, refused):
    def config(first, style, moved, **keys):
        rows = []
        for n in range(30):
            np.save(f"{first + n}.npy", np.random.default_rng(first + n).normal(size=6))
            texts = [style(f"a thing{n % kinds} way{way}") for way in range(captions)]
            split = "test" if n == moved or n >= 25 else "val" if n >= 20 else "train"
            rows.append({"file": f"{first + n}.npy", "captions": texts, "split": split})
        Path("manifest.jsonl").write_text("\n".join(map(json.dumps, rows)))
        data = prepare("manifest", "manifest.jsonl").folder
        return load_config("own_images", {"data": data, "width": 8, "epochs": 1} | keys)

    start = trained(config(0, str, None))
    again = config(100, lambda text: f"{text.title()} .", 3, start_from=start.folder)
    if refused:
        with pytest.raises(UserError, match=r"trained on 1 of the 6 test items.*103"):
            trained(again)
    else:
        assert trained(again).trained.exists()


def test_long_captions_are_trained_on_and_decoded_whole(photos):
    splits = {n: "train" if n < 20 else "val" if n < 25 else "test" for n in range(30)}
    training = prepared(photos(splits, words=45)[0])
    assert set(training.examples.lengths) == {46} and training.trained.max_length == 46


def test_captions_that_are_not_kept_reach_neither_training_nor_the_vocabulary(small):
    every, first = (prepared(small(captions_kept=kept, min_count=1, subset=5)) for kept in (0, 1))
    assert (len(every.examples.lengths), len(first.examples.lengths)) == (25, 5)
    assert len(first.trained.vocabulary) == len(np.unique(first.examples.tokens)) + 1 < len(every.trained.vocabulary)
    with pytest.raises(UserError, match="events, not alternatives"):
        trained(small("activitynet", captions_kept=1))
