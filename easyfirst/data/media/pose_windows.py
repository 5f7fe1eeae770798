"""A raw video as the input of a pose run: estimated like its training data, and cut into windows."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from easyfirst.data.dataset import Description
from easyfirst.data.media.pose_estimation import PoseEstimator
from easyfirst.data.media.yoga_videos import ESTIMATOR
from easyfirst.errors import UserError, log
from easyfirst.io import Array

WINDOW = 3.0  # seconds: about one spoken line, and so one training clip


def turn_to(upright: list[float] | None) -> Array:
    """Give the signs that turn estimated poses like pose files whose mean ankle-to-head vector is `upright`."""
    if upright is None:
        log("This run does not record its poses' axes. They are taken to be metres from the pelvis, with y up.")
        return np.ones(3, np.float32)
    if np.abs(upright).argmax() != 1 or not 0.3 < np.linalg.norm(upright) < 2.5:
        raise UserError(
            f"this run's poses have the head at {upright} from the ankles, so they are not in metres with y up or "
            "down, as estimated poses are. Give .npy poses like its own."
        )
    return np.array([1, 1, 1] if upright[1] > 0 else [1, -1, -1], np.float32)  # the second is a camera's axes


def estimator_for(
    data: Description, width: int, fps: float | None, model: Path | None, threads: int
) -> tuple[PoseEstimator, Array]:
    """Build the estimator that suits a run's training data, and the signs that multiply each joint."""
    recipe = data["encoder"]
    if width != 51:
        raise UserError(f"this run takes {width // 3} joints, and poses from a video have 17. Give .npy poses.")
    if recipe.get("estimator") == ESTIMATOR:
        trained_with = Path(recipe["model"]) if "model" in recipe else None
        model = model or (trained_with if trained_with and trained_with.is_file() else None)
        return PoseEstimator(dict(recipe), model, threads), np.ones(3, np.float32)
    if not fps:
        raise UserError(
            "this run was trained on pose files, which carry no frame rate. If they have VideoPose3D's 17 joints, "
            "give their rate with --fps."
        )
    signs = turn_to(data.get("upright"))
    return PoseEstimator({"rate": fps}, model, threads), signs
