"""Grids of patch or region features, as ViTs, ResNets and detectors give them. Our models read their mean."""

from __future__ import annotations

import math

import numpy as np

from easyfirst.errors import UserError
from easyfirst.files import Array

MIN_WIDTH = 8  # a narrower array holds pixels or joints
NOTE = "items have grids of patch features; averaged"


def width_axis(shape: tuple[int, ...]) -> int | None:
    """Of (patches, width), (rows, columns, width), or either with the width first. None if it is no such grid."""
    if len(shape) == 2:
        is_width_first = shape[0] % 64 == 0 and shape[1] % 8 != 0 and math.isqrt(shape[1]) ** 2 == shape[1]
        axis = 0 if is_width_first else 1
    elif len(shape) == 3 and shape[0] != shape[2] and shape[1] in (shape[0], shape[2]):
        axis = 0 if shape[1] == shape[2] else 2
    elif len(shape) == 3 and min(shape) > 3:
        axis = 0 if shape[0] > shape[2] else 2
    else:
        return None
    return axis if shape[axis] >= MIN_WIDTH and all(shape) else None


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
