"""A table as CSV, LaTeX and terminal text. In each, a user's text stays text."""

from __future__ import annotations

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from easyfirst.runs.folder import Marked
from easyfirst.study.statistics import Effect
from easyfirst.study.verdicts import CLEARS, NOT_ABOVE, WITHIN_NOISE, Clearance, Comparison, Line, Table, Verdict

_LABELS = {
    "bleu1": "BLEU-1",
    "bleu4": "BLEU-4",
    "meteor": "METEOR",
    "rouge_l": "ROUGE-L",
    "cider": "CIDEr",
    "div2": "Div-2",
    "re4": "RE-4",
    "hit20": "Hit@20",
    "r": "R",
    "saving": "saving %",
    "saving_without_intercepts": "saving %, slopes alone",
    "early_bleu1": "early BLEU-1",
    "early_bleu4": "early BLEU-4",
    "opposites": "mean cosine",
    "loss_concrete": "loss, concrete",
    "loss_other": "loss, other",
    "swap_concrete": "swap adds, concrete",
    "swap_other": "swap adds, other",
    "parameters": "parameters, millions",
    "minutes": "training minutes",
    "cpu_minutes": "processor minutes",
}


def label(metric: str) -> str:
    match = re.fullmatch(r"(.*)_(mart|vltint)", metric)
    if match:
        return f"{label(match[1])} ({match[2]})"
    return _LABELS.get(metric, metric.replace("_", " "))


def digits(metric: str) -> int:
    return 3 if "/" in metric or metric in ("opposites", "a", "b", "r") else 2


def signed(value: float, metric: str) -> str:
    return f"{value:+z.{digits(metric)}f}"


def effect_text(comparison: Comparison | None, metric: str) -> str:
    if comparison is None:
        return ""
    interval = comparison.effect.interval
    return signed(comparison.effect.mean, metric) + (
        f" [{', '.join(signed(x, metric) for x in interval)}]" if interval else ""
    )


def p_text(comparison: Comparison | None) -> str:
    if comparison is None or math.isnan(comparison.p_holm):
        return ""
    return "<0.001" if comparison.p_holm < 0.001 else f"{comparison.p_holm:.3f}"


def _reasons(table: Table, line: Line) -> list[str]:
    empty = {metric: line.cells[metric].reason for metric in table.metrics if line.cells[metric].reason}
    named = {reason: [metric for metric in empty if empty[metric] == reason] for reason in empty.values()}
    reasons = [why if len(some) == len(table.metrics) else f"{', '.join(some)}: {why}" for why, some in named.items()]
    return [*reasons, *filter(None, [table.obstacle(line)])]


def floor_statement(table: Table) -> str:
    """Which trained rows do not beat the floor, in plain words."""
    if not table.clearances:
        return ""
    metric = table.floor_metric
    named: dict[str, list[str]] = {CLEARS: [], WITHIN_NOISE: [], NOT_ABOVE: []}
    for found in table.clearances:
        size = f" at {found.line.size:,} items" if found.line.size else ""
        named[found.outcome].append(f"{found.line.row}{size} ({signed(found.effect.mean, metric)})")
    sentences = []
    if named[NOT_ABOVE]:
        rows = "; ".join(named[NOT_ABOVE])
        sentences.append(f"Does not clear the floor, which trains nothing, in {label(metric)}: {rows}.")
    if named[WITHIN_NOISE]:
        rows = "; ".join(named[WITHIN_NOISE])
        sentences.append(f"Above the floor in {label(metric)}, but not shown to be beyond the noise: {rows}.")
    return " ".join(sentences) or f"Every trained row clears the floor in {label(metric)}."


def low_loss_words(table: Table) -> list[Marked]:
    return table.samples(table.lines[0]).get("low_loss", [])


@dataclass
class Grid:
    """A table laid out for reading. A cell is plain text, or words of which some are bold."""

    header: list[str]
    rows: list[list[str | Marked]]
    notes: list[str]


def _doubt(line: Line, metric: str) -> str:
    """What must stand beside a saving that may be none."""
    cell = line.cells[metric]
    if not metric.startswith("saving") or not cell.seeds or line.row == line.against:
        return ""
    interval = Effect.of(cell.values).interval
    if not interval:
        return "one seed, may be 0"
    return "interval includes 0" if interval[0] <= 0 <= interval[1] else ""


def _score_text(line: Line, metric: str) -> str:
    cell = line.cells[metric]
    places = digits(metric)
    parts = []
    if cell.mean is not None:
        parts.append(f"{cell.mean:z.{places}f}")
    if cell.deviation is not None:
        parts.append(f"± {cell.deviation:.{places}f}")
    if _doubt(line, metric):
        parts.append(f"[{_doubt(line, metric)}]")
    if metric in line.paper:
        parts.append(f"({line.paper[metric]:.{places}f})")
    return " ".join(parts)


