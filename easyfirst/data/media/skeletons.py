"""Estimated skeletons drawn over their frames, to check by eye."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from easyfirst.data.media.decoding import Picture
from easyfirst.data.media.pose_estimation import JOINTS, PARENTS, Sample
from easyfirst.errors import require
from easyfirst.io import replacing

SIDE = 480  # pixels of a frame's longer side
COLUMNS = 3
COLOURS = {"left": "#ff8c00", "right": "#00b4ff"}  # told apart with any colour vision


def _drawn(sample: Sample) -> Picture:
    picture = require("PIL.ImageOps", "media").contain(sample.picture, (SIDE, SIDE))
    draw = require("PIL.ImageDraw", "media").Draw(picture)
    if sample.joints is not None:
        points = (sample.joints * picture.width / sample.picture.width).tolist()
        for name, point, parent in zip(JOINTS, points, PARENTS, strict=True):
            draw.line([*points[parent], *point], "black", 5)
            draw.line([*points[parent], *point], COLOURS.get(name.split()[0], "white"), 3)
    minutes, seconds = divmod(round(sample.seconds, 1), 60)
    labels = {f"{minutes:.0f}:{seconds:04.1f}": "white"} | (
        {"no person": "white"} if sample.joints is None else COLOURS
    )
    for line, (text, colour) in enumerate(labels.items()):
        draw.text((6, 4 + 18 * line), text, colour, font_size=15, stroke_width=2, stroke_fill="black")
    return picture


def write_sheet(samples: Sequence[Sample], path: Path) -> None:
    tiles = [_drawn(sample) for sample in samples]
    width, height = tiles[0].size
    sheet = require("PIL.Image", "media").new("RGB", (COLUMNS * width, -(-len(tiles) // COLUMNS) * height))
    for number, tile in enumerate(tiles):
        sheet.paste(tile, (number % COLUMNS * width, number // COLUMNS * height))
    with replacing(path) as file:
        sheet.save(file, "JPEG", quality=85)
