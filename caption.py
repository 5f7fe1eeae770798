"""Caption your own images, pose files or videos with a trained run.

python caption.py --run RUN photo.jpg holiday/
python caption.py --run RUN --format vtt --segments 0-4.5,4.5-12 jump.mp4 > captions.vtt

A run that reads speech takes NAME.vtt or NAME.srt from beside each file; one that reads nothing else takes those alone.
"""

from __future__ import annotations

import argparse
import functools
import html
import json
import math
import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from easyfirst.runs.catalogue import entry

from easyfirst.data.media import pose_windows, yoga_videos
from easyfirst.data.media.decoding import video_seconds
from easyfirst.data.media.encoders import BATCH, RUNNABLE
from easyfirst.data.media.extraction import Extractor
from easyfirst.data.readers import manifest, poses
from easyfirst.data.readers.images import IMAGE_SUFFIXES
from easyfirst.data.readers.speech import SUBTITLE_SUFFIXES, WithSpeech, subtitles_beside
from easyfirst.data.readers.subtitles import clock, read_subtitles, seconds
from easyfirst.data.readers.video_features import frame_rows, row_spans
from easyfirst.data.writer import Item, Loader, Skip, Source, Tally, write_dataset
from easyfirst.devices import cores, cuda_precision
from easyfirst.errors import UserError, log, run_command
from easyfirst.flat.models import ResNet
from easyfirst.io import write_text
from easyfirst.runs.folder import Run
from easyfirst.runs.trained_model import TrainedModel

WINDOW = 10.0  # seconds
SUFFIXES = {
    "image": (*IMAGE_SUFFIXES, ".npy"),
    "pose": (".npy", *manifest.VIDEO_SUFFIXES),
    "video": (*manifest.VIDEO_SUFFIXES, ".npy"),
    "subtitle file": SUBTITLE_SUFFIXES,
}


def _is_array(file: Path) -> bool:
    return file.suffix.lower() == ".npy"


def gather(paths: list[Path], kind: str) -> list[Path]:
    files = []
    for path in paths:
        if not path.exists():
            raise UserError(f"{path} does not exist.")
        inside = (
            sorted(f for f in path.rglob("*") if f.is_file() and not f.name.startswith("."))
            if path.is_dir()
            else [path]
        )
        fitting = [file for file in inside if file.suffix.lower() in SUFFIXES[kind]]
        if kind == "pose" and path.is_dir():  # a video is described by its pose file, if it has one
            stored = {file.with_suffix("") for file in fitting if _is_array(file)}
            fitting = [file for file in fitting if _is_array(file) or file.with_suffix("") not in stored]
        if kind == "pose" and path.suffix.lower() == ".json":
            poses.read_poses(path)
        if not fitting:
            raise UserError(f"this run captions {kind}s ({' '.join(SUFFIXES[kind])}), and {path} has none.")
        if len(fitting) < len(inside):
            log(f"{path}: passed over {len(inside) - len(fitting)} files that are not {kind}s.")
        files += fitting
    return list(dict.fromkeys(files))


def _segment(text: str) -> tuple[float, float]:
    try:
        start, end = map(seconds, text.split("-"))
    except ValueError:
        start = end = math.nan
    if not 0 <= start < end < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not START-END with the start first, such as 4.5-12 or 1:05-1:20")
    return start, end


def _give_segments(item: Item, duration: float, args: argparse.Namespace, window: float = WINDOW) -> None:
    """The segments that were asked for, or else equal windows."""
    edges = np.linspace(0, duration, max(1, round(duration / (args.window or window))) + 1).round(3).tolist()
    item.spans = sorted(args.segments or zip(edges, edges[1:], strict=False))
    if item.spans[-1][0] >= duration:
        raise UserError(f"{item.file} lasts {duration:g} seconds, so no segment can start at {item.spans[-1][0]:g}.")
    item.captions = item.captions * len(item.spans)


def _speech_only(learner: TrainedModel) -> bool:
    return learner.data["encoder"].get("name") == "speech"