def _method(table: Table) -> list[str]:
    sentences = [f"Mean ± deviation over n seeds, on the {table.plan['split']} split."]
    seeds = {line.cells[table.metrics[0]].n for line in table.lines if line.row not in table.floor_rows}
    if len(seeds - {0}) > 1:
        sentences.append("A difference uses only the seeds that both rows have.")
    claimed = dict.fromkeys(claim["metric"] for claim in table.plan["claims"])
    margins = [f"±{table.margin(metric):g} {label(metric)}" for metric in claimed if table.margin(metric)]
    if margins:
        sentences.append(f"A difference is negligible if its interval lies inside {', '.join(margins)}.")
    if any(line.paper for line in table.lines):
        sentences.append("Values in parentheses are quoted from the paper.")
    return sentences


def grid(table: Table) -> Grid:
    if table.plan["kind"] == "words":
        sentences = low_loss_words(table)
        notes = table.notes + ([] if sentences else ["The run behind this table has not finished on this machine."])
        return Grid(["No", "Sentence"], [[str(n), words] for n, words in enumerate(sentences, 1)], notes)
    sized = any(line.size for line in table.lines)
    on = table.plan["compare_on"]
    header = ["", "Items"] if sized else [""]
    baseline = "its group's first row" if table.grouped else table.plan["baseline"]
    header += [*map(label, table.metrics), "n", f"{label(on)} vs {baseline} [95%]", "p (Holm)"]
    footnotes: list[str] = []
    rows = []
    for line in table.lines:
        own = [note for note in (line.note, *_reasons(table, line)) if note]
        footnotes += [note for note in own if note not in footnotes]
        row: list[str | Marked] = [line.row + "".join(f" [{footnotes.index(note) + 1}]" for note in own)]
        if line.size:
            row.append(f"{line.size:,}")
        row += [_score_text(line, metric) for metric in table.metrics]
        seeds = sorted({line.cells[metric].n for metric in table.metrics} - {0})
        row += ["/".join(map(str, seeds)), effect_text(table.difference(line), on), p_text(table.difference(line))]
        rows.append(row)
    notes = [" ".join([*table.notes, *_method(table)])]
    notes += [f"[{n}] {note}" for n, note in enumerate(footnotes, 1)]
    if table.clearances:
        notes.append(floor_statement(table))
    return Grid(header, rows, notes)


def _starred(words: Marked) -> str:
    return " ".join(f"*{word}*" if bold else word for word, bold in words)


def _csv(rows: Iterable[Sequence[object]]) -> str:
    def cell(value: object) -> object:
        if isinstance(value, float):
            return "" if math.isnan(value) else f"{value:z.4f}"
        formula = isinstance(value, str) and value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n"))
        return f"'{value}" if formula else value

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([cell(value) for value in row] for row in rows)
    return text.getvalue()


def _effect_columns(comparison: Comparison | None, name: str) -> dict[str, float | None]:
    effect = comparison.effect if comparison else None
    low, high = (effect and effect.interval) or (None, None)
    return {
        name: effect.mean if effect else None,
        "low": low,
        "high": high,
        "p_holm": comparison.p_holm if comparison else None,
    }


def _floor_columns(found: Clearance | None) -> dict[str, object]:
    low, high = (found and found.effect.interval) or (None, None)
    return {
        "floor": found and found.outcome,
        "floor_difference": found and found.effect.mean,
        "floor_low": low,
        "floor_high": high,
    }


def line_columns(table: Table, line: Line) -> dict[str, object]:
    columns: dict[str, object] = {"row": line.row}
    if any(other.size for other in table.lines):
        columns["items"] = line.size
    for metric in table.metrics:
        cell = line.cells[metric]
        columns |= {metric: cell.mean, f"{metric}_sd": cell.deviation, f"{metric}_n": cell.n}
        if any(other.paper for other in table.lines):
            columns[f"{metric}_paper"] = line.paper.get(metric)
    columns["compared_on"] = table.plan["compare_on"]
    columns |= _effect_columns(table.difference(line), "difference")
    doubts = [f"{metric}: {_doubt(line, metric)}" for metric in table.metrics if _doubt(line, metric)]
    notes = (*doubts, *_reasons(table, line), line.note, *table.notes)
    note = " ".join(f"{text.rstrip('.')}." for text in notes if text)
    columns |= {"data": table.plan["data"], "split": table.plan["split"], "note": note}
    if table.floor_row:
        columns |= _floor_columns(table.clearance(line))
    if table.grouped:
        columns |= {"group": line.group, "against": line.against, "verdict": table.outcome(line)}
        columns["margin"] = table.margin(table.plan["compare_on"])
    return columns


