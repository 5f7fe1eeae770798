"""One self-contained HTML page for a results folder: verdicts, tables, figures and samples."""

from __future__ import annotations

import base64
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path

from easyfirst.metrics.validation import ngrams
from easyfirst.report.formats import Marked, effect_text, floor_statement, grid, label, p_text
from easyfirst.study.verdicts import CLEARS, Table, Verdict

_STYLE = Path(__file__).with_name("style.css").read_text()


def _table(header: Sequence[str], rows: Iterable[Sequence[str]], style: str) -> str:
    """`header` is text; `rows` are HTML."""
    head = "".join(f"<th>{escape(name)}</th>" for name in header)
    body = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in rows)
    return f'<div class="scroll"><table class="{style}"><tr>{head}</tr>{body}</table></div>'


def _verdicts(tables: Sequence[Table], verdicts: Sequence[Verdict]) -> Iterable[str]:
    counts = Counter(verdict.outcome for verdict in verdicts)
    outcomes = ("supported", "contradicted", "negligible", "inconclusive")
    yield "<h2>Verdicts</h2><p>" + ", ".join(f"{counts[outcome]} {outcome}" for outcome in outcomes)
    yield ". The first two need p &lt; 0.05 after Holm's correction within their table, and the third an interval "
    yield "inside the table's margin. Intervals are 95% and uncorrected. Unless noted, they cover both seed and "
    yield "test-set variation.</p>"
    settled = {verdict.table for verdict in verdicts if verdict.outcome != "inconclusive"}
    for n, table in sorted(enumerate(tables), key=lambda pair: pair[1].name not in settled):
        own = [verdict for verdict in verdicts if verdict.table == table.name]
        if own:
            yield f'<h4><a href="#table{n}">{escape(table.title)}</a></h4><ul class="claims">'
            for v in own:
                metric = v.claim["metric"]
                p = p_text(v.comparison)
                facts = (
                    [f"{label(metric)} {effect_text(v.comparison, metric)}", f"n = {v.comparison.effect.n}"]
                    if v.comparison
                    else []
                )
                detail = escape("; ".join(filter(None, [*facts, p and f"p {p}", v.advice])))
                yield f'<li><b class="{v.outcome}">{v.outcome}</b>'
                yield f"<span>{escape(v.claim['claim'])}<br><small>{detail}</small></span></li>"
            yield "</ul>"


def _floors(tables: Sequence[Table]) -> Iterable[str]:
    """At the top of the page, since a verdict between two rows below the floor is of little use."""
    short = [(n, t) for n, t in enumerate(tables) if any(found.outcome != CLEARS for found in t.clearances)]
    if short:
        yield "<h2>Against the floor</h2>"
    for n, table in short:
        yield f'<p><a href="#table{n}">{escape(table.title)}</a><br>{escape(floor_statement(table))}</p>'


def _bold(words: Marked) -> str:
    return " ".join(f"<b>{escape(word)}</b>" if bold else escape(word) for word, bold in words)


def _shaded(words: Marked) -> str:
    shade = '<span class="word" title="{0:.2f}" style="background:rgba(255,170,0,{1:.2f})">{2}</span>'
    return " ".join(shade.format(weight, 0.7 * weight, escape(word)) for word, weight in words)


def mark_repeats(paragraph: str) -> str:
    """Mark the words of each 4-gram that the paragraph has already used."""
    words = paragraph.split()
    seen = set()
    repeated = set[int]()
    for i, gram in enumerate(ngrams([word.lower() for word in words], 4)):
        if gram in seen:
            repeated.update(range(i, i + 4))
        seen.add(gram)
    return " ".join(f"<mark>{escape(word)}</mark>" if i in repeated else escape(word) for i, word in enumerate(words))


def _paragraphs(table: Table) -> Iterable[str]:
    lines = [*table.row(table.plan["baseline"])[:1], table.trained[-1]]
    first, last = (table.samples(line).get("paragraphs", {}) for line in (lines[0], lines[-1]))
    rows = [[mark_repeats(text) for text in (*first[video], last[video][1])] for video in first if video in last]
    if rows:
        yield "<h4>Paragraphs, with repeated 4-grams marked</h4>"
        yield _table(["Reference", lines[0].row, lines[-1].row], rows, "prose")


def _words(tables: Sequence[Table]) -> Iterable[str]:
    """Each kind of data's concrete words, and each curriculum's weights, from the first run that has them."""
    shown = set()
    for table in tables:
        for line in (line for line in reversed(table.measured) if line.runs and table.records[line.runs[0][0]]):
            record = table.records[line.runs[0][0]]
            where = escape(f"{line.row}, in {table.title}")
            settings = record["settings"]
            weights = table.samples(line).get("weights")
            kind = tuple(settings.get(key) for key in ("data", "difficulty", "selection", "reverse"))
            if kind in shown or not (weights or record["concreteness"]):
                continue
            shown.add(kind)
            yield f"<h3>{where}</h3>"
            for end, ranked in (record["concreteness"] or {}).items() if not settings.get("reverse") else ():
                yield f"<p><b>{end.capitalize()} concrete</b> (chance is 1): "
                yield ", ".join(f"{escape(word)} <small>{score:.1f}</small>" for word, score in ranked) + "</p>"
            if weights:
                yield '<p class="note">Training captions, shaded by their stage-1 word weights.</p><p>'
                yield "<br>".join(map(_shaded, weights[:5])) + "</p>"


def render(
    name: str, tables: Sequence[Table], verdicts: Sequence[Verdict], figures: Mapping[str, list[tuple[str, bytes]]]
) -> str:
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
        f"<title>easyfirst: {escape(name)}</title><style>{_STYLE}</style><h1>Results on {escape(name)}</h1>",
    ]
    if tables[0].plan["data"] == "demo":
        parts.append(
            '<p class="demo">Demo data: generated scenes and tiny models. Nothing here reproduces a paper.</p>'
        )
    parts += [*_verdicts(tables, verdicts), *_floors(tables), "<h2>Tables and figures</h2>"]
    for n, table in enumerate(tables):
        laid = grid(table)
        style = "words" if table.plan["kind"] == "words" else "numbers"
        rows = [[escape(cell) if isinstance(cell, str) else _bold(cell) for cell in row] for row in laid.rows]
        parts += [f'<h3 id="table{n}">{escape(table.title)}</h3>', _table(laid.header, rows, style)]
        parts += [f'<p class="note">{escape(note)}</p>' for note in (*laid.notes, *table.signatures)]
        for title, svg in figures.get(table.name, ()):
            parts.append(
                f'<p><img alt="{escape(title)}" src="data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"></p>'
            )
        parts += _paragraphs(table) if "paragraphs" in table.plan["figures"] else ()
    words = list(_words(tables))
    if words:
        parts += ["<h2>What the curricula found easy</h2>", *words]
    return "".join(parts) + "</html>\n"
