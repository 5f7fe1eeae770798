"""A results folder's verdicts become CSV, LaTeX, figures and one HTML page."""

from __future__ import annotations

from pathlib import Path

from easyfirst.errors import UserError, log
from easyfirst.io import locked, write_text
from easyfirst.report import figures, formats, latex, page
from easyfirst.study.verdicts import load_tables


def build(folder: Path) -> Path:
    """Write every table of a results folder in every format, and return the page."""
    if not folder.is_dir():
        raise UserError(f"{folder} does not exist.")
    with locked(folder / ".lock"):
        tables = load_tables(folder)
        for table in tables:
            write_text(folder / f"{table.name}.csv", formats.table_csv(table))
            write_text(folder / "latex" / f"{table.name}.tex", latex.table_source(table))
        write_text(folder / "latex" / "all_tables.tex", latex.document_source(tables))
        write_text(folder / "claims.csv", formats.claims_csv(tables))
        try:
            drawn = {table.name: figures.draw(table, folder / "figures") for table in tables}
        except UserError as error:
            log(f"No figures: {error}")
            drawn = {}
        write_text(folder / "report.html", page.render(folder.resolve().name, tables, drawn))
    return folder / "report.html"
