"""The floor: the model that trains nothing, and its place in tables."""

import csv
import json
import math
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from helpers import run

import train
from easyfirst.data.dataset import Dataset
from easyfirst.flat.baselines.nearest import Nearest
from easyfirst.runs.names import run_name
from easyfirst.study import table_specs
from easyfirst.study.plans import FLOOR_ROW, Request, make_plan


def memorised(scenes, captions, **options):
    """`captions` has a list of captions for each scene."""
    flat = [caption for own in captions for caption in own]
    tokens = torch.tensor([caption + [0] * (9 - len(caption)) for caption in flat])
    model = Nearest(10, **options)
    model.fit([scenes], tokens, torch.tensor([len(c) + 1 for c in flat]), torch.tensor([*map(len, captions)]))
    return model


def plain_vector(caption, captions):
    def grams(words, n):
        return [tuple(words[i : i + n]) for i in range(len(words) - n + 1)]

    vector = {}
    for n in range(1, 5):
        weights = {
            gram: count * math.log((1 + len(captions)) / sum(any(gram in grams(c, n) for c in own) for own in captions))
            for gram, count in Counter(grams(caption, n)).items()
        }
        vector |= {gram: weight / math.hypot(*weights.values()) for gram, weight in weights.items()}
    return vector


def test_it_gives_the_most_central_caption_of_the_nearest_scenes():
    features, queries = 5 + torch.randn(20, 6), 5 + torch.randn(15, 6)
    captions = [[torch.randint(1, 5, (int(torch.randint(1, 9, ())),)).tolist() for _ in range(2)] for _ in range(20)]
    found = memorised({"features": features}, captions, nearest_items=4).generate({"features": queries})
    for query, caption in zip(queries, found, strict=True):
        nearest = torch.cosine_similarity(query - features.mean(0), features - features.mean(0)).topk(4).indices
        candidates = [candidate for scene in nearest for candidate in captions[scene]]
        vectors = [plain_vector(candidate, captions) for candidate in candidates]
        agreement = [sum(w * b.get(g, 0) for b in vectors if b is not a for g, w in a.items()) for a in vectors]
        assert agreement[candidates.index(caption)] == pytest.approx(max(agreement), abs=1e-3)


def test_rare_spoken_words_decide_and_silence_matches_silence():
    def events(*speech):
        return {
            "features": torch.randn(len(speech), 3),
            "speech": torch.tensor([word for words in speech for word in words]),
            "speech_lengths": torch.tensor([len(words) for words in speech]),
        }

    training = events([1, 1, 2], [1, 3], [], [1, 4])
    model = memorised(training, [[[5]], [[6]], [[7]], [[8]]], nearest_items=1, speech_only=True)
    assert model.generate(events([1, 1, 3], [], [9, 4])) == [[6], [7], [8]]


@pytest.mark.parametrize("dataset", ["images", "poses", "activitynet", "youcook2_speech"])
def test_it_runs_on_every_kind_of_data_and_ignores_training_keys(small, dataset):
    config = small(dataset, model="nearest", subset=0, splits=["test"], nearest_items=5)
    data = Dataset(config.data)
    predictions = json.loads(train.train(config, quiet=True).predictions("test").read_text())
    if data.kind == "video":
        said = [event["sentence"] for events in predictions["results"].values() for event in events]
    else:
        said = [entry["caption"] for entry in predictions]
    words = iter(data.words[i] for i in data.arrays["tokens"])
    known = [" ".join(next(words) for _ in range(n)) for n in data.arrays["lengths"]]
    assert set(said) <= set(known[: data.description["captions"]["train"] + data.description["captions"]["val"]])
    assert len(set(said)) > 5
    assert run_name(replace(config, seed=7, lr=1, width=64, noise="ramp"), data) == run_name(config, data)
    assert run_name(replace(config, subset=10), data) != run_name(config, data)


def test_every_bundled_table_of_text_scores_has_it_on_real_data(demo_data):
    dataset = Dataset(demo_data / "images")
    dataset.demo = False
    without = []
    for name in table_specs.bundled():
        request = Request({"data": str(dataset.folder), "norms": str(demo_data / "norms.txt")})
        plan = make_plan(table_specs.load(name), request, Path("results"), lambda _: dataset)
        floors = [line for line in plan.stored["lines"] if line["row"] == FLOOR_ROW]
        assert all(plan.configs[line["runs"][0][0]].model == "nearest" for line in floors if not line["reason"])
        without += [] if floors else [name]
    assert without == ["concreteness_4", "concreteness_5"]  # low-loss words, and the cosines of word vectors


def test_a_comparison_trains_its_controls_and_shows_the_floor(demo_data, no_java):
    settings = [f"data={demo_data / 'activitynet'}", "width=16", "epochs=2", "subset=32", "device=cpu", "--jobs=1"]
    shown = run(
        "sweep.py", "--config=activitynet_vltint", "--compare", "noise", "--demo", "--seeds=2", *settings
    ).stdout
    rows = list(csv.DictReader(Path("results/demo/compare_activitynet_vltint.csv").read_text().splitlines()))
    assert [(row["row"], row["cider_mart_n"]) for row in rows] == [
        ("vanilla", "2"),
        ("noise", "2"),
        ("noise, fixed noise", "2"),
        (FLOOR_ROW, "1"),
    ]
    assert [row["floor"] for row in rows[:3]] == ["does not clear"] * 3  # after four steps
    assert "Does not clear the floor" in shown


def test_it_has_the_baselines_items_and_judges_no_row_with_others(demo_data):
    rows = [{"name": "Base", "set": {"subset": 300}}, {"name": "Less", "set": {"subset": 40}}]
    spec = table_specs.completed(
        {"config": "flickr8k_vanilla", "metrics": ["cider"], "rows": rows, "floor": True}, "t", "t"
    )
    plan = make_plan(spec, Request({"data": str(demo_data / "images")}), Path("results"))
    base, less, floor = plan.stored["lines"]
    assert plan.configs[floor["runs"][0][0]].subset == 300
    assert ("other_items" in base, less["other_items"]) == (False, True)
