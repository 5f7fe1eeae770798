"""What needs spaCy: lemmas, and the recall of verbs and body parts."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Iterable, Sequence
from typing import Any

from easyfirst.errors import UserError

MODEL = "en_core_web_sm"
MISSING = f"spaCy's {MODEL} is not installed (python -m spacy download {MODEL})"
# Table VIII of the concreteness paper.
BODY_PARTS = frozenset([
    "waist", "tongue", "mouth", "nose", "thigh", "elbow", "ear", "thumb", "forearm", "neck", "foot", "cheek", "hand",
    "lip", "eyelash", "fist", "fingertip", "leg", "back", "knee", "bum", "head", "belly", "calf", "forehead", "hair",
    "toe", "eye", "shoulder", "hip", "finger", "chin", "nostril", "arm", "bottom", "rib", "ankle", "wrist",
])  # fmt: skip
_KEPT = {"left", "right", "lower"}  # the small model would make them "leave" and "low"
_PLURALS = {"feet": "foot", "calves": "calf", "bellies": "belly", "eyelashes": "eyelash"} | {
    f"{p}s": p for p in BODY_PARTS
}
_OPENERS = {"and", "then", "now", "okay", "ok", "so", "good", "just", "please", "alright"}


def available() -> bool:
    return all(importlib.util.find_spec(name) for name in ("spacy", MODEL))


@functools.cache
def _pipeline() -> Any:
    if not available():
        raise UserError(f"{MISSING}.")
    import spacy

    return spacy.load(MODEL, exclude=["ner"])


def _lemma(token: Any) -> str:
    return token.lower_ if token.lower_ in _KEPT else _PLURALS.get(token.lower_, token.lemma_.lower())


def lemmatise(texts: Iterable[str]) -> list[list[str]]:
    """The lemma of each alphabetic token."""
    return [[_lemma(t) for t in doc if t.is_alpha] for doc in _pipeline().pipe(texts, disable=["parser"])]


def _verb(noun: Any) -> str | None:
    """The noun's head verb or, where the parser missed an imperative, the first word of its clause."""
    clause: list[Any] = []
    for token in noun.doc[: noun.i]:
        clause = [] if token.is_punct or token.lower_ in _OPENERS else [*clause, token]
    opener = clause[0] if clause and clause[0].pos_ not in ("DET", "PRON", "ADP", "SCONJ", "AUX", "NUM") else None
    if opener is not None and (opener.lower_ in ("left", "right") or _lemma(opener) in BODY_PARTS):
        opener = None
    verbs = [t for t in noun.ancestors if t.pos_ == "VERB" and t.lower_ not in ("left", "right")]
    if verbs and (opener is None or verbs[0].i >= opener.i):
        return _lemma(verbs[0])
    return None if opener is None else _lemma(opener)


@functools.lru_cache(maxsize=4)
def verb_noun_pairs(captions: tuple[str, ...]) -> list[list[tuple[str, str]]]:
    """Each raw caption's (verb, body part) pairs. A body part must be a noun, so "come back" has none."""
    return [
        list(dict.fromkeys(
            (verb, _lemma(token))
            for token in doc
            if _lemma(token) in BODY_PARTS and token.pos_ in ("NOUN", "PROPN") and (verb := _verb(token))
        ))
        for doc in _pipeline().pipe(captions)
    ]  # fmt: skip


def recall(predictions: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, list[float | None]]:
    """Each item's pair, verb and noun recall in percent: the mean over its captions that have a pair, else None."""
    parsed = iter(verb_noun_pairs(tuple(caption for captions in references for caption in captions)))
    result: dict[str, list[float | None]] = {"pair_recall": [], "verb_recall": [], "noun_recall": []}
    for text, lemmas, captions in zip(predictions, lemmatise(predictions), references, strict=True):
        said, found = {*lemmas, *text.lower().split()}, [pairs for _ in captions if (pairs := next(parsed))]
        for name, part in zip(result, (slice(0, 2), slice(0, 1), slice(1, 2)), strict=True):
            targets = [{pair[part] for pair in pairs} for pairs in found]
            shares = [sum(map(said.issuperset, wanted)) / len(wanted) for wanted in targets]
            result[name].append(100 * sum(shares) / len(shares) if shares else None)
    return result