def loader(learner: TrainedModel, files: list[Path], args: argparse.Namespace) -> Loader:
    """Reads a file as the training data were read, and gives a video its segments."""
    if "speech" not in learner.data["arrays"]:
        return _visual_loader(learner, files, args)
    visual = None if _speech_only(learner) else _visual_loader(learner, files, args)

    def read(item: Item) -> dict[str, Any]:
        assert item.file is not None
        subtitles = subtitles_beside(item.file)
        arrays = visual(item) if visual else {}
        if not visual:
            ends = [line.end for line in read_subtitles(subtitles)]
            ends += [end for _, end in args.segments or ()]  # the video may go on in silence
            if not ends:
                raise UserError(f"nothing is said in {subtitles}.")
            _give_segments(item, max(ends), args)
        item.subtitles = subtitles
        return WithSpeech()(item) | arrays

    return read


@functools.lru_cache(maxsize=1)
def _extractor(recipe: str, device: torch.device) -> Extractor:
    return Extractor(json.loads(recipe), ResNet, device)


def _visual_loader(learner: TrainedModel, files: list[Path], args: argparse.Namespace) -> Loader:
    kind = learner.data["kind"]
    recipe = learner.data["encoder"]
    extractor = None
    seen_words = "scene_words" in learner.data["arrays"]
    if "speech" in learner.data["arrays"]:  # the spoken words are the scene words, unless the features had their own
        seen_words = "clip" in recipe or recipe.get("features") == "VLTinT"
    if kind == "pose":
        return poses.pose_loader(None)
    if not all(map(_is_array, files)):
        if recipe["name"] not in RUNNABLE:
            raise UserError(
                "this run's features came from an encoder that easyfirst cannot run, so it cannot caption raw files. "
                f"Give .npy features from that encoder, or prepare the dataset from the {kind}s and train again."
            )
        extractor = _extractor(json.dumps(recipe), learner.device)

    def read(item: Item) -> dict[str, Any]:
        assert item.file is not None
        if extractor and not _is_array(item.file):
            arrays = extractor(item)
            rate = recipe.get("rate")
        elif kind == "image":
            return manifest.array_loader(kind, None)(item)
        elif "people" in learner.data["arrays"] or seen_words:
            raise UserError(f"this run also reads people or scene words, and {item.file} holds the environment alone.")
        elif args.fps or recipe.get("rate"):
            rate = args.fps or recipe["rate"]
            arrays = dict(zip(("features", "notes"), frame_rows(item.file), strict=True))
        else:
            raise UserError(f"{item.file} carries no times. Give its rows a second with --fps.")
        if kind == "video":
            assert rate
            duration = len(arrays["features"]) / rate
            if not _is_array(item.file):  # whose last row may stand for less than a whole interval
                duration = min(duration, video_seconds(item.file) or duration)
            _give_segments(item, duration, args, math.inf if learner.data.get("clips") else WINDOW)
            spans = row_spans(item, len(arrays["features"]), 1 / rate)
            arrays |= {name: spans for name in ("spans", "word_spans") if name in ("spans", *arrays)}
        return {name: value for name, value in arrays.items() if name != "sentence_vectors"}

    return read


def _pose_windows(
    learner: TrainedModel, videos: list[Path], args: argparse.Namespace, tally: Tally
) -> dict[Path, dict[tuple[float, float], dict[str, Any]]]:
    """For each video, the poses of each of its windows that shows a person."""
    model = getattr(args, "pose_model", None)
    width = learner.arguments.get("feature_width", 51)
    estimator, signs = pose_windows.estimator_for(learner.data, width, args.fps, model, min(cores(), BATCH))
    rate = estimator.recipe["rate"]
    windows: dict[Path, dict[tuple[float, float], dict[str, Any]]] = {video: {} for video in videos}
    with closing(estimator):
        for video in videos:
            with yoga_videos.reading(args.skip_bad, tally):
                found = estimator(video)
                yoga_videos.count_frames(found, video.name, rate, tally)
                whole = Item(str(video), "train", ["unknown"], video)
                _give_segments(whole, len(found.poses) / rate, args, pose_windows.WINDOW)
                frames = found.poses * signs
                for span in whole.spans or ():
                    try:
                        windows[video][span] = yoga_videos.clip_of(frames, span, rate)
                    except Skip as reason:
                        tally.add(f"segments {reason} left out", f"{video.name} at {span[0]:g} s")
                if not windows[video]:
                    raise UserError(f"no segment of {video} shows a person. Choose others, or another video.")
    return windows


