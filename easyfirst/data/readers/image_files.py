"""Finding each image's file, or its stored features."""

from __future__ import annotations

import filecmp
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from easyfirst.data.readers import grids
from easyfirst.data.writer import Item, Loader, Skip
from easyfirst.errors import UserError
from easyfirst.io import Array, read_array, read_arrays

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff")


def bare(name: object) -> str:
    """An id without an image suffix or leading zeros, so that 42, "000042" and "42.jpg" all match."""
    text = str(name).strip()
    text = text[: text.rindex(".")] if text.lower().endswith(IMAGE_SUFFIXES) else text
    return (text.lstrip("0") or "0") if text.isdecimal() else text


def _shared_ending(first: Path, second: Path) -> int:
    """How many of their last parts two paths have in common, in any letter case."""
    same = [a.lower() == b.lower() for a, b in zip(first.parts[::-1], second.parts[::-1], strict=False)]
    return [*same, False].index(False)


def locate_images(items: list[Item], folder: Path) -> None:
    """Point each item at the file under the folder whose path ends most like its own, or at nothing."""
    entries = [file for file in folder.rglob("*") if "__MACOSX" not in file.parts]
    entries += [file for link in entries if link.is_symlink() and link.is_dir() for file in link.rglob("*")]
    by_name = defaultdict(list)
    for file in sorted(entries):
        by_name[file.name.lower()].append(file)
    taken: dict[Path, Path] = {}
    for item in (item for item in items if item.file):
        wanted = Path(str(item.file).replace("\\", "/"))
        fits = {file: (file == folder / wanted, _shared_ending(file, wanted)) for file in by_name[wanted.name.lower()]}
        best = [file for file, fit in fits.items() if fit == max(fits.values())]
        other = next((file for file in best[1:] if not filecmp.cmp(best[0], file, shallow=False)), None)
        if other:
            raise UserError(f"both {best[0]} and {other} could be the image {wanted}, and they differ. Keep one.")
        if best and taken.setdefault(best[0], wanted) != wanted:
            raise UserError(f"{best[0]} could be the image {taken[best[0]]} or {wanted}. Put each in its folder.")
        item.file = best[0] if best else None


def one_vector(array: Array, where: object) -> Array:
    return grids.mean_vector(array, where)[None]


def image_row(array: Array, where: object) -> dict[str, Any]:
    """What a loader gives for an image's stored features."""
    return {"features": one_vector(array, where), "notes": [] if grids.is_vector(array) else grids.notes(array)}


def _path_among(file: Path, ids: Collection[str], spelling: Callable[[str], str]) -> str:
    """The longest ending of a path that is one of the ids: its name alone, or that with some of its folders."""
    endings = (spelling("/".join(file.parts[start:])) for start in range(len(file.parts)))
    return next((ending for ending in endings if ending in ids), "")


def _match(items: list[Item], ids: list[str], path: Path) -> dict[str | int, int]:
    """Each item's place among the ids. All items are looked up alike: by id, or else by their file's path."""
    repeated = [name for name, count in Counter(ids).items() if count > 1]
    if repeated:
        raise UserError(f"{path} has features for {repeated[0]!r} twice. Keep one.")
    matches: list[dict[str | int, int]] = []
    for spelling in (str, bare):
        index = {spelling(name.replace("\\", "/").removeprefix("./")): n for n, name in enumerate(ids)}
        if len(index) == len(ids):
            by_id = {item.id: spelling(str(item.id).replace("\\", "/").removeprefix("./")) for item in items}
            by_file = {item.id: _path_among(item.file, index, spelling) for item in items if item.file}
            pair = [{i: index[key] for i, key in keys.items() if key in index} for keys in (by_id, by_file)]
            best = max(map(len, matches), default=0)
            if len(pair[0]) == len(pair[1]) > best and pair[0] != pair[1]:
                raise UserError(
                    f"the ids of {path} fit both the items' ids and their file names, differently. Rename one."
                )
            matches += pair
    places = max(matches, key=len)
    owners: dict[int, Item] = {}
    for item in (item for item in items if item.id in places):
        first = owners.setdefault(places[item.id], item)
        if first.file != item.file:
            both = f"{first.file} and {item.file}"
            raise UserError(f"the features {ids[places[item.id]]!r} of {path} fit both {both}. Use paths as its ids.")
    return places


def stored_features(path: Path, items: list[Item]) -> Loader:
    """From an .npz of `ids` and `features`, or a folder of <id>.npy."""
    if path.is_dir():
        ids = [file.relative_to(path).as_posix().removesuffix(".npy") for file in sorted(path.rglob("*.npy"))]
        values = None
    else:
        arrays = read_arrays(path, "ids", "features")
        ids = arrays["ids"].astype(str).ravel().tolist()
        values = arrays["features"]
        if values.dtype.kind not in "fiu" or values.shape[:1] != (len(ids),):
            raise UserError(f"{path} has {len(ids)} ids, but features of shape {values.shape} and type {values.dtype}.")
    places = _match(items, ids, path)

    def load(item: Item) -> dict[str, Any]:
        n = places.get(item.id)
        if n is None:
            raise Skip("without features")
        file = path / f"{ids[n]}.npy" if values is None else path
        array = read_array(file) if values is None else values[n]
        return image_row(array, f"{ids[n]} in {path}") | {"files": [file]}

    return load
