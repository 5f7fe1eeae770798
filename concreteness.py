"""How concrete is a word? It is concrete when the scenes that it describes are each other's neighbours.

This file stands alone and needs only numpy and torch (and Annoy, if you ask for it).

    import numpy as np
    from concreteness import concreteness

    features = np.array([[1, 0], [1, 0.1], [0, 1], [0.1, 1]])
    words = [["a", "dog"], ["the", "dog"], ["a", "beach"], ["the", "beach"]]
    print(concreteness(features, words, k=1))   # dog and beach score 2, a and the 0

As a command: python concreteness.py --features FILE --captions FILE --out FILE.csv

The score is Eq. 5 of Yu et al., Multimedia Curriculum Learning for Language Acquisition, times
n / k, which makes chance about 1. A scene is not its own neighbour: that would reward rarity.
"""

from __future__ import annotations

import argparse
import csv
import io
import json
import re
import sys
import unicodedata
import zipfile
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

Word = TypeVar("Word", bound=Hashable)
METHODS = ("auto", "exact", "annoy")
EXACT_UP_TO = 200_000  # scenes; exact search takes quadratic time, so `auto` turns to Annoy beyond this


def exact_neighbours(features: ArrayLike, k: int, block: int = 2048, device: str = "cpu") -> NDArray[np.int64]:
    """Each row's k nearest other rows by cosine. Similarity is symmetric, so each tile serves both its sides."""
    x = torch.from_numpy(np.array(features, np.float32)).to(device)
    x /= x.norm(dim=1, keepdim=True).clamp(min=1e-30)
    best = x.new_full((len(x), k), -torch.inf)
    found = torch.zeros(len(x), k, dtype=torch.long, device=device)

    def merge(start: int, tile: torch.Tensor, first_column: int) -> None:
        rows = slice(start, start + len(tile))
        values, columns = tile.topk(min(k, tile.size(1)), sorted=False)
        best[rows], pick = torch.cat([best[rows], values], 1).topk(k)
        found[rows] = torch.cat([found[rows], columns + first_column], 1).gather(1, pick)

    for i in range(0, len(x), block):
        for j in range(i, len(x), block):
            tile = x[i : i + block] @ x[j : j + block].T
            if i == j:
                tile.fill_diagonal_(-torch.inf)
            else:
                merge(j, tile.T.contiguous(), i)
            merge(i, tile, j)
    return found.cpu().numpy()


def annoy_neighbours(features: ArrayLike, k: int, trees: int = 10, seed: int = 0, jobs: int = 1) -> NDArray[np.int64]:
    """Approximate neighbours, as in the paper. A row with fewer than k is padded with -1."""
    from annoy import AnnoyIndex

    x = np.asarray(features)
    index = AnnoyIndex(x.shape[1], "angular")
    index.set_seed(seed)
    for i, row in enumerate(x):
        index.add_item(i, row.tolist())
    index.build(trees, n_jobs=jobs)  # the trees depend on the number of jobs
    found = np.full((len(x), k), -1)
    for i in range(len(x)):
        others = [j for j in index.get_nns_by_item(i, k + 1) if j != i][:k]
        found[i, : len(others)] = others
    return found


def word_score(scenes: Sequence[int], neighbours: NDArray[np.int64]) -> float:
    """Eq. 5: c_w = the sum over v in V_w of |NN_k(v) & V_w|, over |V_w| squared.

    `scenes` is V_w, and `neighbours` is (all scenes, k).
    """
    in_scenes = np.zeros(len(neighbours) + 1, bool)  # the extra cell is where a padding of -1 lands
    in_scenes[scenes] = True
    shared = in_scenes[neighbours[scenes]].sum()
    return float(shared / len(scenes) ** 2)


def concreteness(
    features: ArrayLike,
    words: Iterable[Iterable[Word]],
    k: int = 50,
    min_count: int = 1,
    method: str = "auto",
    device: str = "cpu",
) -> dict[Word, float]:
    """Score each word that describes at least `min_count` scenes.

    `features` has a row for each scene, and `words` the words of all that scene's captions.
    With k or fewer other scenes, k shrinks to their number.
    """
    x = np.asarray(features)
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    if x.ndim != 2 or len(x) < 2 or k < 1:
        raise ValueError(f"concreteness needs k >= 1 and a vector for each of two or more scenes, not shape {x.shape}")
    if not np.isfinite(x.sum(1, np.float64)).all():
        raise ValueError("the features hold NaN or infinity")
    scenes_of: dict[Word, list[int]] = defaultdict(list)  # Eq. 4: V_w, the scenes whose captions have the word
    count = 0
    for scene_words in words:
        for word in dict.fromkeys(scene_words):
            scenes_of[word].append(count)
        count += 1
    if count != len(x):
        raise ValueError(f"there are features for {len(x)} scenes but words for {count}")

    k = min(k, count - 1)
    exact = method == "exact" or (method == "auto" and count <= EXACT_UP_TO)
    neighbours = exact_neighbours(x, k, device=device) if exact else annoy_neighbours(x, k)  # NN_k: (scenes, k)
    return {
        word: word_score(scenes, neighbours) * count / k
        for word, scenes in scenes_of.items()
        if len(scenes) >= min_count
    }


