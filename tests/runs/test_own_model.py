"""A user's own model, and everyday needs: fine-tuning, more epochs, grids, Python and TensorBoard."""

import csv
import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ROOT, dump, run

import easyfirst
import train
from easyfirst.config import Config, checked, load_config, parse_overrides
from easyfirst.data.dataset import Dataset
from easyfirst.errors import UserError
from easyfirst.runs import idle
from easyfirst.runs.checkpoints import load_checkpoint
from easyfirst.runs.extension import extended
from easyfirst.runs.trained_model import TrainedModel
from easyfirst.study import grids, table_specs

GATED = "examples.my_model:Gated"
MINE = """
from pathlib import Path
from torch import nn
from easyfirst import SimpleCaptioner
from easyfirst.flat.models.parts import SCALE

Path("imported").touch()

class Net(SimpleCaptioner):
    reads = "video"

    def __init__(self, vocab_size, feature_width, hidden, sizes=(), label="x"):
        super().__init__()
        assert (hidden, sizes, label) == (12, [1, 2], "7")
        self.image = nn.Linear(feature_width, hidden)
        self.embedding = nn.Embedding(vocab_size, hidden)
        self.output = nn.Linear(hidden, vocab_size)

    def logits(self, features, words):
        return self.output((self.embedding(words) + SCALE * self.image(features.amax(1))[:, None]).tanh())
"""


def test_a_model_in_a_package_named_like_ours_sweeps_and_never_runs_unasked(demo_data, no_java):
    Path("models").mkdir()
    Path("models/net.py").write_text(MINE)
    Path("models/parts.py").write_text("SCALE = 1\n")
    settings = {"base": "activitynet_vltint", "model": "models.net:Net", "model_args": {"hidden": 3, "sizes": [1, 2]}}
    dump(Path("mine.yaml"), settings | {"data": str(demo_data / "activitynet"), "subset": 8, "epochs": 2, "lr": 0.01})
    sweep = ["sweep.py", "--config=mine.yaml", "--compare", "noise", "--seeds=1", "--jobs=1"]
    sweep += ["model_args.hidden=12", "model_args={label: 7}"]
    run(*sweep)
    rows = list(csv.DictReader(Path("results/demo/compare_mine.csv").read_text().splitlines()))
    assert [row["cider_mart_n"] for row in rows] == ["1"] * 4
    Path("models/parts.py").write_text("SCALE = 2\n")
    assert "models.net:Net changed since" in run(*sweep, "--no-train").stderr

    folder = next(Path("runs").glob("*/Net-*"))
    np.save("clip.npy", np.ones((30, Dataset(demo_data / "activitynet").width("features")), np.float32))
    (folder / "measures_val.json").unlink(missing_ok=True)
    Path("imported").unlink()
    assert "--model" in run("caption.py", "--run", folder, "clip.npy", status=1).stderr
    assert "--model" in run("evaluate.py", "--run", folder, "--split=val", status=1).stderr
    assert "model=" in run("train.py", "--extend", folder, "epochs=3", status=1).stderr
    assert not Path("imported").exists()
    assert "cider" in run("evaluate.py", "--run", folder, "--split=val", "--model=models.net:Net").stdout


def test_the_example_model_learns_and_captions_from_python(small):
    config = small(model=GATED, subset=0, epochs=4, width=32, beam=3, splits=["val"], **{"model_args.depth": 2})
    trained = train.train(config, quiet=True)
    assert json.loads(trained.trained.read_text())["best_score"] > 50
    dataset = Dataset(config.data)
    features = np.array(dataset.arrays["features"][dataset.split("val")[:5]])
    stored = [entry["caption"] for entry in json.loads(trained.predictions("val").read_text())[:5]]
    captioner = easyfirst.load(trained.folder, model=GATED)
    assert captioner.learner.model.decoder.num_layers == 2 and len(set(stored)) > 1
    np.save("one.npy", features[1])
    assert captioner.caption(features) == stored
    assert captioner.caption(["one.npy", torch.tensor(features[0]), "one.npy"]) == [stored[1], stored[0], stored[1]]
    assert captioner(features[2]) == stored[2]
    with pytest.raises(UserError, match="numbers a row"):
        captioner(features[0, :3])