def describe(learner: TrainedModel, files: list[Path], args: argparse.Namespace) -> list[dict[str, Any]]:
    """The files go through a temporary prepared dataset, and so through exactly the code that training used."""
    read = loader(learner, files, args)
    width = learner.feature_width
    tally = Tally()
    videos = [file for file in files if learner.data["kind"] == "pose" and not _is_array(file)]
    windows = _pose_windows(learner, videos, args, tally) if videos else {}
    items: dict[str | int, Item] = {}
    for file in files:
        for span in windows.get(file, [None]):
            key = f"{file}@{span[0]}-{span[1]}" if span else str(file)
            items[key] = Item(key, "train", ["unknown"], file, [span] if span else None)

    if not items:
        raise UserError("\n".join(["no file is left to caption.", *tally.lines()]))

    def checked(item: Item) -> dict[str, Any]:
        arrays = windows[item.file][item.spans[0]] if item.file in windows and item.spans else read(item)
        if width and arrays["features"].shape[1] != width:
            raise UserError(
                f"{item.file} gives {arrays['features'].shape[1]} numbers a row, and this run takes {width}."
            )
        return arrays

    with tempfile.TemporaryDirectory() as folder:
        source = Source(learner.data["kind"], "caption", list(items.values()), checked, {}, tally)
        dataset = write_dataset(source, Path(folder) / "data", skip_bad=args.skip_bad)
        for what, counted in dataset.description["report"].items():
            log(f"{counted['count']} {what} (first: {counted['first']})")
        records = [dataset.record(item) for item in dataset.split("train")]
        described = learner.describe_dataset(dataset)
        if learner.writes_paragraphs:  # whose sentences have no times, so the paragraph spans all the segments
            described = [[" ".join(sentences)] for sentences in described]
            for record in records:
                record["timestamps"] = [[record["timestamps"][0][0], max(end for _, end in record["timestamps"])]]
        return [
            {"file": str(items[record["id"]].file), "caption": text}
            | (dict(zip(("start", "end"), span, strict=True)) if span else {})
            for record, sentences in zip(records, described, strict=True)
            for text, span in zip(
                sentences, record.get("timestamps") or items[record["id"]].spans or [None], strict=True
            )
        ]


@dataclass
class Trained:
    """A run that captions. An input is a file, a PIL image, or one scene's features as an array or tensor."""

    learner: TrainedModel

    def describe(
        self,
        inputs: Sequence[Any],
        segments: Sequence[tuple[float, float]] | None = None,
        window: float | None = None,
        fps: float | None = None,
        pose_model: str | Path | None = None,
    ) -> list[list[dict[str, Any]]]:
        """For each input, its `caption`, or for a video each segment's with its `start` and `end`."""
        kind = "subtitle file" if _speech_only(self.learner) else self.learner.data["kind"]
        in_order = all(0 <= start < end for start, end in segments or ())
        if not ((window is None or window >= 0.1) and (fps is None or fps > 0) and in_order):
            raise UserError("window must be at least 0.1, fps positive, and each segment's start before its end.")
        options = argparse.Namespace(segments=segments, window=window, fps=fps, skip_bad=False)
        options.pose_model = pose_model and Path(pose_model)
        with tempfile.TemporaryDirectory() as folder, cuda_precision("float32"):
            files = [_as_file(given, Path(folder) / f"input{n}") for n, given in enumerate(inputs)]
            found: dict[str, list[dict[str, Any]]] = {str(file): [] for file in files}
            for row in describe(self.learner, gather(files, kind), options) if files else ():
                found[row.pop("file")].append(row)
        return [found[str(file)] for file in files]

    def caption(self, inputs: Any, **options: Any) -> str | list[str]:
        """One input's caption, or a list's. A video's is its segments' sentences, as a paragraph."""
        rows_are_images = self.learner.data["kind"] == "image" and getattr(inputs, "ndim", 0) == 2
        several = isinstance(inputs, list | tuple) or rows_are_images
        described = self.describe(list(inputs) if several else [inputs], **options)
        texts = [" ".join(row["caption"] for row in rows) for rows in described]
        return texts if several else texts[0]

    __call__ = caption


