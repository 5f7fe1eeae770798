from helpers import needs_spacy

from easyfirst.data import language
from easyfirst.metrics.recall import recall, verb_noun_pairs


@needs_spacy
def test_verb_noun_pairs_of_known_sentences():
    expected = {
        "lift your left leg and bend the knees": [("lift", "leg"), ("bend", "knee")],
        "lower the right knee": [("lower", "knee")],
        "come back to the centre": [],
        "Relax your arms, and lift your heart.": [("relax", "arm")],
        "good now raise your left hand up high and breathe": [("raise", "hand")],
        "straighten your back": [("straighten", "back")],
        "okay turn your feet to the right": [("turn", "foot")],
        "wave your right hand": [("wave", "hand")],
    }
    assert dict(zip(expected, verb_noun_pairs(tuple(expected)), strict=True)) == expected
    assert language.lemmatise(["Lower your left legs 3 times"]) == [["lower", "your", "left", "leg", "time"]]


@needs_spacy
def test_recall_of_known_predictions():
    references = [["lift your left leg and bend the knees"], ["lower the right knee"], ["come back to the centre"]]
    assert recall(["lift your legs and knees", "lower the arm", "come back"], references) == {
        "pair_recall": [50, 0, None],
        "verb_recall": [50, 100, None],
        "noun_recall": [100, 0, None],
    }
