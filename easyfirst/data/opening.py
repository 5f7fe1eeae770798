"""Opening a config's dataset, and keeping the datasets of data/raw prepared and up to date."""

from __future__ import annotations

from pathlib import Path

from easyfirst.data import demo, raw, sources
from easyfirst.data.dataset import Dataset, is_prepared
from easyfirst.data.preparing import prepare
from easyfirst.errors import UserError, log
from easyfirst.io import locked


def _out_of_date(folder: Path) -> str:
    """Prepare a dataset again if a sweep made it and its raw files changed. For any other, say what changed."""
    change = raw.change(folder)
    if change is None:
        return ""
    if change.command.automatic and not change.lost_files and folder.resolve() == Path("data", folder.name).resolve():
        with locked(folder.with_name(f".{folder.name}.lock")):
            if raw.change(folder):  # unless another process has just done so
                log(f"{change.what} since {folder} was prepared. Preparing it again.")
                prepare([*sources.usual_arguments(folder.name, folder), "--overwrite"], automatic=True)
        return ""
    return (
        f"{change.what} since {folder} was prepared.\n  Prepare it again: {change.again}\n"
        f"  Or, to keep it as it is, delete {folder / raw.NAME}."
    )


def open_data(folder: str, is_demo: bool) -> Dataset:
    """Open a config's dataset. Demo data are made on first use; for others, the error says how to get them."""
    if not folder:
        raise UserError("the config names no dataset. Add data=DIR.")
    if is_demo and Path(folder).parent == demo.FOLDER:
        demo.prepare(demo.FOLDER)
    if not is_prepared(Path(folder)):
        lines = [f"there is no prepared dataset at {folder}.", sources.how_to_get(folder)]
        raise UserError("\n".join([*lines, "  Or add --demo to try the command on generated data."]))
    outdated = _out_of_date(Path(folder))
    if outdated:
        log(f"Using the dataset as it was prepared, although {outdated}")
    return Dataset(folder)


def prepare_raw_data(wanted: set[Path]) -> list[str]:
    """Prepare those of the datasets that lie raw under data/raw, and stop at one that is out of date.

    Return the names of those that failed.
    """
    for folder in sorted(filter(is_prepared, wanted)):
        outdated = _out_of_date(folder)
        if outdated:
            raise UserError(outdated)
    failures = []
    for name, origin in sources.ORIGINS.items():
        out = Path("data") / name
        if out in wanted and origin.kind and sources.raw_folder(name).is_dir() and not is_prepared(out):
            try:
                prepare(sources.usual_arguments(name, out), automatic=True)
            except UserError as error:
                log(f"{out} is not prepared: {error}\n{sources.how_to_get(out)}")
                failures += [] if origin.by_hand else [name]  # a part that only the user can get may be yet to come
    return failures