def _as_file(given: Any, stem: Path) -> Path:
    if isinstance(given, str | Path):
        if Path(given).is_dir():
            raise UserError(f"{given} is a folder. Give a list of its files, so that the captions have an order.")
        return Path(given)
    if hasattr(given, "getexif"):  # a PIL image, whose orientation tag must go with it
        given.save(stem.with_suffix(".tiff"), exif=given.getexif())
        return stem.with_suffix(".tiff")
    np.save(stem.with_suffix(".npy"), torch.as_tensor(given).detach().float().cpu().numpy())
    return stem.with_suffix(".npy")


def load(run: str | Path, device: str = "auto", model: str | None = None) -> Trained:
    """easyfirst.load. A run of your own model needs its name as `model`, which allows that code to run."""
    if not isinstance(model, str | None):
        raise UserError('model= takes the name that the run was trained with, as in "my_package.my_file:MyModel".')
    if model:
        entry(model)
    with cuda_precision("float32"):  # which gives the caller's own settings back
        return Trained(TrainedModel.load(Run(run), device))


def formatted(captions: list[dict[str, Any]], form: str) -> str:
    if form == "json":
        return json.dumps(captions, indent=1, ensure_ascii=False) + "\n"
    times = [f"{clock(c['start'])} --> {clock(c['end'])}" if "start" in c else "" for c in captions]
    if form == "vtt":
        cues = (
            f"\n{time}\n{html.escape(c['caption'], quote=False)}\n" for time, c in zip(times, captions, strict=True)
        )
        return "WEBVTT\n" + "".join(cues)
    return "".join(
        f"{c['file']}\t{time and time + chr(9)}{c['caption']}\n" for time, c in zip(times, captions, strict=True)
    )


def _holds_speech_of(out: Path, files: list[Path], learner: TrainedModel) -> bool:
    """Whether this file is, or would be taken for, another's subtitles, which the run or its yoga dataset reads."""
    stem = out.resolve().with_suffix("")
    beside = any(file.resolve().with_suffix("") in (stem, stem.with_suffix("")) for file in files)
    reads_speech = "speech" in learner.data["arrays"] and not _speech_only(learner)
    return beside and out.suffix.lower() in SUBTITLE_SUFFIXES and (reads_speech or learner.data["kind"] == "pose")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path, help="images, pose files, videos, .npy features, or folders")
    parser.add_argument("--run", required=True, type=Path, help="a trained run's folder")
    parser.add_argument("--format", choices=("text", "json", "vtt"), help="default: by --out's suffix, else text")
    parser.add_argument("--out", type=Path, help="write here instead of to standard output")
    parser.add_argument("--segments", type=lambda text: [*map(_segment, text.split(","))], help="videos: 0-4.5,4.5-12")
    parser.add_argument(
        "--window", type=float, help="videos without --segments: seconds a window (default: 10; poses: 3; clips: all)"
    )
    parser.add_argument("--fps", type=float, help="rows a second of .npy video features, or of a run's pose files")
    parser.add_argument("--pose-model", type=Path, help="a pose run on videos: MediaPipe's pose landmarker")
    parser.add_argument("--skip-bad", action="store_true", help="pass over unreadable files instead of stopping")
    parser.add_argument("--model", help="the run's model, if it is your own; naming it allows its code to run")
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()
    if (args.window is not None and not args.window >= 0.1) or (args.fps is not None and not 0 < args.fps <= 1000):
        parser.error("--window must be at least 0.1 and --fps between 0 and 1000")
    learner = load(args.run, args.device, args.model).learner
    kind = learner.data["kind"]
    files = gather(args.files, "subtitle file" if _speech_only(learner) else kind)
    form = args.format or {".json": "json", ".vtt": "vtt"}.get(args.out.suffix.lower() if args.out else "", "text")
    is_timed = kind == "video" or (kind == "pose" and not any(map(_is_array, files)))
    if (form == "vtt" and (not is_timed or len(files) > 1)) or (args.segments and not is_timed):
        raise UserError("WebVTT and --segments are for videos, and WebVTT for one video at a time.")
    if args.out and (args.out.resolve() in map(Path.resolve, files) or _holds_speech_of(args.out, files, learner)):
        raise UserError(f"{args.out} is one of the files to caption, or their subtitles. Choose another --out.")
    if learner.data["source"] == "demo":
        log("This run was trained on demo data.")
    with cuda_precision("float32"):
        text = formatted(describe(learner, files, args), form)
    if args.out:
        write_text(args.out, text)
    else:
        print(text, end="")


if __name__ == "__main__":
    run_command(main)
