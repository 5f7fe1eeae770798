"""A run's log again, for TensorBoard."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from easyfirst.errors import require
from easyfirst.runs.folder import Run


class Board:
    """It starts from the log so far, so after a resume the curves have no step twice."""

    def __init__(self, run: Run, log: Iterable[dict[str, Any]]) -> None:
        for earlier in run.board.glob("events.out.tfevents.*"):
            earlier.unlink()
        self.writer = require("torch.utils.tensorboard", "tensorboard").SummaryWriter(run.board)
        for entry in log:
            self.add(entry)

    def add(self, entry: dict[str, Any]) -> None:
        scalars = {f"val/{name}": value for name, value in entry.get("val", {}).items()}
        if "loss" in entry:
            scalars |= {f"train/{name}": entry[name] for name in ("loss", "lr")}
            scalars |= {f"curriculum/{name}": entry[name] for name in ("share", "noise", "dropout")}
        for name, value in scalars.items():
            if value is not None:
                self.writer.add_scalar(name, value, entry["step"])
        self.writer.flush()

    def close(self) -> None:
        self.writer.close()
