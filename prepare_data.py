"""Turn public files, or your own, into one prepared dataset. docs/data.md says what each kind needs.

python prepare_data.py flickr8k --source data/raw/flickr8k --out data/flickr8k
python prepare_data.py youcook2 --source DIR --speech DIR/videoid_2_subtitle_yc2c.json
python prepare_data.py manifest --source my/manifest.csv --out data/mine
python prepare_data.py yoga --source my/videos
python prepare_data.py demo
"""

from __future__ import annotations

import argparse
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from easyfirst.data import demo
from easyfirst.data.media import scene_words, transcription, yoga_videos
from easyfirst.data.media.blocks import work_folder
from easyfirst.data.media.encoders import BATCH, UNDECIDED, Recipe
from easyfirst.data.media.extraction import Extractor
from easyfirst.data.media.weights import model_name
from easyfirst.data.readers import images, manifest, poses, video_features, videos
from easyfirst.data.readers.speech import ENCODER as SPEECH_ENCODER
from easyfirst.data.readers.speech import WithSpeech
from easyfirst.data.writer import Item, Source, Tally, check_destination, summary, write_dataset
from easyfirst.devices import choose_device, cores, cuda_precision
from easyfirst.errors import UserError, log, run_command
from easyfirst.flat.models import ResNet

KINDS = ("coco", "flickr8k", "activitynet", "youcook2", "yoga", "humanml3d", "manifest", "demo")
DEFAULT_ENCODER = "timm/resnet101.tv_in1k"
DETECTOR_SIZE = 320


def _out(args: argparse.Namespace) -> Path:
    return (
        getattr(args, "out", None) or Path("data") / f"{args.kind}{'_speech' if getattr(args, 'speech', None) else ''}"
    )


def _recipe(args: argparse.Namespace, kind: str, items: list[Item]) -> Recipe:
    """What the options say. The extractor adds what the models' own configs say."""
    name = "library" if getattr(args, "own_preprocessing", False) else UNDECIDED
    recipe: Recipe = {"name": name, "model": model_name(args.encoder or DEFAULT_ENCODER)}
    if args.resize is not None:
        recipe["resize"] = args.resize
    if kind == "video":
        recipe["rate"] = args.fps or 2.0
        recipe |= {part: model_name(getattr(args, part)) for part in ("detector", "clip") if getattr(args, part)}
        if args.detector:
            recipe["detector_size"] = getattr(args, "detector_size", DETECTOR_SIZE)
        if args.clip:
            recipe |= {"words": scene_words.candidate_words(items), "prompt": scene_words.PROMPT}
    return recipe


def _with_features(args: argparse.Namespace, kind: str, name: str, items: list[Item], tally: Tally) -> Source:
    """Pair images or videos with stored features, or with an extractor."""
    arrays = all(item.file and item.file.suffix.lower() == ".npy" for item in items)
    if args.features or arrays:
        if kind == "video" and (args.encoder or args.detector or args.clip):
            raise UserError("--encoder, --detector and --clip extract from video files, and these features are stored.")
        encoder = _recipe(args, kind, items) if args.encoder else {"name": "external"}
        if not args.features:
            load = manifest.array_loader(kind, args.fps)
        elif kind == "image":
            load = images.stored_features(args.features, items)
        elif all(item.duration for item in items):
            load, _ = video_features.feature_loader(args.features, {}, False, items=items, tally=tally)
        else:
            raise UserError("stored video features carry no times. Add a `duration` column to the manifest.")
        return Source(kind, name, items, load, encoder, tally)
    if args.kind != "manifest":
        folder = args.source if args.source.is_dir() else args.source.parent
        images.locate_images(items, folder)
        if not any(item.file for item in items):
            raise UserError(f"none of the images is under {folder}. Put them there, or give --features.")
    extractor = Extractor(_recipe(args, kind, items), ResNet, choose_device(args.device), work_folder(_out(args)))
    extractor.expect(item.file for item in items)
    return Source(kind, name, items, extractor, extractor.recipe, tally, finish=extractor.write_word_vectors)


def _yoga(args: argparse.Namespace) -> Source:
    """From stored poses if there are any, unless --pose-model asks for them to be estimated. Else from the videos."""
    pose_model = getattr(args, "pose_model", None)
    if args.features and pose_model:
        raise UserError("--features gives stored poses, and --pose-model estimates them. Choose one.")
    if not args.source.is_dir():
        raise UserError(f"{args.source} is a file. For yoga, --source is the folder that holds the videos.")
    stored = poses.by_name(args.features or args.source, (".npy",))
    videos = [file for file in sorted(args.source.rglob("[!.]*")) if file.suffix.lower() in manifest.VIDEO_SUFFIXES]
    if not pose_model and (args.features or stored or not videos):
        source = poses.read_yoga(args.source, args.features, args.fps, args.split_by == "clip", args.seed)
        for video in (video for video in videos if video.stem not in stored):
            source.tally.add("videos left out, as others have stored poses and they have none", video.name)
        return source
    speech_model = getattr(args, "speech_model", transcription.DEFAULT_MODEL)
    options = yoga_videos.Options(
        work=work_folder(_out(args)),
        device=choose_device(args.device),
        fps=args.fps,
        pose_model=pose_model,
        speech_model=None if speech_model.lower() == "none" else model_name(speech_model),
        by_clip=args.split_by == "clip",
        seed=args.seed,
        threads=min(args.jobs, BATCH),
        skip_bad=args.skip_bad,
    )
    return yoga_videos.read_yoga_videos(args.source, options)


