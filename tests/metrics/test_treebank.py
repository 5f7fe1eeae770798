import json
import re

import pytest
from helpers import needs_java

from easyfirst.metrics import java, treebank
from easyfirst.metrics.reported import Scorer, signature

CASES = {
    "The children's kites weren't flying; they'd fallen!": "the children 's kites were n't flying they 'd fallen",
    "Dr. O'Hara (a vet) paid $3.75 at 9:15 a.m., right?": "dr. o'hara -lrb- a vet -rrb- paid $ 3.75 at 9:15 a.m. right",
    "A 2.5-litre jug, half-full -- and a his/her towel...": "a 2.5-litre jug half-full and a his/her towel",
    "“We cannot stay,” she’s saying in the '70s diner.": "we can not stay she 's saying in the '70s diner",
    "Bus No. 7 says no. It's from Ill., not ill.": "bus no. 7 says no it 's from ill. not ill",
    "Take vitamin C. Then add 1 1/2 cups, or 50%.": "take vitamin c then add 1\u00a01/2 cups or 50 %",
    "A 'no entry' sign by B&Q 🚧 in São Paulo": "a no entry sign by b&q in são paulo",
    "a cat -lrb- grey -rrb- is n't here": "a cat -lrb- grey -rrb- is n't here",
    "": "",
}


def test_the_treebanks_conventions():
    assert treebank.tokenise(tuple(CASES)) == list(CASES.values())


@needs_java
def test_stanfords_tokeniser_agrees_on_those_cases():
    assert java.ptb_tokenise(tuple(CASES)) == list(CASES.values())


def test_the_hard_cases(shared):
    cases = json.loads((shared / "golden/coco/tokenizer_cases.json").read_text())
    texts = tuple(java.one_line(case["input"]) for case in cases)
    assert treebank.tokenise(texts) == [case["output"] for case in cases]


def strings(content):
    if isinstance(content, str):
        yield content
    elif isinstance(content, list | dict):
        for part in content.values() if isinstance(content, dict) else content:
            yield from strings(part)


def real_sentences(shared):
    texts = [line.split("\t")[1] for line in (shared / "data/flickr8k/Flickr8k.token.txt").read_text().splitlines()]
    for path in [*shared.glob("data/*/*.json"), *shared.glob("golden/*/*.json")]:
        if path.name not in ("scores.json", "tokenizer_cases.json"):
            texts += strings(json.loads(path.read_text()))
    for path in shared.glob("data/*/*.jsonl"):
        texts += strings([json.loads(line) for line in path.read_text().splitlines()])
    for path in shared.glob("data/humanml3d-sample/texts/*"):
        texts += [line.split("#")[0] for line in path.read_text().splitlines()]
    for path in [*shared.glob("data/*/*.vtt"), *shared.glob("data/*/*.srt")]:
        texts += [re.sub("<[^>]*>", "", line) for line in path.read_text().splitlines() if "-->" not in line]
    return tuple(sorted({java.one_line(text) for text in texts if " " in text.strip()}))


@needs_java
@pytest.mark.slow
def test_it_equals_stanfords_on_every_real_sentence(shared):
    texts = real_sentences(shared)
    print(f"{len(texts):,} sentences")
    found = zip(texts, treebank.tokenise(texts), java.ptb_tokenise(texts), strict=True)
    assert len(texts) > 200_000 and [text for text, ours, theirs in found if ours != theirs] == []


def test_without_java_only_meteor_is_missing_and_the_signature_names_the_tokeniser(no_java):
    references = [[text] for text in CASES if text.startswith(("The", "A 2", "Take"))]
    scores = Scorer()([text.upper() for [text] in references], references, "coco")
    assert list(scores.missing) == ["meteor"] and "apt install" in scores.missing["meteor"]
    assert [scores.values[name] for name in ("cider", "bleu4", "rouge_l")] == pytest.approx([1000, 100, 100])
    assert "tokens:coco,python-ptb|" in signature("coco", references)
    assert "python-ptb" not in signature("mart+vltint", references) + signature("coco", [["собака бежит"]])


@needs_java
def test_with_java_the_signature_is_that_of_record():
    assert "tokens:coco|" in signature("coco", [["a dog"]])
