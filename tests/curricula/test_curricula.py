import math
from collections import Counter

import numpy as np
import pytest
import torch
from torch import nn

from easyfirst.flat.curricula import (
    PACINGS,
    Composed,
    Curriculum,
    Pacing,
    Ramps,
    Sampler,
    Selection,
    add_noise,
    dropout_ramp,
    noise_ramp,
    random_concreteness,
    sentence_difficulty,
    set_dropout,
    word_difficulty,
)

RNG = np.random.default_rng(0)
ITEMS = np.repeat(np.arange(10), [1, 2, 3, 5, 5, 5, 7, 4, 2, 6])  # 40 sentences, unevenly spread over 10 items
LENGTHS = RNG.permutation(np.repeat([2, 3, 4, 5, 6], 8))
REAL = np.arange(6) < LENGTHS[:, None]
LOSSES = RNG.exponential(1.0, (40, 6)) * REAL
SWITCH = 1000


def make(**options):
    return Curriculum(LENGTHS, 4, items=ITEMS, **{"per_item": 5, "switch": SWITCH} | options)


def share_of_loss(curriculum, steps):
    """Each sentence's share of the draws, weighted as its tokens are."""
    total = np.zeros(len(LENGTHS))
    for step in steps:
        sentences, weights = curriculum.draw(step)
        np.add.at(total, sentences, weights[:, 0] / weights[:, 0].sum() * len(sentences))
    return total / total.sum()


def test_vanilla_draws_every_sentence_equally_and_weights_every_token_equally():
    np.testing.assert_allclose(share_of_loss(make(), range(1000)), 1 / 40, rtol=0.12)
    sentences, weights = make().draw(3)
    assert len(sentences) == 20 and all(len(set(item)) == 1 for item in ITEMS[sentences].reshape(4, 5))
    np.testing.assert_allclose(weights, REAL[sentences] / LENGTHS[sentences].sum(), rtol=1e-6)


def test_an_epoch_of_even_items_sees_each_sentence_once():
    curriculum = Curriculum(np.full(100, 3), 4, items=np.repeat(np.arange(20), 5), per_item=5)
    assert Counter(np.concatenate([curriculum.draw(step)[0] for step in range(5)])) == Counter(range(100))


@pytest.mark.parametrize(("soft", "per_token"), [(False, False), (True, True), (True, False)])
def test_sentence_draws_follow_the_formula_then_become_uniform(soft, per_token):
    surprise = LOSSES.sum(1) / (LENGTHS if per_token else 1)  # -log P(sentence), or of its geometric mean
    expected = np.exp(-surprise) if soft else surprise < np.median(surprise)
    curriculum = make(difficulty=sentence_difficulty(LOSSES, LENGTHS, per_token), soft=soft)
    before = share_of_loss(curriculum, range(SWITCH))
    np.testing.assert_allclose(before, expected / expected.sum(), atol=0.007)
    assert not before[expected == 0].any()
    np.testing.assert_allclose(share_of_loss(curriculum, range(SWITCH, 2 * SWITCH)), 1 / 40, rtol=0.12)