def test_loading_leaves_a_users_own_models_and_evaluate_alone():
    for name in ("models", "evaluate", "experiment"):
        Path(f"{name}.py").write_text("MINE = True\n")
    program = f"""
import models, easyfirst
captioner = easyfirst.load({str(ROOT / "tests/stored/7ed8e01/image/run")!r})
import evaluate, experiment, models as again
assert again is models and models.MINE and evaluate.MINE and experiment.MINE
assert isinstance(captioner.learner.model, easyfirst.Captioner)
"""
    subprocess.run([sys.executable, "-c", program], env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"model": "absent.module:Net"}, "No module named 'absent'"),
        ({"model": "examples/my_model.py:Gated"}, "must name a module and a class"),
        ({"model": "examples.my_model:Gatd"}, "Did you mean 'Gated'"),
        ({"model": "pathlib:Path"}, "must be a subclass"),
        ({"model": GATED, "model_args.dept": 2}, "'dept'. It takes vocab_size"),
        ({"model": GATED, "retrieval": True}, "RecurrentCaptioner"),
        ({"start_from": "absent"}, "does not exist"),
    ],
)
def test_mistakes_are_refused_before_training(small, overrides, message):
    with pytest.raises(UserError, match=message):
        train.train(small(**overrides))
    assert not list(Path().glob("runs/*/*"))


def test_free_arguments_keep_their_types_and_are_part_of_a_runs_identity():
    given = parse_overrides(["model_args.rate=1e-3", "model_args={Deep: true, sizes: [1, 2], name: a b, x: null}"])
    config = Config.of(given)
    arguments = {"rate": 0.001, "Deep": True, "sizes": [1, 2], "name": "a b", "x": None}
    assert config.settings() == {"model_args": arguments}
    assert Config.of(checked(config.plain(), "")) == config


@pytest.mark.parametrize(
    ("dataset", "model"),
    [("images", "lstm"), ("poses", "gru"), ("youcook2_speech", "speech_vltint"), ("images", "gpt2")],
)
def test_fine_tuning_starts_from_each_words_own_weights(small, request, dataset, model):
    options = {"model": model, "epochs": 8, "validate_steps": 99, "subset": 8, "min_count": 1}
    if model == "gpt2":
        options |= {"model": "language_model", "language_model": request.getfixturevalue("language_models")["gpt2"]}
    first = train.train(small(dataset, **options), quiet=True)
    config = small(dataset, **options | {"subset": 30, "subset_seed": 5, "seed": 3, "start_from": first.folder})
    data = Dataset(config.data)
    old, new = TrainedModel.load(first, "cpu"), TrainedModel.create(config, data)
    assert set(old.vocabulary.tokens[:20]) < set(new.vocabulary.tokens) and len(new.vocabulary) > len(old.vocabulary)
    if model != "gpt2":
        known = [token for token in old.vocabulary.tokens if token in new.vocabulary.index]
        table = "word_table.weight" if model == "speech_vltint" else "output.weight"
        rows = [learner.model.state_dict()[table][learner.vocabulary.encode(known)] for learner in (old, new)]
        assert torch.equal(*rows) and old.vocabulary.encode(known) != new.vocabulary.encode(known)

    def loss(learner):
        learner.model.eval()
        examples = learner.examples(learner.features(data), data.training_items(old.config), training=True)
        return learner.token_losses(examples, np.arange(len(examples.lengths))).sum()

    untrained = TrainedModel.create(replace(config, start_from=""), data)
    assert abs(loss(new) - loss(old)) < 0.5 * (loss(untrained) - loss(old))
    with pytest.raises(UserError, match="width=16|prefix_length=2"):
        TrainedModel.create(replace(config, width=24, prefix_length=3), data)


def test_fine_tuning_on_other_features_says_which_layer_starts_afresh(small, prepare, capsys):
    first = train.train(small(epochs=1), quiet=True)
    rows = [{"id": n, "file": f"{n}.npy", "caption": "a new thing", "split": "train"} for n in range(4)]
    for row in rows:
        np.save(row["file"], np.random.default_rng(row["id"]).random(7))
    Path("manifest.jsonl").write_text("\n".join(map(json.dumps, rows)))
    config = small(epochs=1, subset=0, held_out_after=0, data=prepare("manifest", "manifest.jsonl").folder)
    tuned = train.train(replace(config, start_from=str(first.best)), quiet=True)
    assert "start afresh: image.weight." in capsys.readouterr().err
    assert {"thing", *TrainedModel.load(first, "cpu").vocabulary.tokens} < {
        *TrainedModel.load(tuned, "cpu").vocabulary.tokens
    }


