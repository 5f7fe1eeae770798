"""Each prediction meets its own references, whole and in the right order."""

from pathlib import Path

import pytest
from helpers import dump, needs_java

from easyfirst.data.readers.predictions import References
from easyfirst.data.text import tokenise
from easyfirst.errors import UserError
from easyfirst.metrics import java
from easyfirst.metrics.predictions import score_files
from easyfirst.metrics.reported import Scorer


def references(content):
    return References.read([dump(Path("r.json"), content)])


def scored(predictions, content):
    return score_files(dump(Path("p.json"), predictions), [dump(Path("r.json"), content)], "mart")


def karpathy(splits):
    images = enumerate(splits)
    return {
        "images": [{"filename": f"{n + 1}.png", "imgid": n, "split": s, "sentences": [{"raw": "a"}]} for n, s in images]
    }


def test_ids_that_fit_two_ways_follow_the_split_or_are_refused():
    assert references(karpathy(["train", "test", "test"])).match(["1", "2"]) == {"1": "2.png", "2": "3.png"}
    assert references(karpathy(["test", "test", "val"])).match(["1", "2"]) == {"1": "1.png", "2": "2.png"}
    assert references(karpathy(["test"] * 3)).match(["0", "1"]) == {"0": "1.png", "1": "2.png"}
    with pytest.raises(UserError, match="id and their .*imgid.*, differently"):
        references(karpathy(["test"] * 3)).match(["1", "2"])
    with pytest.raises(UserError, match="fits the references '7.jpg' and '7.png'"):
        references({"7.jpg": "a", "7.png": "b"}).match(["7"])


def test_flagged_empty_and_absent_references_are_counted():
    entries = [(1, "a gull", False), (1, "too dark", True), (1, " ", False), (2, "too dark", True)]
    found = references([{"image_id": n, "caption": text, "is_precanned": flag} for n, text, flag in entries])
    assert found.texts == {"1": ["a gull"]}
    assert [entry["count"] for entry in found.tally.entries.values()] == [2, 1, 1]


def test_clips_in_msr_vtts_layout(no_java):
    sentences = [
        {"video_id": name, "caption": f"a {name} {verb} far away"} for name in "xy" for verb in ("flies", "sits")
    ]
    result = scored(sentences[::2], {"videos": [], "sentences": sentences})
    assert result["rouge_l"] == pytest.approx(100) and "references:2" in result["signature"]


def test_events_are_sorted_unless_the_reference_lists_them_alike(no_java, capsys):
    events = [
        {"sentence": "then it eats a fish", "timestamp": [5, 9]},
        {"sentence": "a gull lands", "timestamp": [0, 4]},
    ]
    assert scored({"results": {"v": events}}, {"v": "a gull lands then it eats a fish"})["rouge_l"] == pytest.approx(
        100
    )
    assert "1 predicted videos list their events out of time order; sorted" in capsys.readouterr().err
    listed = {"sentences": [event["sentence"] for event in events], "timestamps": [[5, 9], [0, 4]]}
    assert scored({"results": {"v": events}}, {"v": listed})["rouge_l"] == pytest.approx(100)


def test_a_very_long_text_is_refused_on_either_side():
    for ours, theirs in (("a " * 6000, "a"), ("a", "a " * 6000)):
        with pytest.raises(UserError, match="limit of 10,000"):
            scored({"v": ours}, {"v": theirs})


@needs_java
@pytest.mark.parametrize(
    ("text", "own_words"),
    [
        ("L'uomo guarda l'acqua dall'alto del ponte.", True),
        ("Çocuklar İzmir'de denize doğru koşuyor.", False),
        ("แมวนอนอยู่บนเก้าอี้", False),
        ("The man's dog isn't at the 3 o'clock show.", False),
    ],
)
def test_a_models_best_output_scores_100_in_any_language(text, own_words, monkeypatch):
    monkeypatch.setattr(java.Meteor, "__call__", lambda *_: (0, [0]))  # which is for English, and slow to start
    best = " ".join(tokenise(text)).replace("o clock", "o'clock")
    scores = Scorer()([best], [[text]], "coco")
    assert scores.values["bleu4"] == pytest.approx(100) and scores.own_words == own_words


@needs_java
def test_javas_own_options_do_not_clash_and_its_complaint_is_shown(monkeypatch):
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-XX:+UseG1GC")
    assert java.ptb_tokenise(("A tern.",)) == ["a tern"]
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Xmx1k")
    with pytest.raises(java.JavaError, match="Java said: .*heap"):
        java.ptb_tokenise(("A crow.",))
