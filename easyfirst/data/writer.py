"""Writing a prepared dataset: streamed, resumable, and in place only once whole."""

from __future__ import annotations

import json
import multiprocessing
import re
import shutil
import time
import zlib
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from easyfirst.data import inputs
from easyfirst.data.columns import PROGRESS, Columns
from easyfirst.data.dataset import FORMAT, SPLITS, Counted, Dataset, content_files, is_prepared
from easyfirst.data.text import tokenise
from easyfirst.errors import UserError, log
from easyfirst.io import Array, digest, file_digest, locked, read_json, write_json

MAX_CAPTION = 10_000  # characters
WORDS_PER_ROW = 35  # scene words, as in VLTinT


@dataclass(slots=True)
class Item:
    id: str | int
    split: str
    captions: list[str]
    file: Path | None = None
    spans: list[tuple[float, float]] | None = None  # seconds: a video's events, or the one cut of a pose file
    duration: float = 0.0
    tokens: list[str] | None = None  # space-separated, where the source brings its own
    references: list[str] | None = None  # where they are not the captions
    speech: list[str] | None = None  # what is said during each event of a video
    subtitles: Path | None = None  # or the file that says so


class Skip(Exception):
    """Raised by a loader to leave an item out. The message is the reason under which it is counted."""


@dataclass
class Tally:
    """What was repaired or left out, with the first case of each."""

    entries: dict[str, Counted] = field(default_factory=dict)

    def add(self, what: str, example: object, count: int = 1) -> None:
        self.entries.setdefault(what, {"count": 0, "first": str(example)})["count"] += count

    def lines(self) -> list[str]:
        return [f"  {entry['count']} {what} (first: {entry['first']})" for what, entry in self.entries.items()]


Loader = Callable[[Item], dict[str, Any]]


@dataclass
class Source:
    """What a reader found. `load` gives an item's arrays; docs/formats.md lists them.

    Beside them it may give `notes`, to be counted, and the `files` that it read besides the item's own.
    """

    kind: str
    name: str
    items: list[Item]
    load: Loader
    encoder: dict[str, Any]
    tally: Tally = field(default_factory=Tally)
    parallel: bool = False  # `load` can be pickled, and is slow enough to be worth a process for each core
    inputs: str = ""  # options that shape what `load` gives; preparing resumes only under the same ones
    note: str = ""  # shown under every table made from this dataset
    finish: Callable[[Path, list[str]], None] | None = None  # adds files, given the folder and the word list

    @property
    def scores_absent(self) -> bool:
        """A benchmark's video that is left out counts as an empty paragraph, as in its published evaluator."""
        return self.kind == "video" and self.name != "manifest"


def _check_items(source: Source) -> list[Item]:
    """Refuse repeated ids and oversized captions; leave out, and count, captions without a word."""
    seen: dict[str, str] = {}
    for item in source.items:
        first = seen.get(str(item.id))
        if first is not None:
            where = f"twice in {first}" if first == item.split else f"in both {first} and {item.split}"
            raise UserError(f"the id {item.id!r} is {where}. Give each item one id and one split.")
        seen[str(item.id)] = item.split
        if max(map(len, item.captions), default=0) > MAX_CAPTION:
            raise UserError(f"a caption of {item.id!r} is longer than the limit of {MAX_CAPTION} characters.")
        whole = [re.sub("[\ud800-\udfff]", "", caption) for caption in item.captions]
        if whole != item.captions:
            source.tally.add("items have half a character, such as a cut emoji, in a caption; removed", item.id)
            item.captions = whole
        kept = [i for i, caption in enumerate(item.captions) if any(c.isalnum() for c in caption)]
        if len(kept) < len(item.captions):
            source.tally.add("empty captions left out", item.id, len(item.captions) - len(kept))
            item.captions = [item.captions[i] for i in kept]
            item.tokens = item.tokens and [item.tokens[i] for i in kept]
            if source.kind == "video" and item.spans:
                item.spans = [item.spans[i] for i in kept]
            if item.speech:
                item.speech = [item.speech[i] for i in kept]
        if not kept:
            source.tally.add("items without a caption left out", item.id)
    return [item for item in source.items if item.captions]


def _are_clips(source: Source, items: list[Item]) -> bool:
    """Whether every video is one event, so that its captions are alternatives and not a paragraph."""
    single = source.kind == "video" and all(len(set(item.spans or ())) <= 1 for item in items)
    return single and any(len(item.captions) > 1 for item in items)