@pytest.mark.parametrize("soft", [False, True])
def test_word_weights_follow_the_formula_then_become_equal(soft):
    curriculum = make(difficulty=LOSSES, soft=soft)
    easy = np.sort(LOSSES[REAL])[REAL.sum() // 2 - 1]
    favour = REAL * (np.exp(-LOSSES) if soft else easy >= LOSSES)
    for step, expected, size in [
        (0, favour, 20 if soft else 40),
        (SWITCH - 1, favour, 20 if soft else 40),
        (SWITCH, REAL, 20),
    ]:
        sentences, weights = curriculum.draw(step)
        assert len(sentences) == size
        np.testing.assert_allclose(weights, expected[sentences] / expected[sentences].sum(), rtol=1e-5)
    np.testing.assert_allclose(
        np.bincount(np.concatenate([curriculum.draw(s)[0] for s in range(500)])) / (500 * (20 if soft else 40)),
        1 / 40,
        rtol=0.15,
    )
    assert len(make(difficulty=LOSSES, double_batch=False).draw(0)[0]) == 20


def test_the_easy_half_is_of_occurrences_and_keeps_a_word_together():
    tokens = np.array([[1, 1, 1, 2, 0], [3, 3, 3, 4, 0]])
    scores = [np.nan, 5.0, 4.0, 3.0, np.nan]  # the end token and word 4 are unrated
    for reverse, easy in [(False, {1, 2}), (True, {2, 3})]:
        curriculum = Curriculum([5, 5], 2, difficulty=word_difficulty(tokens, scores, reverse), switch=1)
        assert set(tokens[curriculum.token_weights(0, [0, 1]) > 0]) == easy
        assert curriculum.describe() == {"easy_share": 0.4}


def test_unrated_words_stay_hard_even_when_they_are_most_of_the_text():
    curriculum = Curriculum(
        [5], 1, difficulty=[[1, math.inf, math.inf, math.inf, math.inf]], switch=1, share=0.9, double_batch=False
    )
    assert curriculum.draw(0)[1].tolist() == [[1, 0, 0, 0, 0]]


def test_random_scores_depend_on_their_seed_alone():
    first, again, other = (random_concreteness(50, seed) for seed in ([0, 0], [0, 0], [0, 1]))
    assert (first == again).all() and (first.argsort() != other.argsort()).any()


def test_whole_videos_are_drawn_in_order_and_their_sentences_weighted():
    surprise = sentence_difficulty(LOSSES, LENGTHS)
    curriculum, total = make(per_item=0, difficulty=surprise, soft=True), np.zeros(40)
    for step in range(SWITCH):
        sentences, weights = curriculum.draw(step)
        starts = np.flatnonzero(np.isin(sentences, curriculum.starts))
        assert len(starts) == 4
        for video in np.split(np.arange(len(sentences)), starts[1:]):
            assert sentences[video].tolist() == np.flatnonzero(ITEMS[sentences[video[0]]] == ITEMS).tolist()
            np.add.at(total, sentences[video], weights[video, 0] / weights[video, 0].mean())
    np.testing.assert_allclose(total / total.sum(), np.exp(-surprise) / np.exp(-surprise).sum(), rtol=0.1)


def test_collapsed_soft_weights_warn_with_the_effective_sample():
    with pytest.warns(UserWarning, match="effective 2.0 of 1000"):
        Curriculum(np.full(1000, 3), 4, difficulty=[0, 0] + [40] * 998, soft=True, switch=5)


@pytest.mark.parametrize(("pacing", "halfway"), [("two_stage", 0.2), ("linear", 0.6), ("root", 0.72)])
def test_pacing_grows_the_easy_share(pacing, halfway):
    curriculum = make(difficulty=LOSSES, pacing=pacing, share=0.2)
    shares = [curriculum.token_weights(step, range(40)).sum() / REAL.sum() for step in (0, SWITCH // 2, SWITCH)]
    assert shares == pytest.approx([0.2, halfway, 1], abs=0.01)
    assert PACINGS[pacing](1, 0.2) == pytest.approx(0.2 if pacing == "two_stage" else 1)


def test_a_self_paced_learner_keeps_its_own_easiest_tokens():
    curriculum, weights = make(self_paced=True), torch.tensor([[0.25, 0.25, 0.25], [0.25, 0, 0]])
    losses = torch.tensor([[3.0, 1, 4], [2, 0, 0]])
    assert curriculum.reweigh(0, weights, losses).tolist() == [[0, 0.5, 0], [0.5, 0, 0]]
    assert curriculum.reweigh(SWITCH, weights, losses) is weights


def test_a_plateau_ends_stage_one():
    curriculum = make(difficulty=LOSSES, plateau=2)
    curriculum.observe(30, [3, 2, 2.1])
    assert curriculum.switch == SWITCH
    curriculum.observe(40, [3, 2, 2.1, 2.2])
    assert curriculum.switch == 40 and curriculum.share(40) == 1


def test_a_draw_does_not_depend_on_earlier_ones():
    options = {"difficulty": LOSSES.sum(1), "pacing": "root", "switch": 30}
    used = make(**options)
    assert all((used.draw(step)[0] == make(**options).draw(step)[0]).all() for step in range(50))


def test_ramps_follow_equations_1_and_2():
    assert [noise_ramp(epoch) for epoch in (0, 5, 25, 40)] == pytest.approx([0, 0.06, 0.3, 0.3])
    assert [dropout_ramp(epoch) for epoch in (0, 5, 25, 40)] == pytest.approx([0, 0.25 * 0.2**0.5, 0.25, 0.25])
    assert noise_ramp(0, 0.4, peak=0) == 0.4 and not add_noise(torch.zeros(9), 0.3, training=False).any()


@pytest.mark.parametrize("kind", ["dropout", "attention", "gru", "lstm"])
def test_set_dropout_reaches_torchs_own_layers(kind):
    layer = {
        "dropout": nn.Dropout(0),
        "attention": nn.MultiheadAttention(8, 2),
        "gru": nn.GRU(8, 8, 2),
        "lstm": nn.LSTM(8, 8, 2),
    }[kind]
    inputs = [torch.randn(5, 3, 8)] * (3 if kind == "attention" else 1)
    for rate in (0.25, 0.0):
        set_dropout(nn.Sequential(layer), rate)
        assert torch.equal(layer(*inputs)[0], layer(*inputs)[0]) == (rate == 0)


def test_parts_compose_and_a_selection_of_your_own_is_one_method():
    class Short(Selection):
        def sentence_weights(self, share):
            return (LENGTHS <= 3).astype(float)

    curriculum = Composed(Sampler(LENGTHS, 8), Short(), Pacing(switch=10), Ramps(noise=noise_ramp))
    longest = [LENGTHS[curriculum.draw(step).sentences].max() for step in range(15)]
    assert (max(longest[:10]), max(longest[10:])) == (3, 6)
    assert (curriculum.noise(25 * 5), curriculum.dropout(25 * 5)) == (0.3, None)
    with pytest.raises(ValueError, match="needs a pacing"):
        Composed(Sampler(LENGTHS, 8), Short())


def test_a_setting_changed_afterwards_takes_effect():
    curriculum = make(difficulty=LOSSES.sum(1))
    curriculum.sentence_weights(0)[:] = 0  # the caller's own copy
    curriculum.pacing, curriculum.batch_size = (lambda progress, start: 0.75), 2
    assert (curriculum.share(0), len(curriculum.draw(0).sentences)) == (0.75, 10)
