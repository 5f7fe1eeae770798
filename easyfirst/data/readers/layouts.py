"""From a file of captions in any accepted layout to rows, each a mapping from column names to cells."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from easyfirst.data.items import SUFFIXES
from easyfirst.data.readers import cells
from easyfirst.errors import UserError
from easyfirst.io import column_name, find_table, parse_json, read_text

Row = tuple[str, dict[str, Any]]  # where it stands, and its cells

_WRAPPERS = ("results", "database", "images", "videos", "annotations", "sentences", "predictions", "data")
# Layouts that list items and captions apart: both lists, and the columns that join them.
_JOINS = (("images", "annotations", "id", "image_id"), ("videos", "sentences", "video_id", "video_id"))
_SUFFIX = "|".join(map(re.escape, SUFFIXES))
_NUMBERED_LINE = re.compile(r'\s*"?(?P<name>[^\t]*?\S)(?:#[A-Za-z_-]+)?#\d+"?\s*(?:[\t,;| ](?P<text>.*))?')
_NAMED_LINE = re.compile(rf'\s*"?(?P<name>[^\t,;|]+?(?:{_SUFFIX}))"?\s*(?:[\t,;| ](?P<text>.*))?', re.IGNORECASE)
_TABBED_LINE = re.compile(r"(?P<name>\S+)\t(?P<text>.*)")


class Names(NamedTuple):
    """The column names that show a header, or a record, for what it is."""

    keys: Collection[str]  # of an id or a file
    captions: Collection[str]


def _is_list_of_objects(value: object) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(entry, Mapping) for entry in value)


def _joined(content: Mapping[Any, Any], join: tuple[str, str, str, str], where: str) -> Iterator[Row]:
    """Put each of COCO's or MSR-VTT's captions under its item. One whose item is not listed is a row of its own."""
    items, captions, item_key, caption_key = join

    def key(entry: Mapping[str, Any], column: str, place: str) -> str:
        if cells.is_blank(entry.get(column)):
            raise UserError(f"{place} has no `{column}`, which joins `{captions}` to `{items}`.")
        return re.sub(r"^0+(?=\d+$)|\.0$", "", str(entry[column]).strip())

    owned: dict[str, list[Any]] = {}
    for n, entry in enumerate(content[captions], 1):
        owned.setdefault(key(entry, caption_key, f"{where}, entry {n} of `{captions}`"), []).append(entry)
    for n, entry in enumerate(content[items], 1):
        place = f"{where}, entry {n} of `{items}`"
        own = owned.pop(key(entry, item_key, place), [])
        row = {name: cell for name, cell in entry.items() if name != item_key}
        yield place, row | {caption_key: entry[item_key], "annotations": own}
    for name, own in owned.items():
        yield f"{where}, {name}", {caption_key: own[0][caption_key], "annotations": own}


def _columns_as_rows(content: Mapping[Any, Any], where: str) -> Iterator[Row]:
    """Read a list for each column, or a data frame's object for each."""
    columns = {name: list(cell.values()) if isinstance(cell, Mapping) else cell for name, cell in content.items()}
    if not all(isinstance(column, list) for column in columns.values()) or len(set(map(len, columns.values()))) > 1:
        raise UserError(f"{where} holds a list for each column, but they differ in length. Make them equal.")
    for n, row in enumerate(zip(*columns.values(), strict=True), 1):
        yield f"{where}, entry {n}", dict(zip(columns, row, strict=True))


