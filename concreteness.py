"""How concrete is a word? It is concrete when the scenes that it describes are each other's neighbours.

This file stands alone and needs only numpy and torch (and Annoy, if you ask for it).

    import numpy as np
    from concreteness import concreteness

    features = np.array([[1, 0], [1, 0.1], [0, 1], [0.1, 1]])
    captions = ["A dog.", "The dog.", "A beach.", "The beach."]
    print(concreteness(features, captions, k=1))   # dog and beach score 2, a and the 0

As a command: python concreteness.py --features FILE --captions FILE --out FILE.csv

The score is Eq. 5 of Yu et al., Multimedia Curriculum Learning for Language Acquisition, times
n / k, which makes chance about 1. A scene is not its own neighbour: that would reward rarity.
"""

from __future__ import annotations

import argparse
import csv
import io
import itertools
import json
import re
import sys
import unicodedata
import warnings
import zipfile
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

Word = TypeVar("Word", bound=Hashable)
METHODS = ("auto", "exact", "annoy")
EXACT_UP_TO = 200_000  # scenes; exact search takes quadratic time, so `auto` turns to Annoy beyond this
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"  # a word for each character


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


def _split(caption: str) -> list[str]:
    spaced = re.sub(f"[{_UNSPACED}]", r" \g<0> ", unicodedata.normalize("NFC", caption).lower())
    return "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in spaced).split()


def _flat(nested: Any) -> list[Any]:
    """The strings or ids in one scene's lists, arrays or tensors. A negative id is padding."""
    if isinstance(nested, Mapping) and "input_ids" in nested:
        raise ValueError("a scene's words are a tokenizer's whole output; give the captions, or their input_ids")
    nested = nested.tolist() if hasattr(nested, "tolist") else nested
    if isinstance(nested, str) or not isinstance(nested, Iterable):
        return [] if isinstance(nested, int) and nested < 0 else [nested]
    if isinstance(nested, list) and set(map(type, nested)) == {int}:  # the same, without a call for each id
        return [word for word in nested if word >= 0]
    return [word for part in nested for word in ([part] if isinstance(part, tuple) else _flat(part))]


def _scene_words(words: Iterable[Any]) -> Iterable[list[Any]]:
    """Each scene's words. The strings in lists are captions if most of the first scenes' have spaces, else words."""
    if isinstance(words, str | Mapping):
        raise ValueError("give a list with the captions or words of each scene, in the order of the features")
    scenes = (_split(scene) if isinstance(scene, str) else _flat(scene) for scene in words)
    first = list(itertools.islice(scenes, 1000))
    spaced = [len(text.split()) > 1 for scene in first for text in scene if isinstance(text, str)]
    are_captions = sum(spaced) > len(spaced) / 2
    for scene in itertools.chain(first, scenes):
        yield _split(" ".join(scene)) if are_captions else scene


def concreteness(
    features: ArrayLike | torch.Tensor,
    words: Iterable[Iterable[Word]],
    k: int = 50,
    min_count: int = 1,
    method: str = "auto",
    device: str = "cpu",
) -> dict[Word, float]:
    """Score each word that describes at least `min_count` scenes.

    `features` has a row for each scene. `words` has, for each scene, a caption, a list of captions, a list of
    words, or token ids in lists, arrays or tensors. A caption's words are its runs of letters and digits,
    in lower case. With k or fewer other scenes, k shrinks to their number.
    """
    if isinstance(features, list | tuple) and features and isinstance(features[0], torch.Tensor):
        features = torch.stack(list(features))
    x = features.detach().float().cpu().numpy() if isinstance(features, torch.Tensor) else np.asarray(features)
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    if x.ndim != 2 or len(x) < 2 or k < 1:
        raise ValueError(f"concreteness needs k >= 1 and a vector for each of two or more scenes, not shape {x.shape}")
    if not np.isfinite(x.sum(1, np.float64)).all():
        raise ValueError("the features hold NaN or infinity")
    scenes_of: dict[Word, list[int]] = defaultdict(list)  # Eq. 4: V_w, the scenes whose captions have the word
    count = 0
    for scene_words in _scene_words(words):
        for word in dict.fromkeys(scene_words):
            scenes_of[word].append(count)
        count += 1
    if count != len(x):
        raise ValueError(f"there are features for {len(x)} scenes but words for {count}")

    if all(len(scenes) == 1 for scenes in scenes_of.values()):
        warnings.warn("no word describes two scenes, so all score 0; are these whole captions?", stacklevel=2)
    if k >= count - 1 > 1:
        warnings.warn(f"with k = {k}, all {count} scenes are neighbours and a score shows only frequency", stacklevel=2)

    k = min(k, count - 1)
    exact = method == "exact" or (method == "auto" and count <= EXACT_UP_TO)
    neighbours = exact_neighbours(x, k, device=device) if exact else annoy_neighbours(x, k)  # NN_k: (scenes, k)
    return {
        word: word_score(scenes, neighbours) * count / k
        for word, scenes in scenes_of.items()
        if len(scenes) >= min_count
    }


