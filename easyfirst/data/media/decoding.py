"""Decoding images and videos to upright RGB."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from easyfirst.errors import UserError, need
from easyfirst.files import Array

MAX_VIDEO_SECONDS = 6 * 3600


def _white(values: Array, path: Path) -> int:
    """The smallest usual range that holds a grey image's values. A TIFF does not say which was meant."""
    ranges = (1, 255, 4095, 65535) if values.dtype.kind == "f" else (255, 4095, 65535)
    white = next((top for top in ranges if 0 <= values.min() <= values.max() <= top), None)
    if white is None:
        raise UserError(f"{path} has values from {values.min():g} to {values.max():g}. Save it with 8 or 16 bits.")
    return white


def read_image(path: Path) -> Any:
    """A Pillow image as a viewer shows it. Pillow's own limit, 179 million pixels, applies."""
    pillow = need("PIL.Image", "media")
    operations = need("PIL.ImageOps", "media")
    try:
        with warnings.catch_warnings(action="ignore"), pillow.open(path) as file:
            image = operations.exif_transpose(file)
            full_range = file.format == "PNG"
        if image.mode.startswith(("I", "F")):  # converting would clip such greys to white, or round them to black
            values = np.asarray(image)
            white = 65535 if full_range else _white(values, path)
            scaled = values * 255 if white == 1 else values // ((white + 1) // 256)
            image = pillow.fromarray(np.rint(scaled).astype(np.uint8))
            image.info["notes"] = [] if full_range else [f"images of over 8 bits were taken to run from 0 to {white}"]
        if image.has_transparency_data:
            image = pillow.alpha_composite(pillow.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return image.convert("RGB")
    except pillow.DecompressionBombError as error:
        raise UserError(f"{path} is too large: {error} Shrink it.") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise UserError(f"{path} is corrupt, truncated or not an image ({error}). Replace it.") from None


def read_frames(path: Path, rate: float) -> Iterator[Any]:
    """The upright picture on screen at the middle of each 1 / rate seconds.

    Frames are picked by their timestamps, so a variable frame rate shifts nothing.
    """
    av = need("av", "media")
    try:
        with path.open("rb") as file, av.open(file, options={"protocol_whitelist": "none"}) as container:
            if not container.streams.video:
                raise UserError(f"{path} is corrupt, truncated or not a video: it has no pictures. Replace it.")
            stream = container.streams.video[0]
            stated = (container.duration or 0) / av.time_base
            stream.thread_type = "AUTO"
            given = 0
            shown = None
            origin = None
            end = 0.0
            for frame in container.decode(stream):
                origin = (frame.time or 0.0) if origin is None else origin
                start = end if frame.time is None else frame.time - origin
                if max(start, stated) > MAX_VIDEO_SECONDS:
                    raise UserError(f"{path} is longer than the limit of {MAX_VIDEO_SECONDS // 3600} hours. Cut it up.")
                while (given + 0.5) / rate < start:
                    given += 1
                    yield _upright(shown)
                shown = frame
                end = start + float((frame.duration or 0) * (frame.time_base or 0) or 1 / (stream.guessed_rate or 25))
            expected = float((stream.duration or 0) * (stream.time_base or 0))
            if shown is None or end < 0.9 * expected - 1:
                raise UserError(f"{path} is truncated: {end:.1f} of its {expected:.1f} seconds decode. Replace it.")
            while (given + 0.5) / rate < end or not given:
                given += 1
                yield _upright(shown)
    except (av.FFmpegError, OSError) as error:
        raise UserError(f"{path} is corrupt, truncated or not a video ({error.strerror}). Replace it.") from None


def _upright(frame: Any) -> Any:
    return frame.to_image().rotate(frame.rotation, expand=True)
