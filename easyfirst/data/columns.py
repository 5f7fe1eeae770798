""".npy files that are appended to, and can be cut back to a noted size after an interruption."""

from __future__ import annotations

import os
from pathlib import Path
from typing import IO, Any

import numpy as np

from easyfirst.errors import UserError
from easyfirst.io import Array

HEADER = 128  # bytes left at the start of each .npy for its header, which needs the final shape
PROGRESS = "progress.json"  # where the owner of the folder notes the layout


class Columns:
    """Arrays that grow on disk. `layout` holds each one's type and shape, which is all that resuming needs."""

    def __init__(self, folder: Path, layout: dict[str, dict[str, Any]]) -> None:
        self.folder = folder
        self.layout = layout
        self.files: dict[str, IO[bytes]] = {}
        for name, column in layout.items():
            self.files[name] = (folder / f"{name}.npy").open("r+b")
            self.files[name].truncate(HEADER + int(np.prod(column["shape"])) * np.dtype(column["descr"]).itemsize)
            self.files[name].seek(0, os.SEEK_END)

    def checked(self, arrays: dict[str, Array], owner: object) -> dict[str, Array]:
        for name, rows in arrays.items():
            count, *width = self.layout[name]["shape"] if name in self.layout else [0]
            if count and len(rows) and width != list(rows.shape[1:]):
                raise UserError(
                    f"the {name} of {owner!r} are {rows.shape[1]} wide, but earlier ones are {width[0]}. "
                    "If the arrays are the other way round, say so with --axes, as in --axes width,time."
                )
        return arrays

    def append(self, name: str, rows: Array) -> None:
        if name not in self.layout:
            self.layout[name] = {"descr": rows.dtype.str, "shape": [0, *rows.shape[1:]]}
            self.files[name] = (self.folder / f"{name}.npy").open("wb")
            self.files[name].write(bytes(HEADER))
        column = self.layout[name]
        if rows.dtype.itemsize > np.dtype(column["descr"]).itemsize:  # half-precision files, then a full one
            self._widen(name, rows.dtype)
        if not column["shape"][0]:  # the first item may have had no people, and so no width
            column["shape"] = [0, *rows.shape[1:]]
        self.files[name].write(rows.astype(column["descr"], copy=False).tobytes())
        column["shape"][0] += len(rows)

    def _widen(self, name: str, dtype: np.dtype[Any]) -> None:
        path = self.folder / f"{name}.npy"
        column = self.layout[name]
        (self.folder / PROGRESS).unlink(missing_ok=True)  # its layout no longer fits the file
        self.files[name].close()
        with path.open("rb") as old:
            path.unlink()
            self.files[name] = path.open("wb")
            self.files[name].write(old.read(HEADER))
            while block := old.read(1 << 24):
                self.files[name].write(np.frombuffer(block, column["descr"]).astype(dtype).tobytes())
        column["descr"] = dtype.str

    def sync(self) -> None:
        for file in self.files.values():
            file.flush()
            os.fsync(file.fileno())

    def close(self) -> None:
        for name, file in self.files.items():
            with file:
                header = {**self.layout[name], "shape": tuple(self.layout[name]["shape"]), "fortran_order": False}
                file.seek(0)
                np.lib.format.write_array_header_1_0(file, header)
                assert file.tell() == HEADER
