import csv
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest
import yaml
from helpers import dump

from easyfirst import report
from easyfirst.data.dataset import Dataset
from easyfirst.errors import UserError
from easyfirst.report.page import mark_repeats
from easyfirst.study import table_specs
from easyfirst.study.plans import Request, make_plan

NASTY = ["<script>alert(1)</script>", "=1+1", "50% & _x_", r"\input{x} $^~#", "[a] 猫 é", "$\\frac{$"]
FOLDER = Path("results")


def record(score):
    split = {
        "values": {"cider": score},
        "items": {},
        "missing": {},
        "ids": "",
        "signature": NASTY[0],
        "references_without_prediction": 0,
    }
    concreteness = {"most": [[text, 2.0] for text in NASTY]}
    return {
        "format": 1,
        "settings": {},
        "concreteness": concreteness,
        "curve": [[1, 2, 3, 4]],
        "splits": {"test": split},
    }


@pytest.fixture
def built():
    """A results folder in which every piece of text is hostile. Row n scores 10 n above the first."""
    lines, marked = [], [[[text, 1.0] for text in NASTY]]
    for n, text in enumerate(NASTY):
        lines.append(
            {
                "row": text,
                "size": None,
                "note": text,
                "paper": {},
                "reason": "",
                "runs": [[f"{n}-{s}"] for s in range(3)],
            }
        )
        for seed in range(3):
            dump(FOLDER / f"scores/{n}-{seed}.json", record(10.0 * n + 0.1 * n * seed))
        dump(FOLDER / f"samples/{n}-0.json", {"low_loss": marked, "weights": marked, "paragraphs": {"v": NASTY[:2]}})
    claims = [
        {"claim": NASTY[n], "row": NASTY[n], "against": NASTY[0], "metric": "cider", "expect": e}
        for n, e in ((1, "higher"), (2, "lower"))
    ]
    for kind in ("scores", "words"):
        dump(
            FOLDER / f"plans/{kind}.json",
            {
                "format": 1,
                "name": kind,
                "kind": kind,
                "title": " ".join(NASTY),
                "metrics": ["cider"],
                "compare_on": "cider",
                "baseline": NASTY[0],
                "claims": claims * (kind == "scores"),
                "figures": ["effects", "curves", "paragraphs"],
                "split": "test",
                "data": "mine",
                "lines": lines,
                "problems": {"5-2": NASTY[1]},
                "notes": NASTY,
            },
        )
    report.build(FOLDER)


def test_text_stays_text_in_the_page(built):
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = (
        lambda tag, attributes: tags.append((tag, dict(attributes))),
        texts.append,
    )
    parser.feed((FOLDER / "report.html").read_text())
    assert "script" not in dict(tags) and all(text in texts for text in NASTY)
    assert all(attributes["src"].startswith("data:") for tag, attributes in tags if "src" in attributes)


def test_text_stays_text_in_a_spreadsheet_and_numbers_stay_numbers(built):
    cells = [cell for path in FOLDER.glob("*.csv") for row in csv.reader(path.read_text().splitlines()) for cell in row]
    assert "'=1+1" in cells and "10.1000" in cells and not any(cell.startswith(("=", "+", "@")) for cell in cells)


def test_verdicts_and_a_failed_seed_show_in_the_csvs(built):
    claims, table = (
        list(csv.DictReader((FOLDER / name).read_text().splitlines())) for name in ("claims.csv", "scores.csv")
    )
    assert [claim["verdict"] for claim in claims] == ["supported", "contradicted"]
    assert [row["cider_n"] for row in table] == ["3"] * 5 + ["2"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_compiles(built):
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "all_tables.tex"],
        cwd=FOLDER / "latex",
        capture_output=True,
    )
    assert done.returncode == 0, done.stdout[-1000:]
    assert r"50\% \& \_x\_" in (FOLDER / "latex/words.tex").read_text()


def test_only_the_second_use_of_a_phrase_is_marked():
    assert mark_repeats("a b c d x a b c d").count("<mark>") == 4 and mark_repeats("a b c d x a b c d").startswith(
        "a b c d x"
    )


@pytest.mark.parametrize("source", ["demo", "flickr8k", "coco"])
def test_the_papers_values_appear_only_beside_the_papers_data(demo_data, source):
    def opened(path):
        dataset = Dataset(path)
        dataset.description["source"] = source
        return dataset

    request = Request({"data": demo_data / "images", "norms": "absent"}, demo=True)
    plan = make_plan(table_specs.load("concreteness_7"), request, FOLDER, opened)
    vanilla, norms, *_ = plan.stored["lines"]
    assert vanilla["paper"] == (
        {"bleu1": 71.36, "bleu4": 28.04, "cider": 90.2, "rouge_l": 51.87} if source == "coco" else {}
    )
    assert not norms["runs"] and "no human concreteness norms" in norms["reason"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"metric": ["cider"]}, "Did you mean 'metrics'"),
        ({"baseline": "Vanila"}, "Did you mean 'Vanilla'"),
        ({"claims": [{"claim": "x", "row": "Concrete"}]}, "Did you mean 'Concreteness'"),
        ({"rows": [{"use": "noise"}]}, "'name' is missing"),
        ({"sizes": 500}, "must be a list"),
        ({"kind": "regression"}, "two or more"),
        ({"metrics": ["cidre"]}, "Did you mean 'cider'"),
    ],
)
def test_a_mistake_in_a_table_is_named(tmp_path, change, message):
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump({"base": "flickr8k_quick"} | change))
    with pytest.raises(UserError, match=f"mine.yaml.*{message}"):
        table_specs.load("mine.yaml")


def test_an_inherited_row_keeps_its_quoted_values_by_size_and_metric(tmp_path):
    (tmp_path / "mine.yaml").write_text("base: concreteness_6\nsizes: [32000]\nmetrics: [cider]")
    assert table_specs.load("mine.yaml")["rows"][0]["paper"][32000]["cider"] == 82.49


def test_a_row_with_its_own_dataset_keeps_it():
    spec = table_specs.load("clearvid_2")
    found = {row["name"]: Request({"data": "mine"}).configs(spec, row, {})[0].data for row in spec["rows"]}
    assert (found["MART"], found["MART on COOT"]) == ("mine", "data/activitynet_coot")