# The command. It has its own small readers so that the file can be copied alone.

_ID_COLUMNS = ("id", "image_id", "video_id", "image", "image_name", "file", "file_name", "filename", "video")
_CAPTION_COLUMN = re.compile(r"captions?(_?\d+)?")
_OTHER_CAPTION_COLUMNS = ("comment", "text", "sentence")

Record = dict[str, Any]  # a row or an object, with an id and captions under some of the names above


def _scene_id(name: object) -> str:
    """An id without a file's suffix, a caption's number, or the .0 that a spreadsheet adds."""
    text = re.sub(r"^(\d+)\.0$", r"\1", str(name).strip().replace("\\", "/"))
    return re.sub(r"(\.(jpe?g|png|npy|mp4))?((#[a-z]+)?#\d+)?$", "", text, flags=re.IGNORECASE)


def _read_features(path: Path) -> dict[str, NDArray[Any]]:
    if path.is_dir():
        files = sorted(path.glob("*.npy"))
        ids = [file.name for file in files]
        rows = [np.load(file).ravel() for file in files]
    else:
        arrays = np.load(path) if zipfile.is_zipfile(path) else {}
        if "ids" not in arrays or "features" not in arrays:
            raise ValueError(f"{path} must be an .npz of `ids` and `features`, or a folder of <id>.npy")
        ids = arrays["ids"].astype(str).tolist()
        rows = list(arrays["features"])
    features = dict(zip(map(_scene_id, ids), rows, strict=True))
    if len(features) < len(ids):
        raise ValueError(f"{path} has features for {Counter(map(_scene_id, ids)).most_common(1)[0][0]!r} twice")
    return features


def _json_records(text: str) -> list[Record]:
    lines = [line for line in text.split("\n") if line.strip()]
    if len(lines) > 1 and re.fullmatch(r"\{.*\}\s*", lines[0]):
        return [json.loads(line) for line in lines]
    content = json.loads(text)
    if isinstance(content, list):
        return content
    if "annotations" in content or "sentences" in content:  # COCO's or MSR-VTT's, where `id` is the caption's
        entries = content["annotations"] if "annotations" in content else content["sentences"]
        return [{key: value for key, value in entry.items() if key != "id"} for entry in entries]
    if "images" in content:  # Karpathy's
        return [
            {"id": image.get("cocoid"), "file": image["filename"], "caption": sentence["raw"]}
            for image in content["images"]
            for sentence in image["sentences"]
        ]
    return [{"id": key} | (value if isinstance(value, dict) else {"caption": value}) for key, value in content.items()]


def _is_header(names: Sequence[str]) -> bool:
    has_captions = any(_CAPTION_COLUMN.fullmatch(name) or name in _OTHER_CAPTION_COLUMNS for name in names)
    return has_captions and len(names) > 1