def _attempt(load: Loader, item: Item) -> dict[str, Any] | Exception:
    try:
        arrays = load(item)
        for name, value in arrays.items():
            if isinstance(value, np.ndarray) and not np.isfinite(value).all():
                raise UserError(f"the {name} of {item.id!r} hold NaN or infinity. Extract them again.")
        if not arrays["features"].size:
            raise UserError(f"the features of {item.id!r} are empty. Extract them again.")
    except (Skip, UserError) as error:
        return error
    return arrays


_load_in_worker: Loader


def _start_worker(load: Loader) -> None:
    global _load_in_worker
    _load_in_worker = load


def _attempt_in_worker(item: Item) -> dict[str, Any] | Exception:
    return _attempt(_load_in_worker, item)


def _loaded(source: Source, items: Sequence[Item], jobs: int) -> Iterator[dict[str, Any] | Exception]:
    if not source.parallel or jobs == 1 or len(items) < 64:
        yield from (_attempt(source.load, item) for item in items)
        return
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _start_worker, (source.load,)) as pool:
        waiting: deque[Any] = deque()
        for item in items:
            waiting.append(pool.submit(_attempt_in_worker, item))
            if len(waiting) > 4 * jobs:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


def _as_columns(
    item: Item, loaded: dict[str, Any], words: dict[str, int], video: bool, clips: bool
) -> dict[str, Array]:
    def ids(tokens: Sequence[str]) -> list[int]:
        return [words.setdefault(token, len(words)) for token in tokens]

    sentences = [text.split() for text in item.tokens] if item.tokens else [tokenise(c, video) for c in item.captions]
    record = {
        "id": item.id,
        "captions": item.captions,
        "references": item.captions if clips else item.references,
        "timestamps": video and item.spans and (item.spans[:1] if clips else item.spans),
    }
    arrays: dict[str, Array] = {
        "records": np.frombuffer(json.dumps({k: v for k, v in record.items() if v or k == "id"}).encode(), np.uint8),
        "split": np.array([SPLITS.index(item.split)], np.int8),
        "lengths": np.array([len(sentence) for sentence in sentences], np.int32),
        "tokens": np.array([i for sentence in sentences for i in ids(sentence)], np.int32),
    }
    for name, value in loaded.items():
        if name == "scene_words":
            arrays[name] = np.full((len(value), WORDS_PER_ROW), -1, np.int32)
            for stored, row in zip(arrays[name], value, strict=True):
                stored[: len(row)] = ids(row[:WORDS_PER_ROW])
        elif name == "speech":
            arrays[name] = np.array([i for event in value for i in ids(event)], np.int32)
            arrays["speech_lengths"] = np.array([len(event) for event in value], np.int32)
        elif name in ("features", "people", "sentence_vectors"):
            arrays[name] = value if value.dtype == np.float16 else value.astype(np.float32)
        elif name not in ("notes", "files"):
            arrays[name] = np.asarray(value, np.int32)
    return arrays


def _checksum(loaded: dict[str, Any] | Exception) -> int | None:
    return None if isinstance(loaded, Exception) else zlib.crc32(loaded["features"].tobytes())


def _unchanged(folder: Path, source: Source, items: list[Item], state: dict[str, Any]) -> bool:
    """Whether the items done so far would come out the same: no file has changed, and none left out now loads."""
    entries = inputs.read_entries(folder, state["done"])
    if len(entries) < state["done"] or any(entry.kept and entry.changed for entry in entries):
        return False
    left_out = [item for item, entry in zip(items, entries, strict=False) if not entry.kept]
    if not all(isinstance(_attempt(source.load, item), Exception) for item in left_out):
        return False
    probe = state["probe"]  # the first item stored, which shows a change in the loader itself
    return probe is not None and _checksum(_attempt(source.load, items[probe[0]])) == probe[1]


