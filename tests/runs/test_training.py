import json
import signal
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from helpers import DEVICES, ROOT, run

import train
from easyfirst import cpu
from easyfirst.data.batches import Features, prefetched
from easyfirst.data.dataset import Dataset
from easyfirst.errors import UserError
from easyfirst.flat.curricula import Curriculum
from easyfirst.flat.models import RecurrentCaptioner
from easyfirst.runs import catalogue
from easyfirst.runs.checkpoints import load_checkpoint
from easyfirst.runs.folder import Run
from easyfirst.runs.names import run_name
from easyfirst.study.table_specs import presets
from train import Trainer, learning_rate

DATASETS = {"image": "images", "pose": "poses", "video": "activitynet"}
TRAINED = [name for name, (kind, _) in catalogue.MODELS.items() if kind.learns]
OWN_LAYERS = [name for name in TRAINED if name != "language_model"]  # whose steps are another library's


def demo_dataset(model):
    kind, reads = catalogue.MODELS[model]
    return "youcook2_speech" if kind.reads_speech else DATASETS[reads]


def trainer(config):
    return Trainer(config, Dataset(config.data))


def same_weights(first, second):
    return all(torch.equal(first[name], second[name]) for name in first)


def test_equal_word_weights_train_exactly_as_vanilla(small):
    weights = []
    for word_level in (False, True):
        t = trainer(small())
        if word_level:
            equal = t.examples.tokens * 0 + 2.5
            t.curriculum = Curriculum(
                t.examples.lengths, 10, items=t.examples.owners, per_item=5, difficulty=equal, soft=True, switch=7
            )
        t.advance(14, [])
        weights.append(t.model.state_dict())
    assert same_weights(*weights)


@pytest.mark.parametrize("model", TRAINED)
def test_every_curriculum_trains_every_model(model, small, request):
    base = small(
        demo_dataset(model),
        model=model,
        epochs=2,
        stage1_epochs=1,
        video_slots=8,
        neighbour_vectors="features",
    )
    if model == "language_model":
        base = replace(
            base, language_model=str(request.getfixturevalue("language_models")["gpt2"]), subset=10, max_length=2
        )
    train.train(base.vanilla(), quiet=True)  # the teacher
    choices = [values for name, values in presets().items() if name not in ("linear", "root", "mish", "dependence")]
    choices += [] if model == "text" or "video" in catalogue.MODELS[model] else [{"difficulty": "dependence"}]
    choices += [{"difficulty": "concreteness", "selection": "stress"}]
    choices += [{"difficulty": "concreteness", "pacing": "root", "noise": "ramp", "dropout_ramp": True}]
    results = []
    for values in [{}, *choices]:
        t = trainer(replace(base, **values))
        t.advance(t.steps, [])
        results.append(tuple(t.progress.unlogged))
    unmoved = 2 * (model == "text")  # noise cannot reach a model that ignores the scene
    assert len(set(results)) == len(results) - unmoved


@pytest.mark.parametrize("model", OWN_LAYERS)
def test_a_step_never_reads_from_the_device(model, small):
    """A meta tensor has no values, so any step that would wait for a GPU fails on it, as does a stray CPU tensor."""
    config = small(demo_dataset(model), model=model, difficulty="self_paced", noise="fixed", stage1_epochs=5.9)
    t = trainer(replace(config, hard_selection=True, clip_value=0, clip_norm=0, ema=0))
    t.device = t.examples.features.device = torch.device("meta")
    t.examples.features.scaling = None
    t.model.to("meta")
    t.optimiser = torch.optim.SGD(t.model.parameters())
    step = 5 * t.curriculum.steps_per_epoch  # with scheduled sampling
    assert t.update(step, t.batch(step)).is_meta and all(weight.grad.is_meta for weight in t.model.parameters())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("model", OWN_LAYERS)