def table_csv(table: Table) -> str:
    if table.plan["kind"] == "words":
        shared = [table.plan["data"], " ".join(table.notes)]
        rows = [[n, _starred(words), *shared] for n, words in enumerate(low_loss_words(table), 1)]
        return _csv([["no", "sentence", "data", "note"], *rows])
    lines = [line_columns(table, line) for line in table.lines]
    return _csv([list(lines[0]), *(list(columns.values()) for columns in lines)] if lines else [])


def claim_columns(verdict: Verdict, data: str) -> dict[str, object]:
    claim = verdict.claim
    columns: dict[str, object] = {"table": verdict.table, "claim": claim["claim"], "verdict": verdict.outcome}
    columns |= {"metric": claim["metric"], "row": claim["row"], "against": claim["against"], "expect": claim["expect"]}
    columns |= _effect_columns(verdict.comparison, "effect")
    return columns | {
        "n": verdict.comparison.effect.n if verdict.comparison else 0,
        "advice": verdict.advice,
        "data": data,
    }


def claims_csv(verdicts: Sequence[Verdict], data: str) -> str:
    header = ["table", "claim", "verdict", "metric", "row", "against", "expect"]
    header += [*_effect_columns(None, "effect"), "n", "advice", "data"]
    return _csv([header, *(list(claim_columns(verdict, data).values()) for verdict in verdicts)])


def terminal(table: Table) -> str:
    laid = grid(table)
    rows = [laid.header, *([c if isinstance(c, str) else _starred(c) for c in row] for row in laid.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    claims = [f"{v.outcome}: {v.claim['claim']}" + (v.advice and f" ({v.advice})") for v in table.verdicts()]
    return "\n".join([table.title, *lines, *laid.notes, *claims, ""])


_TEX = {c: f"\\{c}" for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "-": "{-}",
}


def tex(text: str) -> str:
    """pdfLaTeX stops at letters beyond Latin-1, so those are written as their code points."""
    plain = " ".join(text.split())
    return "".join(_TEX.get(c) or (c if c.isprintable() and ord(c) < 256 else f"(U+{ord(c):04X})") for c in plain)


def latex(table: Table) -> str:
    """Needs the packages booktabs and graphicx."""

    def line(cells: Sequence[str | Marked]) -> str:
        texts = [
            tex(c) if isinstance(c, str) else " ".join(rf"\textbf{{{tex(w)}}}" if b else tex(w) for w, b in c)
            for c in cells
        ]
        return " & ".join(texts) + r" \\"

    laid = grid(table)
    columns = "l" + ("l" if table.plan["kind"] == "words" else "r" * (len(laid.header) - 1))
    return "\n".join(
        [
            r"\begin{table}[htp]\centering\footnotesize",
            rf"\caption{{{tex(table.title)}}}",
            rf"\resizebox{{\ifdim\width>\linewidth\linewidth\else\width\fi}}{{!}}{{\begin{{tabular}}{{{columns}}}\toprule",
            line(laid.header) + r" \midrule",
            *map(line, laid.rows),
            r"\bottomrule\end{tabular}}\par\smallskip\raggedright",
            *(tex(note) + r"\par" for note in laid.notes),
            r"\end{table}",
            "",
        ]
    )


def latex_document(tables: Sequence[Table]) -> str:
    start = r"\documentclass{article}\usepackage[T1]{fontenc}\usepackage{booktabs,graphicx}"
    start += r"\usepackage[margin=2cm]{geometry}"
    return "\n".join(
        [start, r"\begin{document}", *(latex(table) + r"\clearpage" for table in tables), r"\end{document}", ""]
    )


def summary(tables: Sequence[Table]) -> str:
    """Up to three tables whole. Of more, a line for each, and whole only those with a verdict to show."""
    if len(tables) <= 3:
        return "\n".join(map(terminal, tables))
    lines = []
    shown = []
    for table in tables:
        verdicts = table.verdicts()
        counts = Counter(verdict.outcome for verdict in verdicts)
        one_seed = verdicts and all(v.comparison and v.comparison.effect.n < 2 for v in verdicts)
        outcome = "one seed, so no verdicts" if one_seed else ", ".join(f"{n} {name}" for name, n in counts.items())
        lines.append(
            f"{table.name:<26} {len(table.lines):>3} {'row ' if len(table.lines) == 1 else 'rows'}  {outcome}".rstrip()
        )
        shown += [table] if counts.keys() - {"inconclusive"} else []
    return "\n".join([*lines, "", *map(terminal, shown if len(shown) <= 3 else ())])