def _fill(folder: Path, source: Source, items: list[Item], jobs: int, skip_bad: bool) -> dict[str, Any]:
    """Append every item's arrays, noting progress every few seconds. Returns that progress."""
    recipe = digest(source.kind, source.encoder, source.inputs, [digest(repr(item)) for item in items])
    state = read_json(folder / PROGRESS) if (folder / PROGRESS).exists() else {}
    if state.get("recipe") == recipe and _unchanged(folder, source, items, state):
        log(f"Resuming after {state['done']} of {len(items)} items.")
    else:
        if state.get("done"):
            log("Starting again, as the input has changed since the last attempt.")
        for file in [*folder.glob("*.np[yz]"), *folder.glob("*.json*")]:
            file.unlink()
        state = {"recipe": recipe, "done": 0, "layout": {}, "words": {}, "tally": {}, "absent": {}, "probe": None}
    columns = Columns(folder, state["layout"])
    tally = Tally(state["tally"])
    clips = _are_clips(source, items)
    journal = (folder / inputs.NAME).open("a")
    saved = time.monotonic()

    def save() -> None:
        journal.flush()
        columns.sync()
        write_json(folder / PROGRESS, state, None)

    todo = items[state["done"] :]
    bar = tqdm(todo, "preparing", len(items), initial=state["done"], unit="item", disable=None, leave=False)
    try:
        for item, loaded in zip(bar, _loaded(source, todo, jobs), strict=True):
            arrays = {}
            try:
                if isinstance(loaded, Exception):
                    raise loaded
                found = _as_columns(item, loaded, state["words"], source.kind == "video", clips)
                arrays = columns.checked(found, item.id)
            except Skip as reason:
                tally.add(f"items {reason} left out", item.id)
            except UserError as error:
                if not skip_bad:
                    save()
                    raise UserError(
                        f"{error} Then run the same command, or add --skip-bad to leave such items out."
                    ) from None
                tally.add("unreadable items left out", error)
            else:
                state["probe"] = state["probe"] or [state["done"], _checksum(loaded)]
                for note in loaded.get("notes", ()):
                    tally.add(note, item.id)
                for name, rows in arrays.items():
                    columns.append(name, rows)
                    columns.append(f"{name}.counts", np.array([len(rows)], np.int64))
            if not arrays and source.scores_absent and item.split != "train":
                references = item.captions if clips else item.references or [" ".join(item.captions)]
                state["absent"].setdefault(item.split, {})[str(item.id)] = references
            others = loaded.get("files", []) if isinstance(loaded, dict) else []
            journal.write(inputs.entry_line(bool(arrays), [item.file, item.subtitles, *others]))
            state["done"] += 1
            if time.monotonic() - saved > 5:
                save()
                saved = time.monotonic()
        save()
    finally:
        columns.close()
        journal.close()
    return state


def _attachments(folder: Path) -> dict[str, str]:
    """The digests of the files in a dataset's subfolders, which are for people to read."""
    return {str(file.relative_to(folder)): file_digest(file) for file in sorted(folder.glob("*/*")) if file.is_file()}


def check_destination(out: Path, overwrite: bool) -> None:
    if not is_prepared(out):
        if out.is_file() or any(out.glob("*")):
            raise UserError(f"{out} exists and is not a prepared dataset. Choose another --out.")
        return
    if not overwrite:
        raise UserError(f"{out} already holds a prepared dataset. Add --overwrite to replace it.")
    own = {file.name for file in content_files(out)}
    own |= {"dataset.json", "word_vectors.npz", PROGRESS, inputs.NAME, ".lock"}
    for name, recorded in read_json(out / "dataset.json").get("attachments", {}).items():
        if (out / name).is_file() and file_digest(out / name) != recorded:
            raise UserError(f"replacing {out} would lose the changes to {name}. Move it first.")
        own |= {name, name.partition("/")[0]}
    others = sorted({str(file.relative_to(out)) for pattern in ("*", "*/*") for file in out.glob(pattern)} - own)
    if others:
        raise UserError(f"replacing {out} would lose {others[0]}, which is no part of the dataset. Move it first.")