def content_rows(content: Any, where: str, names: Names) -> Iterator[Row]:
    """Read JSON's content: a list, or an object keyed by id or by split, either of which may be wrapped."""
    if isinstance(content, list | tuple):
        for n, entry in enumerate(content, 1):
            yield f"{where}, entry {n}", dict(entry) if isinstance(entry, Mapping) else {"caption": entry}
        return
    if not isinstance(content, Mapping):
        raise UserError(f"{where} holds {content!r:.60}. Expected a list of records, or an object keyed by id.")

    by_name = {column_name(key): value for key, value in content.items()}
    join = next((join for join in _JOINS if all(_is_list_of_objects(content.get(part)) for part in join[:2])), None)
    keys = [by_name[name] for name in names.keys if name in by_name]
    wrapper = next((name for name in _WRAPPERS if isinstance(content.get(name), list | Mapping)), None)
    if join:
        yield from _joined(content, join, where)
    elif len(keys) > 1 or (keys and not by_name.keys().isdisjoint(names.captions)):
        are_columns = isinstance(keys[0], list | Mapping)
        yield from _columns_as_rows(content, where) if are_columns else [(where, dict(content))]
    elif wrapper:
        is_activitynet = wrapper == "results" and isinstance(content[wrapper], Mapping)
        for place, row in content_rows(content[wrapper], where, names):
            yield place, {"video_id" if is_activitynet and name == "id" else name: row[name] for name in row}
    elif content and by_name.keys() <= {*cells.SPLIT_NAMES, "info", "version"}:
        for split in (name for name in by_name if name in cells.SPLIT_NAMES):
            for place, row in content_rows(by_name[split], f"{where}, {split}", names):
                yield place, {"split": split} | row
    else:
        for key, value in content.items():
            yield f"{where}, {key}", {"id": key, **(value if isinstance(value, Mapping) else {"caption": value})}


def _json_rows(text: str, path: Path, names: Names) -> Iterator[Row]:
    lines = [(f"{path}, line {n}", line) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    if len(lines) > 1 and re.fullmatch(r"\s*\{.*\}\s*", lines[0][1]):
        entries = [(place, parse_json(line, place)) for place, line in lines]
        for place, entry in entries:
            if not isinstance(entry, dict):
                raise UserError(f"{place} holds {entry!r:.60}. Expected one object on each line.")
        return iter(entries)
    return content_rows(parse_json(text, path), str(path), names)


def _named_lines(lines: list[str], pattern: re.Pattern[str], path: Path) -> Iterator[Row]:
    """Read lines of a name and a caption, with no header, as in Flickr8k.token.txt."""
    for n, line in enumerate(lines, 1):
        found = pattern.fullmatch(line)
        caption = (found["text"] or "").strip() if found else ""
        if line.strip() and (not found or "\t" in caption):
            raise UserError(f"{path}, line {n}: expected just a name, a tab and a caption. Or add a header row.")
        if found:
            quoted = re.fullmatch(r'"((?:[^"]|"")*)"', caption)  # as a spreadsheet saves it
            yield (
                f"{path}, line {n}",
                {"id": found["name"], "caption": quoted[1].replace('""', '"') if quoted else caption},
            )


def file_rows(path: Path, names: Names) -> Iterator[Row]:
    """Read JSON, JSON Lines, a table with a header, lines of a name and a caption, or a caption a line."""
    text = re.sub(r"\A```\w*(?=\n.)|(?<=\n)```\s*\Z", "", read_text(path))  # without a Markdown fence
    suffix = path.suffix.lower()
    if suffix in (".json", ".jsonl") or re.match(r'\s*(\[\s*)?\{\s*"', text):
        return _json_rows(text, path, names)

    is_table = suffix in (".csv", ".tsv")
    table = find_table(text, path, names.keys, names.captions)
    if table is None and is_table:
        table = find_table(text, path, names.captions)
    if table is not None:
        return ((f"{path}, line {n}", dict(row)) for n, row in table)

    lines = text.removesuffix("\n").split("\n")
    first, *top = [line for line in lines[:10] if line.strip()] or [""]
    for pattern in (_NUMBERED_LINE, _NAMED_LINE) if is_table else (_NUMBERED_LINE, _NAMED_LINE, _TABBED_LINE):
        if pattern.fullmatch(first) or any("\t" in line and pattern.fullmatch(line) for line in top):
            return _named_lines(lines, pattern, path)
    has_names_elsewhere = re.search(rf"\t[^\t]*(?:{_SUFFIX})\b", first, re.IGNORECASE)
    if is_table or has_names_elsewhere or not text.strip():
        raise UserError(
            f"{path} needs a header row that names a column of captions, and begins with {first!r:.80}. "
            "Name that column with --field caption=NAME, and the one of ids or files with --field id=NAME."
        )
    return ((f"{path}, line {n}", {"caption": line}) for n, line in enumerate(lines, 1))