def test_bf16_rounds_the_loss_and_gradients_but_keeps_them_close(model, device, small, monkeypatch):
    monkeypatch.setattr(cpu.Processor, "has_bf16", True)  # any processor can imitate it
    config = small(demo_dataset(model), model=model, dropout=0, device=device, clip_value=0, clip_norm=0)
    losses, gradients = [], []
    for precision in ("float32", "bf16"):
        t = trainer(replace(config, precision=precision))
        losses.append(t.update(0, t.batch(0)).item())
        gradients.append(torch.cat([weight.grad.flatten() for weight in t.model.parameters()]))
    assert losses[0] == pytest.approx(losses[1], rel=0.02)
    assert 1e-4 < (gradients[0] - gradients[1]).norm() / gradients[0].norm() < 0.15


def test_resident_and_prefetched_batches_equal_mapped_ones(small):
    t = trainer(small("activitynet"))
    mapped = [t.batch(step) for step in range(5)]
    for name in ("features", "people", "sentence_vectors"):
        t.examples.features.keep_on_device(name)
    torch.testing.assert_close(list(prefetched(t.batch, range(5), 2)), mapped, atol=0, rtol=0)


@pytest.mark.parametrize("dataset", ["activitynet", "images"])
def test_measured_noise_and_dropout_follow_the_ramps_and_vanish_in_evaluation(dataset, small):
    t = trainer(
        small(
            dataset,
            epochs=50,
            noise="ramp",
            noise_units="absolute",
            dropout_ramp=True,
            dropout_max=0.25,
            width=128,
            subset=32,
            batch_size=32,
        )
    )
    seen, dropped = [], []
    t.model.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    layers = [module for module in t.model.modules() if isinstance(module, torch.nn.Dropout)]
    for layer in layers:
        layer.register_forward_hook(lambda _, x, y: dropped.append((y == 0)[x[0] != 0].flatten()))
    for epoch, sigma, delta in [(0, 0, 0), (5, 0.06, 0.25 * 0.2**0.5), (25, 0.3, 0.25), (40, 0.3, 0.25)]:
        dropped.clear()
        t.update(epoch, t.batch(epoch))  # an epoch is one step here
        for name, clean in t.batch(epoch)[0].items():
            assert (seen[-1][name] - clean).float().std() == pytest.approx(
                sigma * (name in ("features", "people")), rel=0.08
            )
        assert torch.cat(dropped).float().mean() == pytest.approx(delta, abs=0.01)
        assert all(layer.p == pytest.approx(delta) for layer in layers)
    dropped.clear()
    t.model.eval()
    scores = [t.learner.token_losses(t.val, t.val.distinct_scenes) for _ in range(2)]
    assert (scores[0] == scores[1]).all() and not torch.cat(dropped).any()


def test_relative_noise_and_standardising_use_the_features_deviation(small):
    t = trainer(small(subset=0, noise="fixed"))
    rows = t.examples.rows(t.examples.distinct_scenes)[0]
    assert t.curriculum.noise(0) == pytest.approx(0.3 * t.examples.dataset.arrays["features"][rows].std(), rel=1e-3)
    scaling = trainer(small(subset=0, standardise=True)).learner.scaling
    x = Features(t.examples.dataset, torch.device("cpu"), scaling).get("features", rows)
    assert x.mean(0).abs().max() < 1e-4 and x.std() == pytest.approx(1, rel=1e-3)


def test_learning_rate_schedules(small):
    assert [learning_rate(small(lr=1, lr_decay=0.8), step, 10) for step in (0, 29, 30, 60)] == pytest.approx(
        [1, 1, 0.8, 0.64]
    )
    config = small(lr=1, lr_schedule="linear", warmup=0.1, epochs=50)
    assert [learning_rate(config, step, 100) for step in (0, 250, 500, 2750, 4999)] == pytest.approx(
        [0, 0.5, 1, 0.5, 0], abs=0.002
    )
    assert [learning_rate(replace(config, lr_schedule="cosine"), step, 100) for step in (250, 500, 2000, 4999)] == (
        pytest.approx([0.5, 1, 0.75, 0], abs=0.002)
    )


