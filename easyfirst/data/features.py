"""Where the features of a manifest's items come from: their own arrays, stored features, or an encoder."""

from __future__ import annotations

import argparse
from pathlib import Path

from easyfirst.data.items import Item, Source, Tally
from easyfirst.data.media import scene_words
from easyfirst.data.media.blocks import work_folder
from easyfirst.data.media.encoders import UNDECIDED, Recipe
from easyfirst.data.media.extraction import Extractor
from easyfirst.data.media.weights import model_name
from easyfirst.data.options import add_axes, add_fps, at_least
from easyfirst.data.readers import arrays, axes, records, video_features
from easyfirst.devices import choose_device
from easyfirst.errors import UserError

DEFAULT_ENCODER = "timm/resnet101.tv_in1k"
DETECTOR_SIZE = 320
FRAME_RATE = 2.0


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--features", type=Path, help="stored features: a folder of arrays, or an .npz of `ids` and `features`")
    add_axes(parser)
    add_fps(parser, f"frames a second of stored arrays, or to take from videos (default: {FRAME_RATE:g})")
    add(
        "--encoder",
        help=f"an image model's hub name or folder (default: {DEFAULT_ENCODER}); with --features, what made them",
    )
    add("--own-preprocessing", action="store_true", help="let timm run a plain ResNet too, with its resizing and crop")
    add("--resize", type=at_least(0), help="first squash pictures to this side (default: 224 for a ResNet on videos)")
    add("--white", type=at_least(1), help="the value of white in images of over 8 bits, such as 4095, or 1 for floats")
    add("--detector", help="videos: a person detector, such as facebook/detr-resnet-50")
    add(
        "--detector-size",
        type=at_least(0),
        default=DETECTOR_SIZE,
        help="the shorter side of the frames that it searches; 0 is its own (default: %(default)s)",
    )
    add("--clip", help="videos: an image-text model, such as google/siglip-base-patch16-224")


def _recipe(args: argparse.Namespace, kind: str, items: list[Item]) -> Recipe:
    """Write down what the options say. The extractor adds what the models' own configs say."""
    name = "library" if args.own_preprocessing else UNDECIDED
    recipe: Recipe = {"name": name, "model": model_name(args.encoder or DEFAULT_ENCODER)}
    recipe |= {option: getattr(args, option) for option in ("resize", "white") if getattr(args, option) is not None}
    if kind == "video":
        recipe["rate"] = args.fps or FRAME_RATE
        if args.detector:
            recipe |= {"detector": model_name(args.detector), "detector_size": args.detector_size}
        if args.clip:
            words = scene_words.candidate_words([item for item in items if not item.left_out])
            recipe |= {"clip": model_name(args.clip), "words": words, "prompt": scene_words.PROMPT}
    return recipe


def _stored_recipe(args: argparse.Namespace, kind: str) -> Recipe:
    if args.detector or args.clip or (args.encoder and kind != "image"):
        raise UserError("--encoder, --detector and --clip extract from video files, and these features are stored.")
    recipe = _recipe(args, kind, []) if args.encoder else {"name": "poses" if kind == "pose" else "external"}
    return recipe | ({"axes": ",".join(args.axes)} if args.axes else {})


def _array_names(args: argparse.Namespace) -> tuple[str, ...]:
    return (*(column for name, column in args.field if name == "features"), *records.FIELDS["features"])


def _from_arrays(args: argparse.Namespace, items: list[Item], kind: str, tally: Tally, read: arrays.Read) -> Source:
    found = args.axes or arrays.settle_axes(items, read, kind, args.fps, args.features)
    kind = axes.kind_of(found)
    return Source(kind, items, arrays.array_loader(read, found, args.fps), _stored_recipe(args, kind), tally)


def own_arrays(args: argparse.Namespace, items: list[Item], kind: str, tally: Tally) -> Source:
    """Read items whose own files are arrays."""
    return _from_arrays(args, items, kind, tally, arrays.own_file(_array_names(args)))


def stored(args: argparse.Namespace, items: list[Item], kind: str, tally: Tally) -> Source:
    """Read the items' features from --features."""
    may_be_video = kind == "video" or (not kind and any(item.duration for item in items))
    released = video_features.released_layout(args.features, items, tally) if may_be_video else None
    if released is None:
        source = _from_arrays(
            args, items, kind, tally, arrays.stored_features(args.features, items, _array_names(args))
        )
    elif all(item.duration for item in items):
        source = Source("video", items, released.load, _stored_recipe(args, "video"), tally, parallel=released.is_slow)
    else:
        raise UserError(f"the features in {args.features} carry no times. Add a `duration` column to the manifest.")
    (source.folders if args.features.is_dir() else source.files).append(args.features)
    return source


def extracted(args: argparse.Namespace, items: list[Item], kind: str, tally: Tally) -> Source:
    """Encode raw images or videos. The items need their splits, as scene words come from the training captions."""
    if kind == "image" and (args.detector or args.clip):
        raise UserError("--detector and --clip are for videos, and these are images.")
    extractor = Extractor(_recipe(args, kind, items), choose_device(args.device), work_folder(args.out))
    extractor.expect(item.file for item in items)
    return Source(kind, items, extractor, extractor.recipe, tally, finish=extractor.write_word_vectors)
