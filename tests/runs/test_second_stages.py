"""Self-critical training on every model, Adv-inf's discriminators, and how a second stage follows its first."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import torch
from easyfirst.runs.catalogue import MODELS, entry

import sweep
import train
from easyfirst.config import FLOOR
from easyfirst.data.dataset import Dataset
from easyfirst.errors import Stopped, UserError
from easyfirst.flat.baselines import AdvInf
from easyfirst.io import read_json
from easyfirst.runs.checkpoints import load_checkpoint
from easyfirst.runs.folder import Run
from easyfirst.runs.trained_model import TrainedModel
from easyfirst.study.plans import Plan
from easyfirst.study.stored import store_scores
from easyfirst.study.workers import Job, run_jobs

DATA = {"image": "images", "pose": "poses", "video": "activitynet"}


def config_for(small, name, request, **options):
    if name == "language_model":
        options["language_model"] = request.getfixturevalue("language_models")["gpt2"]
    data = "youcook2_speech" if name == "speech_vltint" else DATA[entry(name).reads]
    return small(data, model=name, video_slots=8, max_length=5, batch_size=4, min_count=1, **options)


@pytest.mark.parametrize("name", [name for name in [*MODELS, "examples.my_model:Gated"] if name != FLOOR])
def test_every_model_draws_from_its_distribution_and_takes_a_rewarded_step(small, request, name):
    config = config_for(small, name, request, second_stage="self_critical", rarity_weight=0.3, likelihood_weight=0)
    trainer = train.Trainer(config, Dataset(config.data))
    model = trainer.model.eval()
    scenes = trainer.batch(0).scenes
    greedy = model.generate(scenes, 1, 5)
    assert model.sample(scenes, 5) != model.sample(scenes, 5) and model.generate(scenes, 1, 5) == greedy
    loss = trainer.update(0, trainer.batch(0))
    gradient = torch.cat([weight.grad.flatten() for weight in model.parameters() if weight.grad is not None])
    assert loss != 0 and gradient.isfinite().all() and gradient.any()


def test_draws_follow_the_softmax(small):
    config = small()
    model = TrainedModel.create(config, Dataset(config.data)).model.eval()
    model.output.weight.data.zero_()
    model.output.bias.data.fill_(-50)[:3] = torch.tensor([0.2, 0.7, 0.1]).log()
    drawn = model.sample({"features": torch.zeros(4000, model.image.in_features)}, 1)
    assert [drawn.count(caption) / 4000 for caption in ([], [1], [2])] == pytest.approx([0.2, 0.7, 0.1], abs=0.025)


def test_the_reward_alone_raises_cider(small):
    config = small(model="every_step", width=32, epochs=4, second_stage="self_critical", likelihood_weight=0)
    config = replace(config, second_epochs=20, second_lr=0.004, validate_steps=1000)
    second = read_json(train.train(config, quiet=True).trained)
    first = read_json(Run.of(config.first_stage(), Dataset(config.data)).trained)
    assert second["best_score"] > first["best_score"] + 10


def test_a_model_that_cannot_draw_is_refused(small):
    config = small(second_stage="self_critical")
    trainer = train.Trainer(config, Dataset(config.data))
    trainer.model.generate = lambda *_: [[1]]
    with pytest.raises(UserError, match="through self.perturbed"):
        trainer.update(0, trainer.batch(0))


def test_discriminators_learn_and_leave_the_generator_alone(small, request):
    config = config_for(small, "adv_inf", request, epochs=1, second_stage="discriminators", second_lr=0.02)
    config = replace(config, second_epochs=8, lr_decay=1, validate_steps=1000, max_words=12)
    run = train.train(config, quiet=True)
    losses = [entry["loss"] for entry in read_json(run.trained)["log"] if "loss" in entry]
    assert losses[-1] < 0.8 * losses[0]
    before = load_checkpoint(Run.of(config.first_stage(), Dataset(config.data)).best)["weights"]
    after = load_checkpoint(run.best)["weights"]
    assert len(after) > len(before) and all(torch.equal(after[name], before[name]) for name in before)


@pytest.mark.parametrize(("name", "stage"), [("adv_inf", "discriminators"), ("memory_transformer", "self_critical")])
def test_a_second_stage_resumes_exactly(small, request, name, stage):
    config = config_for(small, name, request, subset=8, epochs=2, noise="ramp", dropout_ramp=True, second_stage=stage)
    config = replace(config, second_epochs=2, second_lr=0.01, checkpoint_seconds=0, validate_steps=100)
    whole = train.train(config, quiet=True)
    save = train.Trainer.save

    def save_and_stop(trainer):
        save(trainer)
        if trainer.progress.step == 2:
            raise Stopped(2)

    with patch.object(train.Trainer, "save", save_and_stop), pytest.raises(Stopped):
        train.train(replace(config, out="again"), quiet=True)
    resumed = train.train(replace(config, out="again"), quiet=True)
    ours, theirs = (load_checkpoint(run.last)["weights"] for run in (whole, resumed))
    assert all(torch.equal(ours[key], theirs[key]) for key in ours)


def test_a_sweep_trains_the_teacher_then_the_first_stage_then_the_second(small, tmp_path):
    config = small(difficulty="loss", second_stage="self_critical")
    jobs = sweep.list_jobs([Plan(tmp_path, {"split": "test"}, {"second": config})], reuse=False)
    first = jobs[jobs["second"].after]
    teacher = jobs[first.after]
    assert (first.config.difficulty, first.config.second_stage) == ("loss", "none")
    assert (teacher.config.difficulty, teacher.config.second_stage, teacher.after) == ("none", "none", None)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"second_stage": "discriminators"}, "adv_inf"),
        ({"second_stage": "self_critical", "batch_size": 1}, "2 or more"),
    ],
)
def test_a_second_stage_that_cannot_work_is_refused(small, options, cause):
    with pytest.raises(UserError, match=cause):
        train.train(small(**options))


def test_the_released_rate_schedules(small):
    noam = small(lr=512**-0.5 * 8000**-0.5, lr_schedule="inverse_root", warmup=0.16, epochs=50)
    for step in (100, 8000, 40_000):
        wanted = 512**-0.5 * min(step**-0.5, step * 8000**-1.5)
        assert train.learning_rate(noam, step - 1, 1000) == pytest.approx(wanted, rel=0.01)
    halving = small(lr=1, lr_schedule="step", warmup=0, lr_decay=0.5, lr_decay_epochs=3, lr_decay_delay=5, epochs=30)
    rates = [train.learning_rate(halving, epoch, 1) for epoch in range(15)]
    assert (np.flatnonzero(np.diff(rates)) + 1).tolist() == [8, 11, 14]


def test_a_second_stage_reports_its_first_stages_curriculum(small, request, tmp_path):
    config = config_for(small, "adv_inf", request, epochs=3, difficulty="concreteness", stage1_epochs=1)
    config = replace(config, second_stage="discriminators", second_epochs=1, beam=3, splits=("val",))
    dataset = Dataset(config.data)
    second = train.train(config, quiet=True)
    first = Run.of(replace(config, beam=7).first_stage(), dataset)  # the number of draws is no part of it
    store_scores(tmp_path, "run", second, dataset, {"val": {}})
    stored = read_json(tmp_path / "scores/run.json")
    assert [step for step, *_ in stored["curve"]] == [4, 8, 12, 16]
    assert stored["setup"]["stage1_steps"] == 4 and stored["concreteness"]
    assert read_json(second.trained)["early"] == read_json(first.trained)["early"]
    for start in (first, second):
        assert train.train(replace(config, start_from=str(start.folder), splits=()), quiet=True).trained.exists()


def test_a_mismatched_sentence_is_never_of_the_same_clip():
    model = AdvInf(9, 3, width=4, word_width=4, max_words=1, second_stage="discriminators")
    ones = torch.ones(4, dtype=torch.long)
    seen = []
    model.judges.visual.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs[0].flatten().tolist()))
    scenes = {"features": torch.ones(4, 3), "rows": ones, "events": ones}
    assert model.discriminator_loss(scenes, [[1], [2], [3], [4]], [[5], [6], [7], [8]], [0, 0, 1, 1]).isfinite()
    assert seen == [1, 2, 3, 4, 3, 3, 1, 1, 7, 7, 5, 5]


def test_a_failed_teacher_ends_the_whole_chain(small):
    config = small(data="absent")
    jobs = [Job("teacher", config), Job("first", config, "teacher"), Job("second", config, "first")]
    problems = {job.name: problem for job, problem in run_jobs(jobs, ["cpu"], sweep.work)}
    assert "first" in problems["second"] and "teacher" in problems["first"] and "absent" in problems["teacher"]
