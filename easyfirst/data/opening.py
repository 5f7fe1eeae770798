"""Opening a config's dataset, or saying how to get it."""

from __future__ import annotations

from pathlib import Path

from easyfirst.data import demo, sources
from easyfirst.data.dataset import Dataset, is_prepared
from easyfirst.errors import UserError, log


def open_data(folder: str, is_demo: bool) -> Dataset:
    """Open a config's dataset. Demo data are made on first use; for others, the error says how to get them."""
    if not folder:
        raise UserError("the config names no dataset. Add data=DIR.")
    if is_demo and Path(folder).parent == demo.FOLDER:
        demo.prepare(demo.FOLDER)
    if not is_prepared(Path(folder)):
        lines = [f"there is no prepared dataset at {folder}.", sources.how_to_get(folder)]
        raise UserError("\n".join([*lines, "  Or add --demo to try the command on generated data."]))
    return Dataset(folder)


def prepare_raw_data(wanted: set[Path]) -> list[str]:
    """Prepare those of the datasets that lie raw under data/raw. Returns the failures."""
    from easyfirst.flat import prepare_data

    failures = []
    for name, origin in sources.ORIGINS.items():
        raw = sources.raw_folder(name)
        out = Path("data") / name
        if out in wanted and raw.is_dir() and not is_prepared(out):
            stored = sorted(raw.glob("*.npz"))[:1] if origin.kind in ("coco", "flickr8k") else []
            options = [f"--source={raw}", f"--out={out}", *(f"--features={file}" for file in stored)]
            if origin.speech:
                options.append(f"--speech={raw / origin.speech}")
            try:
                prepare_data.main([origin.kind, *options])
            except UserError as error:
                log(f"{out} is not prepared: {error}\n{sources.how_to_get(out)}")
                failures += [] if origin.by_hand else [name]  # a part that only the user can get may be yet to come
    return failures
