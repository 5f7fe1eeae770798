import numpy as np
import plain
import pytest
import torch
from helpers import DEVICES
from torch.nn.utils.rnn import pad_sequence

from easyfirst.flat.models import EMA, EOS, VLTinT

SIZES = {"feature_width": 16, "people_width": 16, "width": 24, "layers": 2, "heads": 3, "word_width": 12}


def collate(videos, device="cpu"):
    """A batch from a list of videos, each a list of events in the golden file's terms."""
    events = [event for video in videos for event in video]
    names = {"features": "environment"} | {
        n: n for n in ("people", "people_per_row", "scene_words", "sentence_vectors")
    }
    scenes = {ours: torch.cat([e[theirs] for e in events]) for ours, theirs in names.items() if theirs in events[0]}
    scenes = {name: x.to(device) if x.is_floating_point() else x for name, x in scenes.items()}
    scenes["rows"] = torch.tensor([len(event["environment"]) for event in events])
    scenes["events"] = torch.tensor([len(video) for video in videos])
    captions = [torch.cat([event["caption"], torch.tensor([EOS])]) for event in events]
    return scenes, pad_sequence(captions, batch_first=True), torch.tensor([len(caption) for caption in captions])


def random_videos(counts=(3, 1, 4), most_rows=9):
    def event():
        rows = int(torch.randint(1, most_rows + 1, ()))
        people, words = torch.randint(0, 6, (rows,)), torch.randint(6, 40, (rows, 5))
        words[0, int(torch.randint(0, 5, ())) :] = -1
        return {
            "environment": torch.randn(rows, 16),
            "people_per_row": people,
            "people": torch.randn(int(people.sum()), 16),
            "scene_words": words,
            "sentence_vectors": torch.randn(1, 8),
            "caption": torch.randint(7, 16, (int(torch.randint(2, 12, ())),)),
        }

    return [[event() for _ in range(count)] for count in counts]


def lively(model):
    """Weights large enough that every input matters, and that sentences end at different times."""
    with torch.no_grad():
        for name, weight in model.named_parameters():
            weight.normal_(1.0 if "norm" in name and "weight" in name else 0.0, 0.25)
    return model.eval()


def small_vltint(**options):
    model = lively(VLTinT(40, sentence_width=8, video_slots=12, **SIZES, **options))
    model.head.out.bias.data[:EOS] = -50
    return model


def ending_at_various_times(model, scenes):
    """Raise the end token's score until the captions differ in length, so that decoding must handle padding."""
    for _ in range(100):
        captions = model.eval().generate(scenes)
        if len({len(caption) for caption in captions}) > 2:
            return captions
        model.head.out.bias.data[EOS] += 0.1
    raise AssertionError("the captions never differed in length")


def test_parameter_count_at_the_papers_size():
    with torch.device("meta"):
        assert sum(weight.numel() for weight in VLTinT(10655).parameters()) == 67_843_744


@pytest.mark.parametrize("mish", [False, True])
@pytest.mark.parametrize("chosen", [[0, 1], [0], [1]])
def test_matches_the_released_program(shared, mish, chosen):
    golden = {name: torch.from_numpy(x) for name, x in np.load(shared / "golden/vltint_small.npz").items()}

    def under(prefix):
        return {name.removeprefix(prefix): x for name, x in golden.items() if name.startswith(prefix)}

    model = VLTinT(40, sentence_width=0, mish=mish, **SIZES).eval()
    model.load_state_dict({name.replace("layer", "layers."): x for name, x in under("weights.").items()})
    videos = [[under(f"video{v}.event{e}.") for e in range(3)] for v in chosen]
    events, suffix = [event for video in videos for event in video], "_mish" * mish
    scenes, tokens, lengths = collate(videos)
    logits, _ = model.predict(scenes, tokens, lengths, tokens > 0)
    torch.testing.assert_close(logits, torch.cat([event["logits" + suffix] for event in events]), atol=1e-4, rtol=0)
    assert model.generate(scenes) == [event["greedy" + suffix].tolist() for event in events]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("options", [{}, {"mish": True, "share_word_dropout": False}, {"hard_selection": True}])
def test_loss_gradients_and_captions_equal_the_plain_version(options, device):
    model = small_vltint(dropout=0.0, **options).to(device).train()
    scenes, tokens, lengths = collate(random_videos(), device)
    losses, vl = model(scenes, tokens, lengths)
    events = plain.pad_events(model, scenes, tokens, lengths)
    ours, theirs = losses.sum() / lengths.sum() + vl, plain.vltint_loss(model, events, scenes["sentence_vectors"])
    assert vl > 0
    torch.testing.assert_close(ours, theirs)
    weights = list(model.parameters())
    torch.testing.assert_close(
        torch.autograd.grad(ours, weights), torch.autograd.grad(theirs, weights), atol=1e-4, rtol=1e-3
    )
    captions = ending_at_various_times(model, scenes)
    assert captions == plain.vltint_greedy(model, events)


def test_hard_selection_changes_the_result():
    soft, hard, batch = small_vltint(), small_vltint(hard_selection=True), collate(random_videos())
    hard.load_state_dict(soft.state_dict())
    assert not torch.allclose(soft.score(*batch), hard.score(*batch), atol=1e-3)


def test_environment_alone_trains_every_weight():
    model = VLTinT(40, **SIZES | {"people_width": 0}, scene_words=False, sentence_width=0)
    scenes, tokens, lengths = collate(random_videos())
    losses, auxiliary = model({name: scenes[name] for name in ("features", "rows", "events")}, tokens, lengths)
    losses.sum().backward()
    assert auxiliary == 0 and model.people_pool is None and model.words_pool is None
    assert all(weight.grad is not None for weight in model.parameters())


def test_videos_without_anyone_need_no_people_arrays():
    model, (scenes, *text) = small_vltint(), collate(random_videos())
    scenes["people"], scenes["people_per_row"] = scenes["people"][:0], 0 * scenes["people_per_row"]
    without = {name: x for name, x in scenes.items() if not name.startswith("people")}
    torch.testing.assert_close(model.score(without, *text), model.score(scenes, *text))


def test_mish_replaces_every_relu_and_gelu():
    kinds = {type(module) for module in small_vltint(mish=True).modules()}
    assert torch.nn.Mish in kinds and not kinds & {torch.nn.ReLU, torch.nn.GELU}


@pytest.mark.parametrize("options", [{}, {"hard_selection": True}, {"memory_events": 2}])
def test_the_speed_ups_equal_the_plain_form(options):
    fast, slow = small_vltint(**options), small_vltint(plain=True, **options)
    slow.load_state_dict(fast.state_dict())
    scenes, tokens, lengths = collate(random_videos())
    keep = (tokens > 0) & (torch.rand(tokens.shape) < 0.5)
    results = []
    for model in (fast, slow):
        losses, vl = model(scenes, tokens, lengths, keep)
        gradients = torch.autograd.grad(losses.sum() + vl, list(model.parameters()))
        results.append((losses, vl, gradients, model.encode(scenes)))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-3)
    assert fast.generate(scenes) == slow.generate(scenes)


def test_average_follows_its_decay():
    model = small_vltint()
    average, expected = EMA(model, decay=0.5), model.vl_scale.item()
    for step in range(12):
        model.vl_scale.data += 1
        average.update(step)
        decay = min(0.5, (1 + step) / (10 + step))
        expected = decay * expected + (1 - decay) * model.vl_scale.item()
    assert average.model.vl_scale.item() == pytest.approx(expected, rel=1e-5)