def _upright(folder: Path) -> dict[str, list[float]]:
    """The mean vector from the ankles to the head of 17-joint poses, which shows their axes and units."""
    frames = np.load(folder / "features.npy", mmap_mode="r")
    if frames.shape[1] != 51:
        return {}
    joints = frames[:: max(1, len(frames) // 10_000)].mean(0, np.float64).reshape(17, 3)
    return {"upright": (joints[10] - joints[[3, 6]].mean(0)).round(2).tolist()}


def _describe(folder: Path, source: Source, items: list[Item], state: dict[str, Any]) -> dict[str, Any]:
    """Write the files that follow the arrays, and return the dataset's description."""
    names = sorted(name for name in state["layout"] if not name.endswith(".counts"))
    tally = Tally(source.tally.entries | state["tally"])
    split = np.load(folder / "split.npy") if names else np.zeros(0)
    sizes = {name: int((split == i).sum()) for i, name in enumerate(SPLITS)}
    given = Counter(item.split for item in items)
    for name in (name for name in SPLITS[1:] if not sizes[name] and given[name] == 1):
        tally.add("splits lost their only item, and are empty", name)  # which is no sign of ids that do not match
    empty = [name for name in SPLITS if not sizes[name] and (name == "train" or given[name] > 1)]
    if empty:
        shutil.rmtree(folder)
        message = f"no {empty[0]} item is left. Check the ids, splits and features."
        raise UserError("\n".join([message, *tally.lines()]))
    if "people" in names and not state["layout"]["people"]["shape"][0]:
        tally.add("modality left out because no video has any of it", "people")
        names = [name for name in names if not name.startswith("people")]
    write_json(folder / "words.json", list(state["words"]), None)
    if source.finish:
        source.finish(folder, list(state["words"]))
    if state["absent"]:
        write_json(folder / "absent.json", state["absent"], None)
    captions = np.load(folder / "lengths.counts.npy")
    digests = {file.name: file_digest(file) for file in content_files(folder)}
    return {
        "format": FORMAT,
        "kind": source.kind,
        "source": source.name,
        "note": source.note,
        "encoder": source.encoder,
        "arrays": names,
        "fingerprint": digest(list(digests.values())),
        "digests": digests,
        "clips": _are_clips(source, items),
        "report": tally.entries,
        "items": sizes,
        "captions": {name: int(captions[split == i].sum()) for i, name in enumerate(SPLITS)},
    } | (_upright(folder) if source.kind == "pose" else {})


def write_dataset(source: Source, out: Path, jobs: int = 1, skip_bad: bool = False, overwrite: bool = False) -> Dataset:
    out = out.resolve()
    check_destination(out, overwrite)
    sentences = {name: [len(item.captions) for item in source.items if item.split == name] for name in SPLITS}
    listed = {name: [len(counts), sum(counts)] for name, counts in sentences.items()}
    items = _check_items(source)
    folder = out.with_name(f".{out.name}.partial")
    old = out.with_name(f".{out.name}.old")
    with locked(folder / ".lock"):
        state = _fill(folder, source, items, jobs, skip_bad)
        for stale in [entry for entry in folder.iterdir() if entry.is_dir()]:
            shutil.rmtree(stale)
        description = _describe(folder, source, items, state) | {"listed": listed}
        attachments = _attachments(folder)
        write_json(folder / "dataset.json", description | ({"attachments": attachments} if attachments else {}))
        shutil.rmtree(old, ignore_errors=True)
        if out.exists():
            out.rename(old)
        folder.rename(out)
        shutil.rmtree(old, ignore_errors=True)
        for name in (PROGRESS, inputs.NAME, ".lock"):
            (out / name).unlink()
    return Dataset(out)


def _inputs(dataset: Dataset) -> str:
    """Which of the video models' inputs a dataset has, and which it lacks."""
    has = {
        "visual features": not dataset.speech_only,
        "people": "people" in dataset.arrays,
        "scene words": "scene_words" in dataset.arrays,
        "sentence vectors": "sentence_vectors" in dataset.arrays,
    }
    present = [name for name in has if has[name]]
    if "speech" in dataset.arrays:
        present.append("speech")
    missing = [name for name in has if not has[name]]
    return f"  inputs: {', '.join(present)}" + (f"; missing: {', '.join(missing)}" if missing else "")


def summary(dataset: Dataset) -> str:
    lines = [f"Prepared {dataset.folder}"]
    for name, listed in dataset.description["listed"].items():
        items = dataset.description["items"][name]
        captions = dataset.description["captions"][name]
        of = f" (of {listed[0]} and {listed[1]} listed)" if [items, captions] != listed else ""
        if any(listed):
            lines.append(f"  {name}: {items} items, {captions} captions{of}")
    for name, videos in dataset.absent.items():
        lines.append(f"  {len(videos)} {name} videos that were left out will be scored as empty paragraphs")
    if dataset.clips:
        lines.append("  each video is one event, and its captions are alternatives")
    if dataset.kind == "video":
        lines.append(_inputs(dataset))
    folders = sorted({name.partition("/")[0] for name in dataset.description.get("attachments", ())})
    lines += [f"  to check: {dataset.folder / name}" for name in folders]
    return "\n".join([*lines, *Tally(dataset.description["report"]).lines()])
