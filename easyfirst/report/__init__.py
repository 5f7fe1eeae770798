"""Stage 5: a results folder's verdicts become CSV, LaTeX, figures and one HTML page."""

from __future__ import annotations

from pathlib import Path

from easyfirst.errors import UserError, log
from easyfirst.io import locked, write_text
from easyfirst.report import figures, formats, page
from easyfirst.study.verdicts import load_tables


def build(folder: Path) -> Path:
    """Returns the page."""
    if not folder.is_dir():
        raise UserError(f"{folder} does not exist.")
    with locked(folder / ".lock"):
        tables = load_tables(folder)
        verdicts = [verdict for table in tables for verdict in table.verdicts()]
        for table in tables:
            write_text(folder / f"{table.name}.csv", formats.table_csv(table))
            write_text(folder / "latex" / f"{table.name}.tex", formats.latex(table))
        write_text(folder / "latex" / "all_tables.tex", formats.latex_document(tables))
        write_text(folder / "claims.csv", formats.claims_csv(verdicts, tables[0].plan["data"]))
        try:
            drawn = {table.name: figures.draw(table, folder / "figures") for table in tables}
        except UserError as error:
            log(f"No figures: {error}")
            drawn = {}
        write_text(folder / "report.html", page.render(folder.resolve().name, tables, verdicts, drawn))
    return folder / "report.html"