def test_an_extended_run_ends_with_the_weights_of_one_that_was_long_from_the_start(small):
    options = {"difficulty": "concreteness", "noise": "ramp", "dropout_ramp": True}
    short = train.train(small(epochs=4, out="short", **options), quiet=True)
    before = {file: file.read_bytes() for file in short.folder.iterdir()}
    middle = train.train(extended(short, {"epochs": 5}), quiet=True, shorter=short)
    longer = train.train(extended(middle, {"epochs": 7}), quiet=True)
    whole = train.train(small(epochs=7, stage1_epochs=4 / 6, ramp_epochs=2, **options), quiet=True)
    ours, theirs = (load_checkpoint(each.last) for each in (longer, whole))
    assert ours["progress"]["log"] == theirs["progress"]["log"]
    assert all(torch.equal(ours["weights"][name], weight) for name, weight in theirs["weights"].items())
    assert before == {file: file.read_bytes() for file in short.folder.iterdir()}
    assert len(list(Path("runs").glob("*/lstm*"))) == 3
    for overrides, message in (({"epochs": 4}, "more epochs"), ({"epochs": 9, "lr": 0.5}, "start_from")):
        with pytest.raises(UserError, match=message):
            extended(short, overrides)


def test_the_command_extends_a_run_with_a_teacher_and_logs_for_tensorboard(small, no_java):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    short = train.train(small(epochs=2, difficulty="loss"), quiet=True)
    run("train.py", "--extend", short.folder, "epochs=3", "tensorboard=true", "out=longer")
    assert len(list(Path("runs").glob("*/lstm*"))) == 2
    log = [json.loads(line) for line in Path("longer/log.jsonl").read_text().splitlines()]
    board = events.EventAccumulator("longer/tensorboard").Reload()
    losses = {entry["step"]: entry["loss"] for entry in log if "loss" in entry}
    assert [event.step for event in board.Scalars("train/loss")] == [4, 8, 12] == list(losses)
    assert [event.value for event in board.Scalars("train/loss")] == pytest.approx(list(losses.values()))
    assert len(board.Scalars("val/cider")) == 3


def test_a_grid_in_compare_tunes_vanilla_as_hard_as_the_curriculum():
    others, axes = grids.from_command_line(["lr=0.1,0.2", "easy_share=[0.3, 0.6]", "splits=val,test", "data=a,b"])
    assert others == ["splits=val,test", "data=a,b"]
    spec = table_specs.comparison("coco_vanilla", load_config("coco_vanilla"), "image", ["concreteness"], axes)
    rows = {row["name"]: row for row in spec["rows"]}
    assert len(rows) == 2 * (1 + 3 * 2) and len(spec["claims"]) == 12
    assert (
        rows["concreteness, reversed, lr=0.2, easy_share=0.3"]["set"].items() >= {"lr": 0.2, "easy_share": 0.3}.items()
    )
    for claim in spec["claims"]:
        assert claim["against"] == f"vanilla, lr={rows[claim['row']]['set']['lr']}"
        assert table_specs.baselines(spec["rows"], spec["baseline"])[claim["row"]] == claim["against"]


def test_lists_in_a_table_make_rows_whose_claims_pair_equal_values(demo_data, no_java):
    Path("grid.yaml").write_text(
        "config: activitynet_vltint\nset: {subset: 8, epochs: 1, width: 16}\nmetrics: [cider_mart]\nrows:\n"
        "  - {name: Plain, set: {lr: [0.01, 0.001]}}\n  - {name: Mish, use: mish, set: {lr: [0.01, 0.001]}}\n"
        "claims: [{claim: Mish helps, row: Mish}]\n"
    )
    run("sweep.py", "--tables", "grid.yaml", "--demo", "--jobs=1", "--split=val", f"data={demo_data / 'activitynet'}")
    claims = list(csv.DictReader(Path("results/demo/claims.csv").read_text().splitlines()))
    assert [(c["row"], c["against"]) for c in claims] == [(f"Mish, lr={x}", f"Plain, lr={x}") for x in (0.01, 0.001)]
    records = [json.loads(path.read_text()) for path in Path("results/demo/scores").iterdir()]
    assert len({(r["settings"]["lr"], r["settings"].get("mish")) for r in records if list(r["splits"]) == ["val"]}) == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["seed=1,2"], "Use `seeds`"),
        (["lr=0.1,0.10"], "a value twice"),
        (["lr=0.1,fast"], "must be a number"),
        ([f"{key}={','.join(map(str, range(1, 8)))}" for key in ("epochs", "beam", "layers")], "limit of 200"),
    ],
)
def test_a_bad_grid_is_refused(arguments, message):
    with pytest.raises(UserError, match=message):
        grids.from_command_line(arguments)


def test_free_arguments_do_nothing_for_our_own_models(small):
    config = small(**{"model_args.depth": 2})
    assert "a model of your own" in idle.idle_notices([(config, Dataset(config.data))], ["model_args.depth"])[0]


def test_defaults_that_the_config_replaces_are_named(small, capsys):
    config = small(model="baselines.every_step:EveryStepLSTM", width=24)
    TrainedModel.create(config, Dataset(config.data))
    assert "width=24 for 192" in capsys.readouterr().err
