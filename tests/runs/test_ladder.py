"""The stronger image captioners, the measure of scene use, and tables of several groups."""

import csv
import itertools
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import ROOT, dump, stored_run

import train
from easyfirst import report
from easyfirst.data.dataset import Dataset
from easyfirst.errors import UserError
from easyfirst.flat.baselines import EveryStepLSTM, PrefixLanguageModel
from easyfirst.flat.baselines.language_model import Speller
from easyfirst.flat.curricula import Stress
from easyfirst.flat.models import within
from easyfirst.report.formats import terminal
from easyfirst.runs import difficulties
from easyfirst.runs.trained_model import TrainedModel
from easyfirst.study import table_specs
from easyfirst.study.plans import FLOOR_ROW, Request, make_plan
from easyfirst.study.verdicts import Table, load_tables

WORDS = ["<end>", "a", "dog", "dogs", "snow", "snowboarder", "<unk>"]
TOKENS = torch.tensor([[1, 5, 3, 0], [2, 0, 0, 0], [4, 6, 0, 0]])
LENGTHS = torch.tensor([4, 2, 3])


def written_out(model, features, tokens):
    """The equations of every_step.py, one padded step at a time, through torch's own cell."""
    v = model.image_scale * model.image(F.layer_norm(features, features.shape[1:]))
    cell = torch.nn.LSTMCell(8, 8)
    order = torch.arange(32).view(4, 8)[[0, 1, 3, 2]].flatten()  # torch has the candidate before the output gate
    cell.weight_ih.data, cell.bias_ih.data = model.input_map.weight[order], model.input_map.bias[order]
    cell.weight_hh.data, cell.bias_hh.data = model.recurrent_map.weight[order], torch.zeros(32)
    state, logp = None, []
    for words in F.pad(tokens, (1, -1)).T:
        state = cell(model.input_scale * model.embedding(words) + v, state)
        mixed = state[0] + v + state[0] * model.gate(v)
        logp.append((mixed @ model.embedding.weight.T + model.output.bias).log_softmax(1))
    return torch.stack(logp, 1).gather(2, tokens[..., None])[..., 0]


@pytest.mark.parametrize("plain", [False, True])
def test_every_step_trains_and_decodes_by_its_equations(plain):
    model, features = EveryStepLSTM(7, 5, 8, plain=plain).eval(), torch.randn(3, 5)
    expected = written_out(model, features, TOKENS) * within(LENGTHS)
    torch.testing.assert_close(model.score({"features": features}, TOKENS, LENGTHS), expected)
    by_decoding = model.score_pairs(model.encode({"features": features}), TOKENS, LENGTHS).diagonal()
    torch.testing.assert_close(by_decoding, expected.sum(1))


def test_every_step_never_says_the_unknown_word_and_its_gain_reaches_decoding_alone():
    model, scenes = EveryStepLSTM(7, 5, 8).eval(), {"features": torch.randn(30, 5)}
    model.output.bias.data[-1] = 50
    captions, scores = model.generate(scenes), model.score(scenes, TOKENS.repeat(10, 1), LENGTHS.repeat(10))
    assert 6 not in itertools.chain(*captions)
    model.image_gain = 0
    assert len(set(map(tuple, model.generate(scenes)))) == 1 < len(set(map(tuple, captions)))
    assert torch.equal(model.score(scenes, TOKENS.repeat(10, 1), LENGTHS.repeat(10)), scores)


@pytest.fixture(params=["gpt2", "llama"])
def prefixed(request, language_models):
    return PrefixLanguageModel(WORDS, 5, str(language_models[request.param]), label_smoothing=0).eval()


def test_a_words_loss_is_the_sum_of_its_pieces_whatever_the_padding(prefixed):
    scenes = {"features": torch.randn(3, 5)}
    spelt = [prefixed.spellings[word, : prefixed.spelling_lengths[word]] for word in TOKENS[0]]
    assert len(spelt[1]) > len(spelt[2]) > len(spelt[0])
    pieces = torch.cat(spelt)
    inputs = torch.cat([prefixed.encode(scenes)[0].view(2, -1), prefixed.embedding(pieces[:-1])])
    logits = prefixed.output(prefixed.body(inputs_embeds=inputs[None]).last_hidden_state[0, 1:])
    by_word = F.cross_entropy(logits, pieces, reduction="none").split([len(word) for word in spelt])
    keep = within(LENGTHS) & (TOKENS != 3)
    losses, _ = prefixed(scenes, TOKENS, LENGTHS, keep)
    torch.testing.assert_close(losses[0], torch.stack([word.sum() for word in by_word]) * keep[0])
    assert torch.equal(losses > 0, keep)


@pytest.mark.parametrize("beam", [1, 3])
def test_the_language_model_learns_captions_and_decodes_them_as_words(prefixed, beam):
    scenes, tokens = {"features": torch.eye(5)[:3]}, TOKENS.masked_fill(TOKENS == 6, 2)
    optimiser = torch.optim.Adam(prefixed.parameters(), 0.01)
    for _ in range(80):
        optimiser.zero_grad()
        prefixed(scenes, tokens, LENGTHS)[0].sum().backward()
        optimiser.step()
    assert prefixed.generate(scenes, beam) == [[1, 5, 3], [2], [4, 2]]


