"""The Memory Transformer, PDVC, Adv-inf and GVD in our pipeline, and older Transformer-XL and vanilla runs."""

import json
import random
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from easyfirst.runs.idle import effective
from helpers import ROOT
from video_batches import lively

import caption
import train
from easyfirst.config import load_config
from easyfirst.data.dataset import Dataset
from easyfirst.errors import UserError
from easyfirst.flat.baselines import AdvInf, MemoryTransformer, adv_inf, memory_transformer
from easyfirst.flat.baselines.memory_transformer import EOS, FULL_STOP, PAD, STOP
from easyfirst.flat.baselines.parts import WholeVideos
from easyfirst.flat.models import length_mask
from easyfirst.io import read_json
from easyfirst.runs import decoding
from easyfirst.runs.folder import Run
from easyfirst.runs.names import identity, run_name
from easyfirst.runs.trained_model import TrainedModel

NEW = ["memory_transformer", "pdvc", "adv_inf", "gvd"]


def with_videos(small, model, **options):
    config = small("activitynet", model=model, video_slots=10, **options)
    dataset = Dataset(config.data)
    learner = TrainedModel.create(config, dataset)
    lively(learner.model)
    return learner.model, learner.examples(learner.features(dataset), dataset.split("train")[:4], training=True)


def batch_of(examples, *videos):
    sentences = np.concatenate([np.flatnonzero(examples.owners == video) for video in videos])
    return examples.scenes(sentences), *examples.text(sentences)


