import csv
import json

import numpy as np
import pytest
from helpers import run

from easyfirst.data.readers.words import rate, read_norms
from easyfirst.flat.concreteness import annoy_neighbours, concreteness, exact_neighbours


def nearest(x, k):
    unit = x / np.linalg.norm(x, axis=1, keepdims=True)
    return [
        set(sorted((j for j in range(len(x)) if j != i), key=lambda j: -unit[i] @ unit[j])[:k]) for i in range(len(x))
    ]


@pytest.mark.parametrize("seed", range(5))
def test_equals_a_direct_loop_over_equation_5(seed):
    rng = np.random.default_rng(seed)
    n, k = int(rng.integers(8, 40)), int(rng.integers(1, 7))
    x, words = rng.normal(size=(n, 6)), [list(rng.choice(list("abcdefg"), 4)) for _ in range(n)]
    neighbours, expected = nearest(x, k), {}
    for word in {word for scene in words for word in scene}:
        scenes = {v for v in range(n) if word in words[v]}
        expected[word] = sum(len(neighbours[v] & scenes) for v in scenes) / len(scenes) ** 2 * n / k
    assert concreteness(x, words, k) == pytest.approx(expected)
    assert all([set(row) for row in exact_neighbours(x, k, block)] == neighbours for block in (1, 3, 16))


def test_annoy_finds_mostly_the_same_neighbours_and_never_the_item_itself():
    pytest.importorskip("annoy")
    x = np.random.default_rng(0).normal(size=(300, 8))
    found = annoy_neighbours(x, 10)
    assert np.mean([len(set(row) & true) for row, true in zip(found, nearest(x, 10), strict=True)]) > 8
    assert not (found == np.arange(300)[:, None]).any()


def test_size_chooses_the_method(monkeypatch):
    x, words, calls = np.eye(4), [["a"]] * 4, []
    monkeypatch.setattr(
        "easyfirst.flat.concreteness.annoy_neighbours", lambda x, k: calls.append(k) or exact_neighbours(x, k)
    )
    concreteness(x, words, 1)
    monkeypatch.setattr("easyfirst.flat.concreteness.EXACT_UP_TO", 3)
    concreteness(x, words, 2), concreteness(x, words, 1, method="exact")
    assert calls == [2]


def test_command_reads_coco_json_and_says_what_it_left_out(tmp_path):
    np.savez("f.npz", ids=[1, 2, 3, 4], features=[[1, 0], [1, 0.1], [0, 1], [0.1, 1]])
    texts = {1: "A dog.", 2: "The dog", 3: "a beach", 4: "the beach", 5: "no features"}
    (tmp_path / "c.json").write_text(
        json.dumps({"annotations": [{"image_id": i, "caption": c} for i, c in texts.items()]})
    )
    done = run("concreteness.py", "--features=f.npz", "--captions=c.json", "--out=o.csv", "-k=1", "--min-count=1")
    assert (tmp_path / "o.csv").read_text().split()[1:] == [
        "beach,2.0000,2",
        "dog,2.0000,2",
        "a,0.0000,2",
        "the,0.0000,2",
    ]
    assert "Left out: 1 ids" in done.stdout


def test_flickr8k_ranks_things_above_function_words(shared, tmp_path):
    folder = shared / "data/flickr8k"
    training = set((folder / "Flickr_8k.trainImages.txt").read_text().split())
    lines = [
        line for line in (folder / "Flickr8k.token.txt").read_text().splitlines() if line.split("#")[0] in training
    ]
    (tmp_path / "train.txt").write_text("\n".join(lines))
    run("concreteness.py", "--features", folder / "resnet50.npz", "--captions=train.txt", "--out=o.csv")
    scores = {
        row["word"]: float(row["concreteness"]) for row in csv.DictReader((tmp_path / "o.csv").read_text().splitlines())
    }
    assert min(scores[word] for word in ("dog", "snow", "beach")) > 2 * max(scores[word] for word in ("the", "is", "a"))


def test_real_norms_read_alike_as_text_and_xlsx(shared):
    pytest.importorskip("openpyxl")
    text, sheet = (read_norms(next((shared / "data/concreteness").glob(f"*.{end}"))) for end in ("txt", "xlsx"))
    assert len(text) == 39_954 and {"null", "true", "false", "i"} <= text.keys()
    assert text == pytest.approx(sheet)


def test_inflections_fall_back_on_their_lemma():
    norms = {"leg": 1, "play": 2, "woman": 3, "run": 4, "ride": 5, "rid": 6, "puppy": 7, "glasses": 8, "glass": 9}
    found = rate(["legs", "playing", "women", "running", "riding", "puppies", "glasses", "zzz"], norms)
    np.testing.assert_array_equal(found, [1, 2, 3, 4, 5, 7, 8, np.nan])
