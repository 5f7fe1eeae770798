"""Scoring predictions against references, whoever made them, and showing the result."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from easyfirst.data.readers.predictions import Predictions, References, Texts, match
from easyfirst.data.writer import Tally
from easyfirst.errors import UserError, log
from easyfirst.metrics.reported import Scorer, Scores, diversity, signature


class Coverage(TypedDict):
    """How, and on how much, some scores were computed."""

    signature: str
    scored: int
    references_without_prediction: int
    predictions_without_reference: int
    empty_predictions: NotRequired[int]


def score(
    predictions: dict[str, list[str]], references: dict[str, list[str]], protocols: Sequence[str], scorer: Scorer
) -> tuple[Scores, Coverage]:
    """Under `coco`, the images that have a prediction. Otherwise every reference video, a missing one as empty."""
    video = protocols[0] != "coco"
    matched = match(predictions, references)
    ids = [name for name in references if video or name in matched]
    texts = [" ".join(matched.get(name, ())) for name in ids]
    theirs = [references[name] for name in ids]
    scores = Scores()
    for protocol in protocols:
        scores.merge(scorer(texts, theirs, protocol), f"_{protocol}" if len(protocols) > 1 else "")
    if scores.own_words:
        log("The references' language does not suit the scorer's tokeniser, so both sides were split as in training.")
    if video:
        scores.merge(diversity([matched.get(name) for name in ids]))
    empty = sum(not "".join(sentences).strip() for sentences in matched.values())
    return scores, {
        "empty_predictions": empty,
        "signature": signature("+".join(protocols) + ",own-words" * scores.own_words, theirs),
        "scored": len(ids),
        "references_without_prediction": len(references) - len(matched),
        "predictions_without_reference": len(predictions) - len(matched),
    }


def read_matched(path: Path, references: References) -> tuple[Texts, Predictions]:
    """A file's predictions under the references' ids, and the file as it was read. What is odd is said."""
    found = Predictions.read(path)
    try:
        matched = references.match(list(found.sentences))
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    tally = Tally()
    found.put_in_time_order(references, matched, tally)
    for line in tally.lines():
        log(f"{path}: {line.strip()}")
    return {name: found.sentences[given] for given, name in matched.items()}, found


def read_told(references: Sequence[Path]) -> References:
    theirs = References.read(references)
    for line in theirs.tally.lines():
        log(line.strip())
    return theirs


def score_files(predictions: Path, references: Sequence[Path], protocol: str | None) -> dict[str, Any]:
    theirs = read_told(references)
    ours, found = read_matched(predictions, theirs)
    with Scorer() as scorer:
        scores, facts = score(ours, theirs.texts, [protocol or ("mart" if found.video else "coco")], scorer)
    facts["predictions_without_reference"] = len(found.sentences) - len(ours)
    return scores.values | dict.fromkeys(scores.missing) | dict(facts) | {"missing": scores.missing}


def show(label: str, values: dict[str, Any], missing: dict[str, str], unpredicted: int, empty: int = 0) -> str:
    """One line of scores for each tokenisation, then what is missing and why."""
    lines = []
    for suffix in ("_mart", "_vltint", ""):
        group = {name: value for name, value in values.items() if name.endswith(suffix) and isinstance(value, float)}
        values = {name: value for name, value in values.items() if name not in group}
        shown = [f"{name} {value:.2f}" for name, value in group.items() if not name.startswith("early_")]
        if shown:
            lines.append(f"{label}: " + "  ".join(shown))
    for reason in dict.fromkeys(missing.values()):
        lines.append(f"{label}: no {', '.join(name for name in missing if missing[name] == reason)}: {reason}")
    if unpredicted:
        lines.append(f"{label}: {unpredicted} references had no prediction")
    if empty:
        lines.append(f"{label}: {empty} predictions are empty")
    return "\n".join(lines)