def test_no_checkpoint_is_chosen_and_no_patience_spent_in_stage_one(small, monkeypatch):
    scores = iter([9, 8, 7, 1, 2, 1, 1, 5])
    monkeypatch.setattr("train.Validator.__call__", lambda *_: ({"cider": next(scores)}, torch.zeros(2, 6)))
    done = train.train(small(difficulty="norms", epochs=10, stage1_epochs=3, patience=2), quiet=True)
    summary = json.loads(done.trained.read_text())
    assert (summary["best_step"], summary["step"], summary["sentences"]) == (5 * 4, 7 * 4, 3 * 400 + 4 * 200)


def test_patience_can_count_from_the_ramps_peak(small, monkeypatch):
    scores = iter(range(20, 0, -1))
    monkeypatch.setattr("train.Validator.__call__", lambda *_: ({"cider": next(scores)}, torch.zeros(2, 6)))
    done = train.train(small(epochs=12, patience=2, patience_from_peak=True), quiet=True)
    assert json.loads(done.trained.read_text())["step"] == (6 + 2) * 4


SIGNAL_AT_STEP = """
import signal, sys
sys.path.insert(0, sys.argv.pop(1))
import train

number, update = int(sys.argv.pop(1)), train.Trainer.update

def update_then_signal(self, step, batch):
    if step == 21:
        signal.raise_signal(number)
    return update(self, step, batch)

train.Trainer.update = update_then_signal
train.run_command(train.main)
"""


@pytest.mark.parametrize(("dataset", "stop"), [("images", signal.SIGKILL), ("activitynet", signal.SIGTERM)])
def test_a_stopped_run_resumes_to_the_same_weights(dataset, stop, small):
    config = small(dataset, difficulty="concreteness", noise="ramp", dropout_ramp=True, epochs=40, threads=1)
    unbroken = train.train(replace(config, out="unbroken"), quiet=True)
    arguments = [
        "--config",
        unbroken.folder / "config.yaml",
        "out=broken",
        f"checkpoint_seconds={0 if stop == signal.SIGKILL else 999}",
    ]
    broken = Run("broken")
    done = subprocess.run([sys.executable, "-c", SIGNAL_AT_STEP, ROOT, str(int(stop)), *arguments], capture_output=True)
    assert done.returncode == (-stop if stop == signal.SIGKILL else 128 + stop), done.stderr
    per_epoch = config.steps_per_epoch(config.subset)
    saved = 21 // per_epoch * per_epoch if stop == signal.SIGKILL else 22  # the last timed save, or that very step
    assert load_checkpoint(broken.last)["progress"]["step"] == saved
    train.train(replace(config, out="broken"), quiet=True)
    for name in ("last", "best"):
        assert same_weights(*(load_checkpoint(getattr(r, name))["weights"] for r in (broken, unbroken)))
    assert broken.log.read_text() == unbroken.log.read_text()


def test_nan_stops_with_its_step_and_keeps_the_last_good_checkpoint(small, monkeypatch):
    config, batch = small(checkpoint_seconds=0, out="run"), Trainer.batch

    def poisoned(self, step):
        made = batch(self, step)
        made[0]["features"] *= float("nan") if step == 9 else 1
        return made

    monkeypatch.setattr(Trainer, "batch", poisoned)
    with pytest.raises(UserError, match="at step 10"):
        train.train(config, quiet=True)
    saved = load_checkpoint(Run("run").last)
    assert saved["progress"]["step"] == 8 and all(weight.isfinite().all() for weight in saved["weights"].values())