def read(args: argparse.Namespace) -> Source:
    for path in (args.source, args.features):
        if path and not path.exists():
            raise UserError(f"{path} does not exist.")
    speech = getattr(args, "speech", None)
    if args.kind == "activitynet":
        return videos.read_activitynet(args.source, args.features, speech)
    if args.kind == "youcook2":
        return videos.read_youcook2(args.source, args.features, speech, args.seed)
    if speech:
        raise UserError("--speech is for youcook2 and activitynet. A manifest names its files in a `subtitles` column.")
    if args.kind == "yoga":
        return _yoga(args)
    if args.kind == "humanml3d":
        return poses.read_humanml3d(args.source, args.fps)
    tally = Tally()
    if args.kind != "manifest":
        name, items = (images.read_coco if args.kind == "coco" else images.read_flickr8k)(args.source, args.seed, tally)
        return _with_features(args, "image", name, items, tally)
    resplit = getattr(args, "resplit", False)
    kind, items = manifest.read_manifest(args.source, args.seed, tally, bool(args.features), bool(args.fps), resplit)
    if kind == "pose":
        return Source(kind, "manifest", items, poses.pose_loader(args.fps), poses.ENCODER, tally)
    if not any(item.subtitles and item.subtitles.is_file() for item in items):
        for item in (item for item in items if item.subtitles):
            tally.add("subtitle files are missing, so the dataset has no speech", item.subtitles)
        return _with_features(args, kind, "manifest", items, tally)
    if not args.features and all(map(manifest.is_subtitles, items)):
        return Source(kind, "manifest", items, WithSpeech(), SPEECH_ENCODER, tally, note="The input is speech.")
    source = _with_features(args, kind, "manifest", items, tally)
    return replace(source, load=WithSpeech(source.load), note="The input is speech beside visual features.")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("--source", type=Path, help="the folder of raw files, or a caption file or manifest")
    parser.add_argument(
        "--out", type=Path, help="the prepared dataset's folder (default: data/KIND, or data/KIND_speech)"
    )
    parser.add_argument("--speech", type=Path, help="youcook2, activitynet: a JSON of what is said in each event")
    parser.add_argument(
        "--features", type=Path, help="stored features, instead of extracting them; for yoga, the poses"
    )
    parser.add_argument(
        "--encoder",
        help=f"an image model's hub name or folder (default: {DEFAULT_ENCODER}); with --features, what made them",
    )
    parser.add_argument(
        "--own-preprocessing", action="store_true", help="let timm run a plain ResNet too, with its resizing and crop"
    )
    parser.add_argument(
        "--resize", type=int, help="first squash pictures to this side (default: 224 for a plain ResNet on videos)"
    )
    parser.add_argument(
        "--fps", type=float, help="frames a second of pose files and features, or to take from videos (2; yoga: 10)"
    )
    parser.add_argument("--detector", help="videos: a person detector, such as facebook/detr-resnet-50")
    parser.add_argument(
        "--detector-size",
        type=int,
        default=DETECTOR_SIZE,
        help="the shorter side of the frames that it searches; 0 is its own (default: %(default)s)",
    )
    parser.add_argument("--clip", help="videos: an image-text model, such as google/siglip-base-patch16-224")
    parser.add_argument("--pose-model", type=Path, help="yoga: MediaPipe's pose landmarker (default: downloaded)")
    parser.add_argument(
        "--speech-model",
        default=transcription.DEFAULT_MODEL,
        help="yoga: the Whisper for videos without subtitles, or none to leave them out (default: %(default)s)",
    )
    parser.add_argument("--split-by", choices=("video", "clip"), default="video", help="for yoga")
    parser.add_argument("--resplit", action="store_true", help="manifest: draw seeded splits in place of its own")
    parser.add_argument("--seed", type=int, default=0, help="for splits that the files do not give, and for the demo")
    parser.add_argument("--device", default="auto")
    parser.add_argument(
        "--jobs", type=int, default=cores(), help="workers that convert video features or estimate poses"
    )
    parser.add_argument(
        "--skip-bad", action="store_true", help="leave out and count unreadable items instead of stopping"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace a dataset that is already prepared")
    args = parser.parse_args(argv)
    if (
        args.jobs < 1
        or min(args.seed, args.resize or 0, args.detector_size) < 0
        or (args.fps is not None and not 0 < args.fps <= 1000)
    ):
        parser.error("--jobs must be positive, --fps between 0 and 1000, and --seed and sizes not negative")
    if args.resplit and args.kind != "manifest":
        parser.error("--resplit is for a manifest")
    out = _out(args)
    if args.kind == "demo":
        demo.prepare(out, args.seed)
        log(f"Prepared the demo datasets {', '.join(demo.DATASETS)} and stand-in norms in {out}.")
    elif not args.source:
        parser.error(f"{args.kind} needs --source")
    else:
        check_destination(out.resolve(), args.overwrite)  # before any video is worked through
        with cuda_precision("float32"):
            source = replace(read(args), inputs=f"{args.features and args.features.resolve()} {args.fps}")
            log(summary(write_dataset(source, out, args.jobs, args.skip_bad, args.overwrite)))
        shutil.rmtree(work_folder(out), ignore_errors=True)


if __name__ == "__main__":
    run_command(main)
