"""Seeded property tests of the parsers, the schedules and the statistics."""

import csv
import io
import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from easyfirst.config import KEYS, Config, parse_overrides
from easyfirst.data.readers.manifest import read_manifest
from easyfirst.data.readers.speech import speech_during
from easyfirst.data.readers.subtitles import read_subtitles, seconds
from easyfirst.data.text import tokenise
from easyfirst.data.writer import Tally
from easyfirst.errors import UserError
from easyfirst.flat.curricula import PACINGS, Curriculum, Pacing, dropout_ramp, noise_ramp
from easyfirst.io import read_table
from easyfirst.study.statistics import Effect, holm, replicates, t_critical, t_tail

quick = settings(
    max_examples=60,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
words = st.text("abcdefgéß猫", min_size=1, max_size=6)
cells = st.text("ab é猫,;|\t\"'\n", max_size=8).map(lambda text: f"x{text}x")


def written(name, text):
    Path(name).write_text(text, encoding="utf-8", newline="")
    return Path(name)


def clock(milliseconds, mark):
    minutes, rest = divmod(milliseconds, 60_000)
    return f"{minutes // 60:02d}:{minutes % 60:02d}:{rest // 1000:02d}{mark}{rest % 1000:03d}"


@quick
@given(st.integers(0, 10**8), st.sampled_from(".,"))
def test_a_clock_time_reads_back(milliseconds, mark):
    assert seconds(clock(milliseconds, mark)) == milliseconds / 1000


@quick
@given(
    st.lists(st.lists(words, min_size=1, max_size=5), min_size=1, max_size=6),
    st.booleans(),
    st.booleans(),
    st.integers(1, 11),
)
def test_subtitles_read_back_and_two_events_share_out_their_words(cues, srt, windows, cut):
    mark = "," if srt else "."
    blocks = [] if srt else ["WEBVTT"]
    for n, cue in enumerate(cues):
        number = f"{n + 1}\n" if srt else ""
        blocks.append(f"{number}{clock(2000 * n, mark)} --> {clock(2000 * n + 1500, mark)}\n{' '.join(cue)}")
    path = written("cues.txt", ("\n\n".join(blocks) + "\n").replace("\n", "\r\n" if windows else "\n"))
    assert [(line.start, line.text.split()) for line in read_subtitles(path)] == [
        (2 * n, c) for n, c in enumerate(cues)
    ]
    assert " ".join(speech_during(path, [(0, cut), (cut, 99)])).split() == [word for cue in cues for word in cue]


@quick
@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=5), st.sampled_from(",;|"), st.booleans())
def test_a_table_reads_back_under_any_separator(rows, separator, titled):
    assume(not any(separator in cell.partition("\n")[2] for row in rows for cell in row))  # like two stray quotes
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([["My captions"], []][: 2 * titled] + [["File", "Caption"], *rows])
    found = read_table(written("table.csv", text.getvalue()), ["file"], ["caption"])
    assert [(row["file"], row["caption"]) for _, row in found] == rows


values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-5, 5)
    | st.floats(-9, 9)
    | st.sampled_from(["", "a.jpg", "b.mp4", "val", "1:2"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=1),
    max_leaves=3,
)
fields = st.sampled_from(["id", "file", "caption", "captions", "split", "start", "end", "duration", "subtitles"])


@quick
@given(st.lists(st.dictionaries(fields, values, max_size=3), min_size=1, max_size=3))
def test_any_manifest_is_read_or_refused_by_name(changes):
    rows = [{"file": "a.jpg", "caption": "a dog"} | change for change in changes]
    path = written("manifest.jsonl", "\n".join(map(json.dumps, rows)))
    try:
        _, items = read_manifest(path, 0, Tally(), stored_features=True)
    except UserError as error:
        assert "manifest.jsonl" in str(error) or "is not named like" in str(error)
    else:
        assert 1 <= len(items) <= len(rows)
        assert all(isinstance(caption, str) for item in items for caption in item.captions)