def test_identity_follows_settings_and_content_but_not_places(small, tmp_path, demo_data):
    config, dataset = small(difficulty="norms"), Dataset(demo_data / "images")
    (tmp_path / "same.txt").write_bytes((demo_data / "norms.txt").read_bytes())
    (tmp_path / "other.txt").write_text("Word,Conc.M\ndog,5\n")
    same = [{}, {"norms": "same.txt"}, {"runs": "elsewhere", "threads": 3}, {"noise_max": 0.1}]
    different = [{"norms": "other.txt"}, {"seed": 1}, {"lr": 0.1}, {"reverse": True}]
    names = [run_name(replace(config, **values), dataset) for values in same + different]
    assert len(set(names[:4])) == 1 and len(set(names)) == 5
    assert run_name(config, Dataset(demo_data / "poses")) != names[0]


def test_a_changed_config_never_takes_over_a_folder(small):
    train.train(small(out="run", epochs=1), quiet=True)
    with pytest.raises(UserError, match="another epochs"):
        train.train(small(out="run", epochs=2), quiet=True)


def test_teachers_and_their_losses_are_computed_once(small, tmp_path):
    for values in ({}, {"level": "sentence"}, {"teacher": "held"}):
        train.train(small(difficulty="loss", epochs=1, **values), quiet=True)
    teachers = sorted(
        json.loads(path.read_text())["log"][0]["items"] for path in tmp_path.glob("runs/*/lstm-seed*/training.json")
    )
    assert teachers == [40, 160] and len(list(tmp_path.glob("runs/*/cache/losses-*.npy"))) == 2


def test_retrieval_scores_each_splits_pairs_once(small, monkeypatch):
    scored, score_pairs = [], RecurrentCaptioner.score_pairs

    def counting(model, vectors, *text):
        scored.append(len(vectors))
        return score_pairs(model, vectors, *text)

    monkeypatch.setattr(RecurrentCaptioner, "score_pairs", counting)
    config = small("poses", epochs=1, retrieval=True, splits=("val", "test"))
    done, dataset = train.train(config, quiet=True), Dataset(config.data)
    ranked = [len(json.loads(done.measures(split).read_text())["items"]["mean_rank"]) for split in ("val", "test")]
    assert scored == ranked == [len(dataset.split(split)) for split in ("val", "test")]


def test_subsets_nest_and_the_held_out_set_is_disjoint(small, demo_data):
    dataset = Dataset(demo_data / "images")
    forty, most, held, reseeded = (
        set(dataset.training_items(small(**values)))
        for values in ({}, {"subset": 320}, {"subset": 0, "held_out": True}, {"subset_seed": 1})
    )
    assert forty < most and not most & held and most | held == set(dataset.split("train")) and forty != reseeded


def test_a_pickle_in_a_checkpoint_is_refused(tmp_path):
    torch.save({"format": 1, "payload": replace}, "best.pt")
    with pytest.raises(UserError, match="more than tensors"):
        load_checkpoint(tmp_path / "best.pt")


def test_word_vectors_start_the_word_table(small, tmp_path):
    (tmp_path / "glove.txt").write_text("2 4\ndog 1 2 3 4\nzebra 0 0 0 0\n")
    t = trainer(small("activitynet", word_vectors="glove.txt", word_width=4, subset=0))
    assert t.model.word_table.weight[t.learner.vocabulary.index["dog"]].tolist() == [1, 2, 3, 4]


def test_the_named_command_without_data_says_what_to_get():
    message = run("train.py", "--config", "configs/activitynet_clearvid.yaml", status=1).stderr
    assert len(message.splitlines()) <= 6 and all(
        part in message for part in ("--download", "prepare_data.py", "--demo")
    )


def test_the_named_command_learns_from_the_demo_and_survives_without_java(tmp_path, no_java):
    shown = run("train.py", "--config", "configs/activitynet_clearvid.yaml", "--demo", "out=run", "threads=1").stdout
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert (
        metrics["test"]["cider"] > 120 and metrics["demo"] and "test (demo)" in shown
    )  # one fixed sentence gets about 40
    assert metrics["test"]["meteor"] is None and "Java" in metrics["missing"]["test"]["meteor_mart"]
    again = json.loads(run("evaluate.py", "--run=run", "--json").stdout)
    assert again["cider"] == metrics["test"]["cider"] and again["split"] == "test"
