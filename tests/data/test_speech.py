"""Speech as an input: reading it, the model that copies from it, and captioning with it."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import counted, dump, records, run

import train
from easyfirst.config import load_config
from easyfirst.data.dataset import Dataset
from easyfirst.errors import UserError
from easyfirst.flat.baselines.speech import SpeechVLTinT
from easyfirst.flat.models import EOS, UNK, VLTinT, within


def spoken(dataset):
    """Each video's events' speech, as the dataset holds it."""
    found = {}
    for item in range(len(dataset.arrays["split"])):
        words = iter(dataset.words[i] for i in dataset.rows("speech", item))
        lengths = dataset.rows("speech_lengths", item)
        found[dataset.record(item)["id"]] = [" ".join(next(words) for _ in range(n)) for n in lengths]
    return found


def recipes(folder, sentences=("chop it", "fry it")):
    video = {"duration": 20, "timestamps": [[0, 5]] * len(sentences), "sentences": sentences}
    dump(folder / "yc2_train_anet_format.json", {"a": video, "v_b": video, "c": video})
    dump(folder / "yc2_val_anet_format.json", {"d": video})


def test_each_event_gets_its_own_speech_and_gaps_are_counted(tmp_path, prepare):
    recipes(tmp_path, ["chop it", "", "fry it"])  # the empty sentence is left out, and its speech with it
    speech = {f"{video}_{n}": [f"Say {n},", "now."] for video in ("a", "v_b", "d") for n in range(3)}
    speech |= {"a_0": [], "d_2": "<b>One</b>&nbsp;string", "stranger_0": ["hello"]}
    dataset = prepare("youcook2", tmp_path, "--speech", dump(tmp_path / "speech.json", speech))
    assert spoken(dataset) == {
        "a": ["", "say 2 now"],
        "v_b": ["say 0 now", "say 2 now"],
        "c": ["", ""],
        "d": ["say 0 now", "one string"],
    }
    assert counted(dataset) == {
        "events have no speech": 1,
        "events are absent from the speech file; given no speech": 3,
        "entries of the speech file belong to no event; left out": 1,
        "empty captions left out": 4,
    }
    assert dataset.description["items"] == {"train": 2, "val": 1, "test": 1}
    assert dataset.record(dataset.split("test")[0])["id"] == "d"
    assert dataset.speech_only
    assert dataset.description["source"] != "youcook2", "the paper's values would be quoted beside these scores"


def test_long_speech_fills_several_rows_of_scene_words(tmp_path, prepare):
    recipes(tmp_path, ["chop it"])
    words = [f"w{n}" for n in range(80)]
    dataset = prepare("youcook2", tmp_path, "--speech", dump(tmp_path / "speech.json", {"a_0": words}))
    rows = dataset.rows("scene_words", 0)
    assert [dataset.words[i] for i in rows[rows >= 0]] == words
    assert dataset.rows("spans", 0).tolist() == [[0, 2]]
    assert dataset.rows("features", 0).std() == pytest.approx(1, abs=0.15)


def test_features_and_speech_go_together(tmp_path, prepare):
    recipes(tmp_path)
    (tmp_path / "f").mkdir()
    for video in ("a", "v_b", "c", "d"):
        np.save(f"f/{video}", np.full((20, 3), 7.0))
    dataset = prepare("youcook2", tmp_path, "--features=f", "--speech", dump(tmp_path / "s.json", {"a_1": ["hot"]}))
    assert spoken(dataset)["a"] == ["", "hot"]
    assert dataset.rows("features", 0).tolist() == [[7, 7, 7]] * 20
    assert not dataset.speech_only


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"a": ["no event index"]}, "keys look like 'a'"),
        ({"a_0": [3]}, "a_0 is not text"),
        ([], "Expected an object"),
        ({"a_0": ["word " * 30_000]}, "limit of 100000"),
    ],
)
def test_a_wrong_speech_file_is_refused(tmp_path, prepare, content, message):
    recipes(tmp_path)
    with pytest.raises(UserError, match=message):
        prepare("youcook2", tmp_path, "--speech", dump(tmp_path / "speech.json", content))


def test_real_youcook2_speech(shared, prepare):
    folder = shared / "data/youcook2"
    dataset = prepare("youcook2", folder, "--speech", folder / "videoid_2_subtitle_yc2c.json")
    assert dataset.description["items"] == {"train": 1200, "val": 133, "test": 457}
    assert counted(dataset)["events have no speech"] == (dataset.arrays["speech_lengths"] == 0).sum() == 764
    assert any(spoken(dataset)["v_dkYNq8G9Y"])
    official = json.loads((folder / "yc2_val_anet_format.json").read_text())
    assert {dataset.record(item)["id"] for item in dataset.split("test")} == official.keys()


SUBTITLES = (
    "WEBVTT\n\n00:00.000 --> 00:04.000\none two three four\n\n00:04.000 --> 00:09.000\nfive<00:00:08.500><c> six</c>\n"
)


@pytest.mark.parametrize("header", ["id,subtitles", "id,file", "id,file,Subtitles"])
def test_a_manifest_brings_subtitles(tmp_path, prepare, header):
    (tmp_path / "a.vtt").write_text(SUBTITLES)
    np.save("a.npy", np.ones((10, 2)))
    files = "a.npy,a.vtt" if header.count(",") == 2 else "a.vtt"
    rows = [f"a,{files},{start},{end},a step" for start, end in ((0, 2), (2, 8), (8, 9), (9, 10))]
    (tmp_path / "manifest.csv").write_text("\n".join([f"{header},start,end,caption", *rows]))
    dataset = prepare("manifest", tmp_path, "--fps=1")
    assert spoken(dataset) == {"a": ["one two", "three four five", "six", ""]}
    assert dataset.width("features") == (2 if "npy" in files else 128)
    assert counted(dataset)["events have no speech"] == 1


def speech_batch():
    """Words from 12 on cannot be written, only copied. The second event is silent."""
    scenes = {
        "features": torch.randn(3, 4),
        "rows": torch.tensor([1, 1, 1]),
        "events": torch.tensor([2, 1]),
        "speech": torch.tensor([14, 8, 14, 9, 13]),
        "speech_lengths": torch.tensor([3, 0, 2]),
    }
    tokens = torch.tensor([[8, 14, 8, EOS, 0], [9, 13, EOS, 0, 0], [13, EOS, 0, 0, 0]])
    return scenes, tokens, torch.tensor([4, 3, 2])


def small_model(**options):
    model = SpeechVLTinT(
        16,
        12,
        feature_width=4,
        people_width=0,
        scene_words=False,
        sentence_width=0,
        layers=1,
        width=8,
        heads=2,
        word_width=8,
        dropout=0,
        **options,
    )
    for weight in model.parameters():
        weight.data.normal_(0, 0.5)
    return model


def test_the_mixture_is_a_distribution_that_copies_only_what_was_said():
    scenes, tokens, lengths = speech_batch()
    p = small_model().predict(scenes, tokens, lengths, within(lengths, 5))[0].exp()
    torch.testing.assert_close(p.sum(1), torch.ones(9))
    assert (p[:, 12:] > 1e-6).tolist() == [[0, 0, 1, 0]] * 4 + [[0, 0, 0, 0]] * 3 + [[0, 1, 0, 0]] * 2


def test_the_loss_equals_that_of_the_whole_distribution():
    model = small_model(label_smoothing=0, unlikelihood=0.3)
    scenes, tokens, lengths = speech_batch()
    keep = within(lengths, 5)
    keep[0, 0] = False
    reachable = tokens.clone()
    reachable[1, 1] = UNK  # nobody said it
    logits, _ = model.predict(scenes, tokens, lengths, keep)
    whole = VLTinT.token_loss(model, logits, reachable, keep)
    ours = model(scenes, tokens, lengths, keep)[0][keep]
    torch.testing.assert_close(ours, whole, atol=1e-4, rtol=0)
    gradients = [torch.autograd.grad(loss.sum(), list(model.parameters())) for loss in (ours, whole)]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    "options", [{}, {"memory_events": 1, "repeat_penalty": 2.0, "length_pull": 1.0, "usual_words": 4}]
)
def test_decoding_picks_what_teacher_forcing_prefers(options):
    model = small_model(**options).eval()
    model.head.out.bias.data[:EOS] = -50
    scenes = speech_batch()[0] | {"events": torch.tensor([3])}
    captions = [caption + [EOS] * (len(caption) < 6) for caption in model.generate(scenes, max_length=6)]
    tokens = torch.tensor([caption + [0] * (6 - len(caption)) for caption in captions])
    lengths = torch.tensor([len(caption) for caption in captions])
    logits = iter(model.predict(scenes, tokens, lengths, within(lengths, 6))[0].detach())
    for caption in captions:
        for place, word in enumerate(caption):
            row = next(logits)
            row[UNK] = -torch.inf
            row[EOS] += model.length_pull * (place - model.usual_words)
            row[list(set(caption[:place]))] -= model.repeat_penalty
            assert row.argmax() == word
    assert lengths.sum() > 6


def test_a_slot_remembers_only_so_many_events():
    scenes, tokens, lengths = speech_batch()
    scenes["events"] = torch.tensor([3])
    changed = scenes | {"features": torch.cat([torch.randn(1, 4), scenes["features"][1:]])}
    for memory_events, remembered in ((0, True), (1, False)):
        model = small_model(memory_events=memory_events).eval()
        last = [model.score(batch, tokens, lengths)[2] for batch in (scenes, changed)]
        assert torch.allclose(*last) != remembered


def test_noise_reaches_the_spoken_words_in_training_only():
    model = small_model()
    scenes = speech_batch()[0]
    clean = model.hear(scenes).states
    model.set_noise(0.3)
    assert not torch.allclose(model.hear(scenes).states, clean)
    assert torch.equal(model.eval().hear(scenes).states, clean)


def test_a_speech_run_learns_and_captions_subtitles(demo_data, tmp_path):
    config = load_config("youcook2_speech_clearvid", {"data": demo_data / "youcook2_speech", "epochs": 24}, demo=True)
    trained = train.train(replace(config, device="cpu"), quiet=True)
    predicted = json.loads(trained.predictions("test").read_text())["results"]
    truth = records(Dataset(config.data))
    right = [
        e["sentence"] == c
        for video in predicted
        for e, c in zip(predicted[video], truth[video]["captions"], strict=True)
    ]
    assert np.mean(right) > 0.6  # chance is 1 in 144, and a tenth of the events are silent
    (tmp_path / "mine.srt").write_text("1\n00:00:01,000 --> 00:00:06,000\ntake your fish now we boil it in a pot\n")
    said, _ = run("caption.py", "--run", trained.folder, "mine.srt", "--segments=0-8,8-20").stdout.splitlines()
    assert said.endswith("\tboil the fish in the pot")


def test_the_speech_model_names_what_a_dataset_lacks(small):
    with pytest.raises(UserError, match="has no speech"):
        train.train(small("activitynet", model="speech_vltint"))


def test_a_manifests_missing_subtitles_are_counted_and_broken_ones_can_be_skipped(tmp_path, prepare):
    np.save("v.npy", np.ones((10, 2)))
    (tmp_path / "good.vtt").write_text(SUBTITLES)
    (tmp_path / "broken.vtt").write_text("no cues")
    rows = [f"{name},v.npy,{name}.vtt,0,2,a step" for name in ("good", "gone", "broken")]
    (tmp_path / "manifest.csv").write_text("\n".join(["id,file,subtitles,start,end,caption", *rows]))
    with pytest.raises(UserError, match="broken.vtt.*--skip-bad"):
        prepare("manifest", tmp_path, "--fps=1")
    dataset = prepare("manifest", tmp_path, "--fps=1", "--skip-bad")
    assert spoken(dataset) == {"good": ["one two"], "gone": [""]}
    assert sorted(counted(dataset).values()) == [1, 1]
