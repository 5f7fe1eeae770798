"""The examples on the page: paragraphs with their repeats, and the words that a curriculum found easy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from easyfirst.metrics.validation import ngrams
from easyfirst.report.layout import Grid
from easyfirst.runs.folder import Marked
from easyfirst.study.verdicts import Table


@dataclass
class EasyWords:
    source: str
    concreteness: dict[str, Marked]  # the most and the least concrete words, with their scores
    captions: list[Marked]  # with each word's weight in stage 1


def mark_repeats(paragraph: str) -> Marked:
    """Mark the words of each 4-gram that the paragraph has already used."""
    words = paragraph.split()
    seen = set()
    repeated = set[int]()
    for i, gram in enumerate(ngrams([word.lower() for word in words], 4)):
        if gram in seen:
            repeated.update(range(i, i + 4))
        seen.add(gram)
    return [(word, i in repeated) for i, word in enumerate(words)]


def paragraphs(table: Table) -> Grid:
    """Set the reference beside the baseline's paragraph and the last trained row's, for a few videos."""
    baseline, last = (table.row(table.plan["baseline"]) or table.trained)[0], table.trained[-1]
    theirs, ours = (table.samples(line).get("paragraphs", {}) for line in (baseline, last))
    found = Grid(["Reference", baseline.row, last.row], [], [])
    for video in theirs:
        if video in ours:
            found.rows.append([mark_repeats(text) for text in (*theirs[video], ours[video][1])])
    return found


def easy_words(tables: Sequence[Table]) -> list[EasyWords]:
    """Take each curriculum on each dataset from the first run that stored something of it."""
    found: dict[tuple[object, ...], EasyWords] = {}
    for table in tables:
        for line in table.measured:
            record = table.records[line.runs[0][0]] if line.runs else None
            if not record:
                continue
            settings = record["settings"]
            kind = tuple(settings.get(key) for key in ("data", "difficulty", "selection", "reverse"))
            concreteness = record.get("concreteness") or {}
            if any(concreteness == shown.concreteness for shown in found.values()):
                concreteness = {}
            captions = table.samples(line).get("weights", [])[:5]
            if concreteness or captions:
                found.setdefault(kind, EasyWords(f"{line.name}, in “{table.title}”", concreteness, captions))
    return list(found.values())
