"""The lines with which a run ends: its interval, its distinct captions, and the nearest-neighbour baseline."""

import re
from pathlib import Path

import numpy as np
import pytest

import train
from easyfirst.io import read_json

NUMBER = r"([-+]?[\d.]+)"


@pytest.mark.parametrize(("config", "data"), [("own_images", "images"), ("own_videos", "activitynet")])
def test_a_run_is_set_against_nearest_neighbours_on_its_own_items(call, demo_data, config, data):
    shared = ["--config", config, f"data={demo_data / data}", "subset=12", "splits=test"]
    assert "nearest neighbours" not in call(train, *shared, "model=nearest", "out=nearest")
    said = call(train, *shared, "width=8", "epochs=1", "lr=0", "out=untrained")
    theirs, ours = (read_json(Path(run, "metrics.json"))["test"]["cider"] for run in ("nearest", "untrained"))
    assert f"score {theirs:.1f}. This run does not beat them: {ours - theirs:+.1f} [" in said
    assert not Path("runs").exists()


def test_the_interval_is_that_of_the_items_and_the_captions_are_counted(call, demo_data):
    said = call(train, "--config=own_images", f"data={demo_data / 'images'}", "model=nearest", "subset=40", "out=run")
    pattern = rf"test \(demo\): CIDEr {NUMBER} \[{NUMBER}, {NUMBER}\] on (\d+) items. Different captions: (\d+) of"
    score, low, high, items, distinct = map(float, re.search(pattern, said).groups())
    captions = [each["caption"] for each in read_json(Path("run/predictions.json"))]
    assert (items, distinct) == (len(captions), len(set(captions))) and distinct < items
    each = np.array(read_json(next(Path("run").glob("decoded/*/scores_test.json")))["items"]["cider"])
    assert score == pytest.approx(each.mean(), abs=0.06)
    assert high - low == pytest.approx(2 * 1.96 * each.std() / np.sqrt(len(each)), rel=0.1)


def test_a_split_of_one_item_has_no_cider_to_compare(call, prepare):
    splits = ["train", "train", "train", "val", "test"]
    for item in range(len(splits)):
        np.save(f"{item}.npy", np.random.default_rng(item).normal(size=4))
    rows = [f"{item}.npy,a dog runs,{split}" for item, split in enumerate(splits)]
    Path("manifest.csv").write_text("\n".join(["file,caption,split", *rows]))
    tiny = prepare("manifest", "manifest.csv")
    said = call(train, "--config=own_images", f"data={tiny.folder}", "width=8", "epochs=1")
    assert "test: no CIDEr. Different captions: 1 of 1." in said and "nearest neighbours" not in said