# The command. It has its own small readers so that the file can be copied alone.


def _scene_id(name: object) -> str:
    return re.sub(r"(\.(jpe?g|png|npy))?(#\d+)?$", "", str(name).strip(), flags=re.IGNORECASE)


def _read_features(path: Path) -> dict[str, NDArray[Any]]:
    if path.is_dir():
        return {_scene_id(file.name): np.load(file).ravel() for file in sorted(path.glob("*.npy"))}
    arrays = np.load(path) if zipfile.is_zipfile(path) else {}
    if "ids" not in arrays or "features" not in arrays:
        raise ValueError(f"{path} must be an .npz of `ids` and `features`, or a folder of <id>.npy")
    return dict(zip(map(_scene_id, arrays["ids"].astype(str)), arrays["features"], strict=True))


def _read_captions(path: Path) -> list[tuple[Any, str]]:
    data = path.read_bytes()
    text = data.decode(json.detect_encoding(data)).strip()
    if text.startswith("{"):
        content = json.loads(text)
        if "annotations" in content:
            return [(entry["image_id"], entry["caption"]) for entry in content["annotations"]]
        if "images" in content:
            return [(i.get("cocoid", i["filename"]), s["raw"]) for i in content["images"] for s in i["sentences"]]
        return [(key, c) for key, value in content.items() for c in ([value] if isinstance(value, str) else value)]
    separator = re.search(r"[\t,;|]", text)
    if not separator:
        raise ValueError(f"{path} must be JSON, or have an id and a caption on each line")
    quoting: Any = csv.QUOTE_NONE if separator[0] == "\t" else csv.QUOTE_MINIMAL
    rows = list(csv.reader(io.StringIO(text, newline=None), delimiter=separator[0], quoting=quoting))
    header = [cell.strip().lower() for cell in rows[0]]
    if "caption" in header:
        return [(row[0], row[header.index("caption")]) for row in rows[1:] if "".join(row).strip()]
    return [(row[0], " ".join(row[1:])) for row in rows if "".join(row).strip()]


def _split(caption: str) -> list[str]:
    return "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in caption.lower()).split()


def main() -> None:
    parser = argparse.ArgumentParser(description="Score how concrete each word of a captioned dataset is.")
    parser.add_argument("--features", type=Path, required=True, help="an .npz of ids and features, or <id>.npy files")
    parser.add_argument("--captions", type=Path, required=True, help="COCO or Karpathy JSON, or id and caption lines")
    parser.add_argument("--out", type=Path, required=True, help="the CSV to write")
    parser.add_argument("-k", type=int, default=50, help="neighbours of each scene (default: 50)")
    parser.add_argument("--min-count", type=int, default=5, help="leave out words of fewer scenes (default: 5)")
    parser.add_argument("--method", choices=METHODS, default="auto")
    args = parser.parse_args()
    try:
        features = _read_features(args.features)
        words = defaultdict(set)
        try:
            for name, caption in _read_captions(args.captions):
                words[_scene_id(name)].update(_split(caption))
        except (KeyError, IndexError, TypeError, AttributeError, ValueError, csv.Error, RecursionError) as error:
            raise ValueError(f"cannot read {args.captions} as UTF-8 captions ({error}); see --help") from None
        ids = sorted(features.keys() & words.keys())
        if not ids:
            raise ValueError(f"no id of {args.captions} is among those of {args.features}")
        scenes = [words[i] for i in ids]
        scores = concreteness(np.stack([features[i] for i in ids]), scenes, args.k, args.min_count, args.method)
        counts = dict(zip(*np.unique([word for scene in scenes for word in scene], return_counts=True), strict=True))
        args.out.parent.mkdir(parents=True, exist_ok=True)
        with args.out.open("w", newline="", encoding="utf-8") as file:
            ranked = sorted(scores, key=lambda word: (-scores[word], word))
            csv.writer(file).writerows(
                [("word", "concreteness", "scenes"), *((word, f"{scores[word]:.4f}", counts[word]) for word in ranked)]
            )
    except ImportError:
        sys.exit("error: Annoy is not installed. Run `pip install annoy`, or pass --method exact.")
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    print(f"Wrote {len(scores)} words from {len(ids)} scenes to {args.out}. Left out: {len(words) - len(ids)} ids")
    print(f"without features, {len(features) - len(ids)} without captions, {len(counts) - len(scores)} rare words.")


if __name__ == "__main__":
    main()
