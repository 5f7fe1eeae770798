import unicodedata

import pytest

from easyfirst.data.text import tokenise
from easyfirst.metrics.reported import Scorer
from easyfirst.metrics.tokenisation import PROTOCOLS, split_words


def words(prediction, reference, protocol="mart"):
    [prediction], [reference], _ = split_words([prediction], [reference], protocol)
    return prediction.split(), reference.split()


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(
    "text", ["żółty łoś je trawę", "el niño pequeño corrió", "собака бежит по траве", "người đàn ông đang chạy"]
)
def test_words_keep_their_letters_however_the_accents_are_encoded(text, protocol):
    assert words(text, unicodedata.normalize("NFD", text.capitalize()), protocol) == (text.split(), text.split())


def test_english_with_a_rare_foreign_word_is_split_as_published():
    references = ["A girl hits a piñata.", *["A boy runs."] * 30]
    assert split_words(references, references, "mart")[1][0] == "a girl hits a pi ata"


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("text", ["图书馆 里 有 很多 学生", "猫 が テーブル の 上 で 寝て いる"])
def test_segmented_text_is_scored_as_words(text, protocol):
    assert words(text, text, protocol) == (text.split(), text.split())


@pytest.mark.parametrize(
    ("prediction", "reference"),
    [
        ("男人在街上骑自行车", "男人在街上骑自行车。"),
        ("男人在街上 骑自行车", "男人在街上 骑自行车"),
        ("男人 在 街上 骑 自行车", "男人在街上骑自行车"),
        ("男人在街上骑自行车", "男人 在 街上 骑 自行车"),
        ("男 人 在 街 上 骑 自 行 车", "男人 在 街上 骑 自行车"),
    ],
)
def test_unless_both_sides_are_segmented_both_are_scored_as_characters(prediction, reference):
    assert words(prediction, reference) == (list("男人在街上骑自行车"), list("男人在街上骑自行车"))


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(
    "text",
    [
        "L'uomo guarda l'acqua dal ponte.",
        "Çocuklar İzmir'de denize koşuyor.",
        "แมวนอนอยู่บนเก้าอี้",
        "两个 孩子 在 公园 里 玩",
    ],
)
def test_a_model_that_writes_the_reference_in_its_own_tokens_scores_100(text, protocol):
    best = " ".join(tokenise(text, punctuation=protocol != "coco"))
    assert Scorer(meteor=False)([best], [[text]], protocol).values["bleu4"] == pytest.approx(100)
