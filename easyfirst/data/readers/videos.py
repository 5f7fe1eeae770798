"""What ActivityNet and YouCook2 share: the layout of their annotations, and finding their features and speech."""

from __future__ import annotations

import argparse
import re
from pathlib import Path
from typing import NamedTuple

from easyfirst.data import splits
from easyfirst.data.fetching import GITHUB
from easyfirst.data.items import ARRAY_SUFFIXES, Item, Sizes, Source, Tally
from easyfirst.data.options import add_axes
from easyfirst.data.readers import arrays, axes, merging, records, speech
from easyfirst.data.readers.archives import Archive, aliases
from easyfirst.data.readers.video_features import Durations, Layout, pair_files, released_layout
from easyfirst.errors import UserError
from easyfirst.io import expecting, read_text

MART = f"{GITHUB}/jayleicn/recurrent-transformer/3c31d2444c178ccbc78998d2ae1d4910b02b95ae/densevid_eval"
_UNLISTED: Durations = {"_0CqozZun3U": (294.227, 0)}  # the released programs keep this one video without a duration


class Benchmark(NamedTuple):
    name: str
    sizes: Sizes


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--features", type=Path, help="the folder of features, if it is not under the source")
    parser.add_argument("--speech", type=Path, help="a JSON of what is said in each event; writes data/KIND_speech")
    add_axes(parser)


def read_annotations(path: Path, split: str = "train", tally: Tally | None = None) -> list[Item]:
    """Read ActivityNet's layout, or YouCook2's official one, which names each video's split itself."""
    found = records.Reader(tally=tally).read(path)
    for record in found:
        if record.id is None or record.duration <= 0 or (record.captions and not record.spans):
            raise UserError(f"{record.where} needs an id, a positive `duration`, and `timestamps` for its `sentences`.")
        record.split = record.split or split
        if not record.split:
            raise UserError(f"{record.where} has no `subset`, which gives its split.")
    return merging.merge(found, path.parent)


def _read_durations(path: Path) -> Durations:
    durations = {}
    for n, line in enumerate(read_text(path).split("\n"), 1):
        cells = [cell.strip(' "') for cell in re.split(r"[,;\t]", line)]
        if any(cells) and (n > 1 or re.search(r"\d", "".join(cells[1:]))):  # a first line without numbers is a header
            with expecting(f"{path}, line {n}", "an id, seconds and frames"):
                name, seconds, frames = cells
                durations[name] = (float(seconds), int(frames))
    return durations


def _find_durations(dataset: str, items: list[Item], folders: list[Path]) -> Durations:
    """Read the first durations file that lists any of these videos."""
    for folder in folders:
        for path in Archive(folder, dataset).named(r"(anet|yc2)_duration_frame\.csv"):
            durations = _read_durations(path)
            if any(alias in durations for item in items for alias in aliases(item.id)):
                return _UNLISTED | durations
    return {}


def _plain_arrays(args: argparse.Namespace, items: list[Item], tally: Tally) -> Layout | None:
    """Find <id>.npy or <id>.npz, whose frames are spread evenly over each video."""
    archive = Archive(args.features or args.source, args.kind, [item.id for item in items])
    files = next(filter(None, (archive.by_video(suffix, tally) for suffix in ARRAY_SUFFIXES)), None)
    if not files:
        return None
    pair_files(items, files)
    read = arrays.own_file(records.FIELDS["features"])
    found = args.axes or arrays.settle_axes(items, read, "video", None)
    if axes.kind_of(found) != "video":
        raise UserError(f"the axes {','.join(found)} are not a video's. Give --axes with a time and a width.")
    return Layout("arrays", arrays.array_loader(read, found, None), is_slow=False)


def with_inputs(
    args: argparse.Namespace, items: list[Item], tally: Tally, benchmark: Benchmark | None, note: str
) -> Source:
    """Pair the videos with their stored features, their speech, or both."""
    folders = [folder for folder in (args.source, args.features) if folder and folder.is_dir()]
    durations = _find_durations(args.kind, items, folders)
    layout = released_layout(args.features or args.source, items, tally, args.kind, durations)
    layout = layout or _plain_arrays(args, items, tally)
    if layout:
        source = Source("video", items, layout.load, {"name": "external", "features": layout.name}, tally)
        source.parallel = layout.is_slow
        for item in items if durations and layout.name != "COOT" else ():
            if not any(alias in durations for alias in aliases(item.id)):
                item.left_out = item.left_out or "that the durations file does not list"
    elif args.speech and not args.features:
        source = Source("video", items, speech.WithSpeech(), speech.ENCODER, tally)
    else:
        example = items[0].id if items else "<id>"
        raise UserError(
            f"{args.features or args.source} has no video features for these videos: c3d_env/{example}.json, "
            f"{example}_resnet.npy, {example}.npy or COOT's h5. See --features."
        )

    if args.speech:
        speech.add_event_speech(args.speech, items, tally)
        source.files.append(args.speech)
        source.load = speech.WithSpeech(layout.load if layout else None)
        inputs = "speech beside visual features" if layout else "speech, with no visual features"
        note = f"The input is {inputs}, so these scores reproduce no published ones. {note}".strip()
    if benchmark:
        source.benchmarks = {f"{benchmark.name}-speech" if args.speech else benchmark.name: benchmark.sizes}
    source.published = bool(benchmark) or args.published_splits
    if not source.published:
        splits.find_groups([item for item in items if not item.left_out])
    source.note = note
    source.folders = folders
    return source