@quick
@given(st.sampled_from(list(KEYS)), st.text("0123456789.-+eE,[] truenaif", max_size=6))
def test_an_override_has_its_keys_type_or_is_refused_by_name(key, text):
    try:
        value = parse_overrides([f"{key}={text}"])[key]
    except UserError as error:
        assert key in str(error)
    else:
        assert type(value) is type(getattr(Config, key))


@quick
@given(st.text("abcÉß 猫犬-.,!", max_size=30), st.booleans())
def test_tokens_keep_every_letter_and_tokenise_to_themselves(text, punctuation):
    tokens = tokenise(text, punctuation)
    assert [c for c in "".join(tokens) if c.isalpha()] == [c for c in text.lower() if c.isalpha()]
    assert tokenise(" ".join(tokens), punctuation) == tokens


@quick
@given(st.sampled_from([noise_ramp, dropout_ramp]), st.floats(0.01, 1), st.integers(1, 40))
def test_a_ramp_rises_from_zero_to_its_maximum_and_stays(ramp, maximum, peak):
    levels = [ramp(epoch, maximum, peak) for epoch in range(peak + 3)]
    assert levels == sorted(levels)
    assert (levels[0], levels[peak], levels[-1]) == (0, maximum, maximum)


@quick
@given(st.sampled_from(list(PACINGS)), st.integers(1, 99), st.integers(1, 50))
def test_the_easy_share_never_falls(shape, percent, switch):
    shares = [Pacing(switch, percent / 100, shape).share(step) for step in range(switch + 1)]
    assert shares == sorted(shares)
    assert (shares[0], shares[-1]) == (percent / 100, 1)


@quick
@given(
    st.lists(st.integers(1, 6), min_size=1, max_size=12),
    st.integers(1, 5),
    st.booleans(),
    st.integers(0, 9),
    st.integers(0, 99),
)
def test_weights_sum_to_one_on_real_tokens_and_favour_the_easier(lengths, batch_size, soft, step, seed):
    difficulty = np.random.default_rng(seed).exponential(size=(len(lengths), 6))
    sentences, weights = Curriculum(lengths, batch_size, difficulty=difficulty, soft=soft, switch=5, seed=seed).draw(
        step
    )
    real = np.arange(6) < np.array(lengths)[sentences, None]
    assert not weights[~real].any()
    assert weights.sum() == pytest.approx(1) or (step < 5 and not soft and not weights.any())
    assert (np.diff(weights[real][difficulty[sentences][real].argsort()]) <= 0).all()


@quick
@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_holm_keeps_the_order_and_lies_between_no_correction_and_bonferronis(p_values):
    adjusted = holm(p_values)
    assert all(p <= q <= min(1, len(p_values) * p) for p, q in zip(p_values, adjusted, strict=True))
    in_order = [q for _, q in sorted(zip(p_values, adjusted, strict=True))]
    assert in_order == sorted(in_order)


@quick
@given(st.floats(0.001, 0.5), st.floats(1, 200))
def test_the_critical_value_inverts_the_tail(alpha, df):
    assert t_tail(t_critical(alpha, df), df) == pytest.approx(alpha, rel=1e-4)


@quick
@given(st.integers(2, 6), st.floats(-2, 2), st.floats(0.1, 50), st.integers(0, 99))
def test_an_interval_agrees_with_its_p_value_and_follows_the_units(seeds, shift, scale, seed):
    items = shift + np.random.default_rng(seed).normal(size=(seeds, 12))
    differences = np.stack([replicates(row.mean(), row.tolist()) for row in items])
    effect, mirrored = Effect.of(differences), Effect.of(-scale * differences)
    low, high = effect.interval
    assert low < items.mean() < high
    assert (effect.p < 0.05) == (low > 0 or high < 0)
    assert mirrored.interval == pytest.approx((-scale * high, -scale * low))
    assert math.isclose(mirrored.p, effect.p, abs_tol=1e-9)