def test_the_speller_allows_only_whole_words():
    speller = Speller([[0], [1], [1, 2], [3, 4], [5]], 6)
    allowed = speller.allowed([0, speller.after(0, 1), speller.after(0, 3)])
    assert [row.nonzero()[:, 0].tolist() for row in allowed] == [[0, 1, 3], [0, 1, 2, 3], [4]]
    assert speller.words([1, 1, 2, 3, 4, 3]) == [1, 2, 3]


def test_a_language_model_run_reloads_and_a_wrong_folder_is_named(small, language_models, tmp_path):
    config = small(model="language_model", language_model=language_models["gpt2"], epochs=1, max_length=3, beam=2)
    run = train.train(replace(config, splits=("test",)), quiet=True)
    words = {word for entry in json.loads(run.predictions("test").read_text()) for word in entry["caption"].split()}
    assert words <= set(TrainedModel.load(run, "cpu").vocabulary.tokens[1:-1])
    with pytest.raises(UserError, match="cannot load language_model"):
        PrefixLanguageModel(WORDS, 5, str(tmp_path))


def test_swapping_scenes_costs_concrete_words_most_and_orders_the_dependence_curriculum(small):
    config = small(model="every_step", subset=0, width=32, epochs=4, scene_use=True, splits=["val"], beam=1)
    run = train.train(config, quiet=True)
    measured = json.loads(run.measures("val").read_text())["values"]
    assert measured["swap_concrete"] > 0.3 and measured["swap_concrete"] > 3 * abs(measured["swap_other"])
    student = train.Trainer(replace(config, difficulty="dependence"), Dataset(config.data))
    q = difficulties.difficulty(student.learner, student.examples)
    concreteness = difficulties.learned_concreteness(replace(student.learner, config=config), student.examples)
    by_token = np.nan_to_num(concreteness)[student.examples.tokens]
    real = student.examples.tokens > 0
    assert np.corrcoef(q[real], by_token[real])[0, 1] < -0.3


def test_stress_halves_the_hard_examples_and_no_more():
    assert Stress([[0, 1, 9], [2, 0, 9]], [2, 2]).token_weights(np.arange(2), 0.5).tolist() == [
        [1, 0.5, 0],
        [0.5, 1, 0],
    ]
    assert Stress([3, 1], [2, 2]).sentence_weights(0.5).tolist() == [0.5, 1]


def test_groups_have_their_own_baselines_floors_and_subsets(demo_data):
    rows = [
        {"name": "Small", "group": "Small", "set": {"subset": 20}},
        {"name": "Small, easy", "group": "Small", "use": "concreteness", "set": {"subset": 20}},
        {"name": "All", "group": "All", "set": {"subset": 0}},
        {"name": "All, easy", "group": "All", "use": "concreteness", "set": {"subset": 0}},
    ]
    claims = [{"claim": "helps", "row": row["name"]} for row in rows[1::2]]
    spec = {"config": "coco_vanilla", "metrics": ["cider"], "rows": rows, "claims": claims, "floor": True}
    spec |= {"own_subsets": True, "margins": {"cider": 2}, "figures": ["ladder"]}
    plan = make_plan(table_specs.completed(spec, "t", ""), Request({"data": demo_data / "images"}, seeds=3), Path())
    lines = {line["row"]: [seed[0] for seed in line["runs"]] for line in plan.stored["lines"]}
    subsets = {row: [plan.configs[name].subset_seed for name in names] for row, names in lines.items()}
    assert subsets["Small"] == subsets["Small, easy"] == subsets[FLOOR_ROW] == [0, 1, 2]
    assert subsets["All"] == [0, 0, 0] and len(set(lines[f"{FLOOR_ROW}, All"])) == 1

    means = {"Small": 20, "Small, easy": 25, "All": 40, "All, easy": 41.5, FLOOR_ROW: 22, f"{FLOOR_ROW}, All": 30}
    for row, names in lines.items():
        for seed, name in enumerate(names):
            dump(plan.folder / f"scores/{name}.json", stored_run(means[row] + 0.1 * (seed - 1) * ("easy" in row)))
    dump(plan.folder / "plans/t.json", plan.stored)
    report.build(plan.folder)
    found = list(csv.DictReader((plan.folder / "t.csv").read_text().splitlines()))[:4]
    assert [(row["difference"], row["verdict"], row["floor_difference"]) for row in found] == [
        ("", "", "-2.0000"),
        ("5.0000", "supported", "3.0000"),
        ("", "", "10.0000"),
        ("1.5000", "negligible", "11.5000"),
    ]
    assert "inside ±2 CIDEr" in terminal(load_tables(plan.folder)[0])
    assert (plan.folder / "figures/t_ladder.svg").exists()


def test_a_saving_that_may_be_none_says_so_in_its_line():
    folder = ROOT / "results/flickr8k"
    table = Table(folder, json.loads((folder / "plans/flickr8k_saving.json").read_text()))
    [line] = [line for line in terminal(table).splitlines() if line.startswith("Concreteness")]
    assert "16.92" in line and "interval includes 0" in line
