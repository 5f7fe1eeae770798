"""Grids of patch or region features, as ViTs, ResNets and detectors give them. Our models read their mean."""

from __future__ import annotations

import math

import numpy as np

from easyfirst.errors import UserError
from easyfirst.io import Array

MIN_WIDTH = 8  # a narrower array holds pixels or joints
NOTE = "items have grids of patch features; averaged"


def _could_be_patches(size: int) -> bool:
    """A square of them, with or without a class token."""
    return size - math.isqrt(size) ** 2 <= 1


def width_axis(shape: tuple[int, ...]) -> int | None:
    """Of (patches, width), (rows, columns, width), or either with the width first. None if it is no such grid."""
    if len(shape) == 2:
        first, last = shape
        is_unlike_patches_first = last % 8 != 0 or (first > last and not _could_be_patches(first))
        axis = 0 if first % 64 == 0 and _could_be_patches(last) and is_unlike_patches_first else 1
    elif len(shape) == 3 and shape[0] != shape[2] and shape[1] in (shape[0], shape[2]):
        axis = 0 if shape[1] == shape[2] else 2
    elif len(shape) == 3 and min(shape) > 3:
        axis = 0 if shape[0] > shape[2] else 2
    else:
        return None
    return axis if shape[axis] >= MIN_WIDTH and all(shape) else None


def notes(grid: Array) -> list[str]:
    """What to count about a grid. One that is longer than it is wide may have been saved the other way round."""
    shape = grid.squeeze().shape
    is_doubtful = len(shape) == 2 and shape[0] > shape[1] and width_axis(shape) == 1
    return [NOTE] + [f"items have grids of shape {shape}; taken as (patches, width)"] * is_doubtful


def is_vector(array: Array) -> bool:
    return array.size == max(array.shape, default=0)


def mean_vector(array: Array, where: object) -> Array:
    """(width,), from a vector or a grid."""
    if is_vector(array):
        return array.reshape(-1)
    grid = array.squeeze()
    axis = width_axis(grid.shape)
    if axis is None:
        layouts = "one vector, (patches, width) or (rows, columns, width)"
        raise UserError(f"{where} has shape {array.shape}, but an image needs {layouts}.")
    return np.moveaxis(grid, axis, -1).reshape(-1, grid.shape[axis]).mean(0, np.float32)
