"""WebVTT and SRT, including YouTube's rolling automatic subtitles, where each cue repeats the line before."""

from __future__ import annotations

import html
import re
from dataclasses import dataclass
from pathlib import Path

from easyfirst.errors import UserError
from easyfirst.files import read_text

_TIME = r"(?:\d+:)?\d+:\d+(?:[.,]\d+)?"
_TIMING = re.compile(rf"^[ \t]*({_TIME})[ \t]*-->[ \t]*({_TIME}).*$", re.MULTILINE)


@dataclass
class Line:
    start: float
    end: float
    words: list[tuple[float, str]]  # each with its time; without word times, the line's start

    @property
    def text(self) -> str:
        return " ".join(word for _, word in self.words)


def seconds(text: str) -> float:
    """From 83.5, 1:23.5 or 00:01:23,500."""
    return round(sum(float(part) * 60**n for n, part in enumerate(reversed(text.replace(",", ".").split(":")))), 6)


def without_markup(text: str) -> str:
    """Without tags, style codes and the >> of a new speaker, and with entities as their characters."""
    return html.unescape(re.sub(r"</?[A-Za-z][^>]*>|\{\\[^}]*\}", "", text)).replace(">>", " ")


def _words(raw: str, start: float) -> list[tuple[float, str]]:
    parts = re.split(rf"<({_TIME})>", raw)
    words = []
    for time, text in zip([start, *map(seconds, parts[1::2])], parts[::2], strict=True):
        words += [(time, word) for word in without_markup(text).split()]
    return words


def read_subtitles(path: Path) -> list[Line]:
    """Each spoken line once, in order."""
    parts = _TIMING.split(read_text(path))
    lines = list[Line]()
    if len(parts) == 1 and not parts[0].lstrip().startswith("WEBVTT"):
        raise UserError(f"{path} has no timing line such as 00:00:01.000 --> 00:00:03.000. Expected WebVTT or SRT.")
    for start, end, body in zip(map(seconds, parts[1::3]), map(seconds, parts[2::3]), parts[3::3], strict=True):
        body = re.sub(r"\n\s*\n[ \t]*\d+[ \t]*\n+\Z", "", body)  # the next cue's number
        rows = body.removeprefix("\n").removeprefix("\n").split("\n\n")[0].removesuffix("\n").split("\n")
        worded = [_words(row, start) for row in rows]
        spoken = [Line(start, end, words) for words in worded if words]
        rolled = len(spoken) > 1 or end - start < 0.05 or (rows[0].strip() and len(rows) > 1)
        if lines and spoken and rolled and spoken[0].text == lines[-1].text and not re.search(rf"<{_TIME}>", rows[0]):
            spoken.pop(0)
        if spoken:  # what is left is one utterance, however it was wrapped
            lines.append(Line(start, end, [word for line in spoken for word in line.words]))
    return lines