def _table_records(text: str) -> list[Record]:
    """Rows under a header, which may follow a title; or without one, an id and then a caption on each line."""
    lines = text.split("\n")
    for top, separator in itertools.product(range(min(20, len(lines))), "\t,;|"):
        names = [re.sub(r"[\s-]+", "_", cell.strip(' "').lower()) for cell in lines[top].split(separator)]
        if _is_header(names):
            break
    else:
        pairs = [re.split(r"[\t,;|]", line, maxsplit=1) for line in lines if line.strip(" \t,;|")]
        return [{"id": name.strip('"'), "caption": caption} for name, caption in pairs]
    if set(names).isdisjoint(_ID_COLUMNS):
        names[0] = "id"
    quoting: Any = csv.QUOTE_NONE if separator in "\t|" else csv.QUOTE_MINIMAL
    body = io.StringIO("\n".join(lines[top + 1 :]))
    reader = csv.reader(body, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True)
    records = []
    for row in reader:
        line = top + 1 + reader.line_num
        if "".join(row[len(names) :]).strip():
            raise ValueError(f"line {line} has more cells than columns; quote text that holds {separator!r}")
        if any(re.search(rf"\n[^\s{separator}]*[{separator}]", cell) for cell in row):
            raise ValueError(f"stray quotation marks have swallowed the rows before line {line}")
        if "".join(row).strip():
            records.append(dict(zip(names, row, strict=False)))
    return records


def _read_records(path: Path) -> list[Record]:
    data = path.read_bytes()
    text = re.sub("\r\n?", "\n", data.decode(json.detect_encoding(data))).rstrip()
    if re.match(r"\s*(\[\s*)?\{", text):
        return [{key.strip().lower(): value for key, value in entry.items()} for entry in _json_records(text.lstrip())]
    return _table_records(text)


def _captions(record: Record) -> list[str]:
    """Without those that are blank, NaN, or flagged as VizWiz flags them."""
    columns = [name for name in record if _CAPTION_COLUMN.fullmatch(name)]
    cells = [record[name] for name in columns or [name for name in _OTHER_CAPTION_COLUMNS if name in record][:1]]
    texts = [str(text) for cell in cells for text in (cell if isinstance(cell, list) else [cell])]
    flagged = record.get("is_precanned") is True or record.get("is_rejected") is True
    return [] if flagged else [text for text in texts if text.strip().lower() not in ("", "nan", "none", "null", "n/a")]


def _ids(records: Sequence[Record], known: Collection[str]) -> list[str]:
    """Each record's id, from the column in which most are known."""
    columns = {name: [_scene_id(record.get(name)) for record in records] for name in _ID_COLUMNS}
    fits = {name: [scene if scene in known else None for scene in ids] for name, ids in columns.items()}
    best = min(fits, key=lambda name: fits[name].count(None))
    for name, fit in fits.items():
        if any(fit) and fit != fits[best] and fit.count(None) == fits[best].count(None):
            raise ValueError(f"the features' ids fit the columns {best} and {name}, differently; rename one")
    return columns[best]


def main() -> None:
    parser = argparse.ArgumentParser(description="Score how concrete each word of a captioned dataset is.")
    parser.add_argument("--features", type=Path, required=True, help="an .npz of ids and features, or <id>.npy files")
    parser.add_argument("--captions", type=Path, required=True, help="JSON, or a table of ids and captions")
    parser.add_argument("--out", type=Path, required=True, help="the CSV to write")
    parser.add_argument("-k", type=int, default=50, help="neighbours of each scene (default: 50)")
    parser.add_argument("--min-count", type=int, default=5, help="leave out words of fewer scenes (default: 5)")
    parser.add_argument("--method", choices=METHODS, default="auto")
    args = parser.parse_args()
    try:
        features = _read_features(args.features)
        words = defaultdict(set)
        try:
            records = _read_records(args.captions)
            for name, record in zip(_ids(records, features), records, strict=True):
                for caption in _captions(record):
                    words[name].update(_split(caption))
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
    print(f"without features, {len(features) - len(ids)} without captions, {len(counts) - len(scores)} rare words,")
    print(f"{sum(not _captions(record) for record in records)} rows with an empty or flagged caption.")


if __name__ == "__main__":
    main()