@pytest.mark.parametrize("name", NEW)
def test_a_video_does_not_depend_on_its_batch(small, name):
    model, examples = with_videos(small, name)
    order = [2, 0, 3, 0]
    scenes, tokens, lengths = batch_of(examples, *order)
    alone = [batch_of(examples, video) for video in order]
    scores = torch.cat([model.score(*batch) for batch in alone])
    torch.testing.assert_close(model.score(scenes, tokens, lengths), scores, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(model.encode(scenes), torch.cat([model.encode(batch[0]) for batch in alone]))
    assert model.generate(scenes) == [caption for batch in alone for caption in model.generate(batch[0])]


@pytest.mark.parametrize("name", NEW)
def test_hiding_tokens_leaves_the_others_losses_alone(small, name):
    model, examples = with_videos(small, name)
    scenes, tokens, lengths = batch_of(examples, 0, 1, 2)
    keep = length_mask(lengths, tokens.size(1)) & (torch.rand(tokens.shape) < 0.3)
    torch.testing.assert_close(model(scenes, tokens, lengths, keep)[0], model(scenes, tokens, lengths)[0] * keep)


@pytest.mark.parametrize("name", [*NEW, "vanilla", "xl", "xlrg", "mart"])
def test_each_learns_the_demo_and_writes_predictions(demo_data, name):
    settings = {"data": demo_data / "activitynet", "splits": ["test"], "device": "cpu"}
    run = train.train(load_config(f"activitynet_{name}", settings, demo=True), quiet=True)
    assert read_json(run.trained)["best_score"] > 50
    [sentences, *_] = read_json(run.predictions("test"))["results"].values()
    assert len(sentences) > 1 and ("timestamp" in sentences[0]) == (name != "memory_transformer")


def test_a_whole_video_comes_once_with_its_events_places(small):
    _, examples = with_videos(small, "pdvc")
    scenes, _, _ = batch_of(examples, 1, 0, 1)
    dataset = examples.dataset
    videos = WholeVideos.of(scenes)
    for n, item in enumerate(examples.items[[1, 0, 1]]):
        rows = scenes["features"][videos.first_rows[n] :][: videos.rows[n]]
        assert rows.tolist() == dataset.rows("features", item).tolist()
        assert scenes["spans"][videos.owners == n].tolist() == dataset.rows("spans", item).tolist()
        assert abs(scenes["seconds"][videos.first_events[n]] - 2 * len(rows)) <= 2  # the demo's rows last 2 seconds
    assert len(scenes["features"]) == videos.rows[:2].sum()


def test_sentences_join_into_a_paragraph_and_part_again():
    tokens = torch.tensor([[7, 8, FULL_STOP, EOS], [9, EOS, 0, 0], [6, 7, EOS, 0], [8, FULL_STOP, EOS, 0]])
    lengths = torch.tensor([4, 2, 3, 3])
    videos = WholeVideos.of({"events": torch.tensor([3, 1]), "videos": torch.ones(4, 2, dtype=torch.long)})
    targets, used = memory_transformer.joined(tokens, lengths, videos, 150)
    assert targets.tolist() == [[7, 8, FULL_STOP, 9, STOP, 6, 7, EOS], [8, FULL_STOP, EOS] + [PAD] * 5]
    assert used.sum(1).tolist() == [3, 2, 3, 3]
    assert MemoryTransformer.sentences(targets[0, :-1].tolist()) == [[7, 8, FULL_STOP], [9], [6, 7]]
    assert memory_transformer.joined(tokens, lengths, videos, 4).targets[0].tolist() == [7, 8, FULL_STOP, 9, EOS]


def test_a_paragraph_without_times_captions_the_whole_file(small):
    config = small("activitynet", model="memory_transformer", epochs=1)
    learner = TrainedModel.create(config, Dataset(config.data))
    learner.model.eval()
    learner.data = learner.data | {"arrays": ["features"]}
    rows = np.ones((200, Dataset(config.data).width("features")))
    [[found]] = caption.Trained(learner).describe([rows], fps=1)  # more windows than max_events_decoded
    assert (found["start"], found["end"]) == (0, 200)


def test_adv_inf_pools_an_event_to_ten_rows():
    short, long = adv_inf.pooled(torch.arange(1.0, 28)[:, None], torch.tensor([3, 24]))[..., 0].tolist()
    assert short == [1, 2, 3] + [0] * 7
    assert long == pytest.approx([4.5 + 2 * group for group in range(9)] + [24.5])


def test_adv_infs_false_sentences_and_paragraphs_differ_from_the_true():
    rng = random.Random(0)
    for length in range(2, 30):
        true = list(range(1, length + 1))
        shuffled, repeated = adv_inf.damaged(true, False, rng), adv_inf.damaged(true, True, rng)
        assert shuffled != true and sorted(shuffled) == true
        assert len(repeated) == length and (len(set(repeated)) < length) == (13 <= length <= 23)
        paragraph = [[n] * 9 for n in range(length)]
        assert all(a != b for a, b in zip(adv_inf.disordered(paragraph, False, [[99]], rng), paragraph, strict=True))


def test_adv_infs_judges_choose_among_its_draws():
    """The generator says the end, 1 or 2 with fixed chances, and the visual judge likes only one word."""
    model = AdvInf(4, 3, width=4, word_width=4, max_words=2, second_stage="discriminators").eval()
    scenes = {"features": torch.ones(1, 3), "rows": torch.tensor([1]), "events": torch.tensor([1])}
    model.generator.output.weight.data.zero_()
    model.generator.output.bias.data = adv_inf.TEMPERATURE * torch.tensor([0.2, 0.7, 0.1, 100]).log()
    mapped = model.generator.looks.mapped(model.streams(scenes))
    with torch.no_grad():
        found = [
            model._candidates(mapped, torch.zeros(1, 4), 2, 1, torch.Generator().manual_seed(n)) for n in range(300)
        ]
    seen = Counter(word for candidates in found for [word] in candidates.words.tolist())
    assert [seen[word] / 300 for word in range(4)] == pytest.approx([1 - 0.8**2, 1 - 0.3**2, 1 - 0.9**2, 0], abs=0.07)
    model.judges.visual.forward = lambda words, mapped: 5.0 * (words == 2).sum(1)
    assert model.generate(scenes, 1, 2) == [[1, 1]]
    assert model.generate(scenes, 1000, 2) == [[2, 2]]


@pytest.mark.parametrize("name", ["xl", "vanilla"])
def test_a_run_from_before_the_corrections_decodes_as_it_did_and_is_not_reused(name):
    """The first release stored these, and decoded them with noise on the weights, so that every part matters."""
    stored = ROOT / "tests/stored/7ed8e01"
    dataset = Dataset(stored / "video/data")
    run = Run(shutil.copytree(stored / name, name))
    decoding.decode(run, dataset, ["test"], "cpu")
    assert read_json(run.predictions("test")) == read_json(stored / name / "predictions.json")

    def losses(learner):
        examples = learner.examples(learner.features(dataset), dataset.split("test"))
        return learner.token_losses(examples, np.arange(len(examples.lengths))).sum(1)

    old = TrainedModel.load(run, "cpu")
    then = json.loads((stored / name / "losses.json").read_text())
    assert losses(old) == pytest.approx(then, abs=2e-5)
    new = TrainedModel.create(replace(old.config, corrected=True), dataset)
    new.model.eval().load_state_dict(old.model.state_dict())
    assert losses(new) != pytest.approx(then, abs=2e-4)
    assert identity(run.config(), dataset) == read_json(run.folder / "identity.json")
    assert run_name(load_config(run.folder / "config.yaml"), dataset) != run_name(run.config(), dataset)


def test_max_words_counts_as_a_setting_of_every_model(small):
    config = small(max_words=3)
    assert effective(config, Dataset(config.data)).max_words == 3


@pytest.mark.parametrize("name", ["vltint", "gvd"])
def test_a_speech_bag_marks_the_commonest_words_that_were_said(small, name, tmp_path):
    config = small("youcook2_speech", model=name, speech_bag=12, epochs=1, noise="ramp")
    dataset = Dataset(config.data)
    learner = TrainedModel.load(train.train(config, quiet=True), "cpu")
    commonest = dataset.frequent_words(dataset.training_items(config), config.min_count)[:12]
    said = [{dataset.words[i] for i in row if i >= 0} for row in dataset.arrays["scene_words"][:20]]
    rows = learner.features(dataset).get("features", np.arange(20))
    assert (rows > 0).tolist() == [[word in words for word in commonest] for words in said] and rows.any()
    (tmp_path / "a.vtt").write_text(f"WEBVTT\n\n00:00.000 --> 00:04.000\n{' '.join(commonest)}\n")
    assert len(caption.Trained(learner).describe([tmp_path / "a.vtt"])[0]) == 1
    with pytest.raises(UserError, match="speech alone"):
        train.train(small("activitynet", speech_bag=12))


@pytest.mark.parametrize("name", ["vltint", "vanilla", *NEW])
def test_the_output_can_start_at_the_tokens_frequencies(small, name):
    config = small("activitynet", model=name, unigram_bias=True)
    dataset = Dataset(config.data)
    learner = TrainedModel.create(config, dataset)
    examples = learner.examples(learner.features(dataset), dataset.training_items(config), training=True)
    tokens = examples.tokens[length_mask(torch.from_numpy(examples.lengths)).numpy()]
    counts = 1 + np.bincount(tokens, minlength=len(learner.vocabulary))
    shares = [weight.exp().tolist() for weight in learner.model.state_dict().values() if weight.dim() == 1]
    assert pytest.approx((counts / counts.sum()).tolist(), rel=1e-5) in shares
