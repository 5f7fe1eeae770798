"""curricula.py and concreteness.py on other people's models, tokenizers and batches."""

import copy
import os
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import ROOT
from torch import nn
from torch.overrides import TorchFunctionMode

from easyfirst.flat.concreteness import concreteness
from easyfirst.flat.curricula import (
    Composed,
    Curriculum,
    EasyShare,
    EasyWords,
    Pacing,
    Sampler,
    set_dropout,
    word_difficulty,
)

TEXT = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
WIDE = TEXT | {"intermediate_size": 16}
VISION = WIDE | {"image_size": 16, "patch_size": 8}
BOTH = {"vocab_size": 50, "d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 16}
BOTH |= {"decoder_ffn_dim": 16, "encoder_attention_heads": 2, "decoder_attention_heads": 2}
IDS = {"input_ids": torch.arange(3, 13).view(2, 5)}
PAIR = IDS | {"decoder_input_ids": IDS["input_ids"]}
PIXELS = {"pixel_values": torch.ones(2, 3, 16, 16)}
ARCHITECTURES = {
    "gpt2": (TEXT, IDS),
    "t5": (TEXT | {"d_ff": 16, "d_kv": 8}, PAIR),
    "vit": (VISION, PIXELS),
    "llama": (WIDE, IDS),
    "bart": (BOTH, PAIR),
    "bert": (WIDE, IDS),
    "bloom": (TEXT, IDS),
    "opt": (TEXT | {"ffn_dim": 16, "word_embed_proj_dim": 16}, IDS),
    "persimmon": (WIDE, IDS),  # reads its rate from the config
    "git": (WIDE | {"vision_config": VISION}, IDS | PIXELS),
}


class Rates(TorchFunctionMode):
    """The rate of each dropout that is applied, wherever it is kept."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is F.dropout:
            self.seen.append(kwargs["p"])
        elif function is F.scaled_dot_product_attention:
            self.seen.append(kwargs.get("dropout_p", args[4] if len(args) > 4 else 0.0))
        return function(*args, **kwargs)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_the_ramp_reaches_every_dropout_that_a_hub_model_applies(name):
    transformers = pytest.importorskip("transformers")
    shape, inputs = ARCHITECTURES[name]
    for attention in ("eager", None):
        config = transformers.AutoConfig.for_model(name, **shape)
        model = transformers.AutoModel.from_config(config, attn_implementation=attention).train()
        for rate in (0.37, 0.0):
            changed = set_dropout(model, rate)
            with Rates() as rates:
                model(**inputs)
            assert set(rates.seen) == {rate} or (not rate and not rates.seen)
        assert set(changed.values()) == {0.37}
        assert not any("layerdrop" in place or "path" in place for place in changed)


def test_set_dropout_tells_what_it_changed_and_leaves_other_numbers_alone():
    model = nn.Sequential(nn.Dropout(0.1), nn.GRU(2, 2, 2, dropout=0.2), nn.Linear(2, 2))
    others = {"layerdrop": 0.3, "drop_path_rate": 0.3, "use_dropout": True, "dropout_steps": 5}
    vars(model[2]).update(others | {"attn_pdrop": 0})
    assert set_dropout(model, 0.5) == {"0.p": 0.1, "1.dropout": 0.2, "2.attn_pdrop": 0}
    assert {name: getattr(model[2], name) for name in others} == others
    with pytest.warns(UserWarning, match="Linear has no dropout"):
        assert set_dropout(nn.Linear(2, 2), 0.5) == {}


FEATURES = np.array([[1, 0], [1, 0.1], [0, 1], [0.1, 1]])
CAPTIONS = ["A dog.", "The dog", "A beach!", "the Beach"]
NUMBERED = [[1, 3], [2, 3], [1, 4], [2, 4]]


@pytest.mark.parametrize(
    "words",
    [
        CAPTIONS,
        np.array(CAPTIONS),
        [[caption, caption] for caption in CAPTIONS],
        [[re.findall(r"\w+", caption.lower())] * 2 for caption in CAPTIONS],
        (set(re.findall(r"\w+", caption.lower())) for caption in CAPTIONS),
    ],
)
def test_concreteness_takes_captions_in_any_nesting(words):
    assert concreteness(FEATURES, words, k=1) == {"a": 0, "the": 0, "dog": 2, "beach": 2}


@pytest.mark.parametrize(
    "words",
    [
        torch.tensor(NUMBERED),
        F.pad(torch.tensor(NUMBERED), (1, 2), value=-100),
        torch.tensor(NUMBERED)[:, None].expand(4, 5, 2),
        [list(row) for row in torch.tensor(NUMBERED)],
        np.array(NUMBERED),
    ],
)
def test_concreteness_takes_token_ids_and_tensors(words):
    features = torch.tensor(FEATURES, dtype=torch.bfloat16, requires_grad=True)
    assert concreteness(features, words, k=1) == {1: 0, 2: 0, 3: 2, 4: 2}


def test_concreteness_refuses_or_warns_of_what_it_cannot_score():
    for words in ("four", {"input_ids": NUMBERED}, [{"input_ids": row} for row in NUMBERED]):
        with pytest.raises(ValueError, match="captions"):
            concreteness(FEATURES, words, k=1)
    with pytest.warns(UserWarning, match="only frequency"):
        concreteness(FEATURES, CAPTIONS)
    with pytest.warns(UserWarning, match="no word describes two"):
        concreteness(FEATURES, [["w"], ["x"], ["y"], ["z"]], k=1)


SCORES = {"the": 0.0, "a": 0.1, "of": 0.2, "skateboard": 3.0, "café": 2.0, "狗": 4.0}
TRAINING = ["The skateboard", "a café", "of 狗"]


@pytest.fixture(params=["bytes", "wordpiece", "sentencepiece"])
def tokenizer(request):
    transformers, tokenizers = pytest.importorskip("transformers"), pytest.importorskip("tokenizers")
    backend, size = {
        "bytes": (tokenizers.ByteLevelBPETokenizer(), 262),
        "wordpiece": (tokenizers.BertWordPieceTokenizer(lowercase=False, strip_accents=False), 40),
        "sentencepiece": (tokenizers.SentencePieceBPETokenizer(), 28),
    }[request.param]
    texts = [*TRAINING, "the Skateboard, zebra."]
    backend.train_from_iterator(texts, size, show_progress=False, special_tokens=["[UNK]", "<unk>", "</s>"])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend._tokenizer, eos_token="</s>")


def test_a_words_pieces_share_its_weight_wherever_the_labels_lie(tokenizer):
    text = "the Skateboard, a café of zebra 狗."
    encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
    ids = [*encoded["input_ids"], tokenizer.eos_token_id]
    assert len(ids) > 14
    easy = EasyWords(SCORES, TRAINING, tokenizer, switch=5, shift=True)
    labels = torch.tensor([[-100] * before + ids + [-100] * (3 - before) for before in (0, 1, 3)])
    weights = easy.weights(labels, 4)
    assert not weights[labels == -100].any()
    spans = [found.span() for found in re.finditer("Skateboard|café|狗", text)]
    for row, marked in zip(weights, labels != -100, strict=True):
        assert row[marked][-1] == 0
        for weight, (start, end) in zip(row[marked], encoded["offset_mapping"], strict=False):
            if text[start:end].strip():
                assert weight == any(start < last and first < end for first, last in spans), text[start:end]
    assert torch.equal(easy.weights(labels, 5), (labels != -100).float())


@pytest.mark.parametrize("shift", [False, True])
def test_the_loss_is_plain_after_the_switch_and_in_validation_and_adds_up_over_batches(shift):
    labels = torch.tensor([[-100, 1, 3, 0, -100], [-100, -100, 2, 4, 4], [2, 1, 3, 0, -100]])
    logits = torch.randn(3, 7, 5, requires_grad=True)  # two places of an image's prefix come first
    easy = EasyWords({1: 0, 2: 0, 3: 2, 4: 2}, NUMBERED, switch=5, shift=shift)
    theirs = labels[:, 1:] if shift else labels
    losses = F.cross_entropy((logits[:, 2:-1] if shift else logits[:, 2:]).transpose(1, 2), theirs, reduction="none")
    total = (theirs != -100).sum()
    assert torch.allclose(easy.loss(logits, labels, 5), losses.sum() / total)
    with torch.no_grad():
        assert torch.allclose(easy.loss(logits, labels, 0), losses.sum() / total)
    whole = easy.loss(logits, labels, 0)
    assert torch.allclose(whole, losses[theirs >= 3].sum() / (0.5 * total))
    assert torch.allclose(whole, sum(easy.loss(logits[part], labels[part], 0, total) for part in ([0], [1, 2])))


def test_easy_words_refuses_what_would_weight_the_wrong_labels():
    options = {"switch": 5, "shift": False}
    with pytest.raises(ValueError, match="need a tokenizer"):
        EasyWords(SCORES, TRAINING, **options)
    padded = F.pad(torch.tensor(NUMBERED), (0, 6))
    with pytest.raises(ValueError, match="padding="):
        EasyWords({0: 1, 1: 0, 2: 0, 3: 2, 4: 2}, padded, **options)
    easy = EasyWords({0: 1, 1: 0, 2: 0, 3: 2, 4: 2}, padded, padding=0, **options)
    assert easy.weights(padded[:1, :3], 0).tolist() == [[0, 1, 0]]
    assert easy.weights(padded[:1, :3], 5).tolist() == [[1, 1, 0]]
    with pytest.raises(ValueError, match="has a score"):
        EasyWords({9: 1.0}, NUMBERED, **options)


@pytest.mark.parametrize("name", ["llama", "bart"])
def test_a_trainer_takes_the_same_step_with_and_without_accumulation(tmp_path, name):
    transformers = pytest.importorskip("transformers")
    pytest.importorskip("accelerate")
    kind = transformers.AutoModelForCausalLM if name == "llama" else transformers.AutoModelForSeq2SeqLM
    start = kind.from_config(transformers.AutoConfig.for_model(name, **ARCHITECTURES[name][0]))
    set_dropout(start, 0)
    rows = [[1, 3, 4, 4], [2, 1, 1, -100], [-100, 2, 3, -100], [1, 1, 2, 3]]
    data = [{"input_ids": torch.tensor(row).clamp(min=0), "labels": torch.tensor(row)} for row in rows]

    def step(accumulation, switch, shift=name == "llama"):
        model = copy.deepcopy(start)
        options = {"per_device_train_batch_size": 4 // accumulation, "gradient_accumulation_steps": accumulation}
        options |= {"optim": "sgd", "learning_rate": 1.0, "max_grad_norm": 0, "save_strategy": "no", "use_cpu": True}
        trainer = transformers.Trainer(
            model, transformers.TrainingArguments(tmp_path, max_steps=1, **options), train_dataset=data
        )
        if switch is not None:
            EasyWords({1: 0, 2: 0, 3: 2, 4: 2}, NUMBERED, switch=switch, shift=shift).attach(trainer)
        trainer.train()
        return model.lm_head.weight

    plain, easy = step(1, None), step(1, 1)
    assert torch.allclose(step(2, 0), plain, atol=1e-6)
    assert torch.allclose(step(4, 1), easy, atol=1e-6)
    assert not torch.allclose(easy, plain, atol=1e-4)
    with pytest.raises(ValueError, match="shift=False") if name == "bart" else pytest.warns(match="shift=True"):
        step(1, 1, shift=name == "bart")


def test_a_draws_weights_line_up_with_labels_and_with_words_in_pieces():
    curriculum = Curriculum([3], 1, difficulty=[[0, 9, 0]], switch=1, double_batch=False, share=0.6)
    draw = curriculum.draw(0)
    assert curriculum.align(draw, torch.tensor([[-100, -100, 7, 8, 9, -100]])).tolist() == [[0, 0, 0.5, 0, 0.5, 0]]
    pieces = torch.tensor([[-100, 5, 6, 7, 8, 2, -100]])
    words = [[0, 1, 1, 2, 2, None, None]]  # a prompt's word, two words of two pieces, the end, and padding
    assert curriculum.align(draw, pieces, words).tolist() == [[0, 0.5, 0.5, 0, 0, 0.5, 0]]
    with pytest.raises(ValueError, match="has 3 tokens, but its labels have 5"):
        curriculum.align(draw, pieces)


def test_ignored_labels_are_never_easy_and_padding_at_the_start_is_noticed():
    difficulty = word_difficulty(torch.tensor([[-100, 1, 2], [2, 1, 7]]), {1: 1.0, 2: 3.0})
    assert difficulty.tolist() == [[np.inf, -1, -3], [-3, -1, np.inf]]
    with pytest.warns(UserWarning, match="padded at the start"):
        EasyShare(difficulty, [2, 3])
    with pytest.raises(ValueError, match="do not cover"):
        EasyShare(difficulty, [2, 4])


def test_a_curriculum_without_a_switch_never_trains_as_vanilla():
    for make in (
        lambda: Curriculum([2, 2], 1, difficulty=[0, 1]),
        lambda: Curriculum([2, 2], 1, self_paced=True),
        lambda: Composed(Sampler([2, 2], 1), EasyShare([0, 1], [2, 2]), Pacing()),
    ):
        with pytest.warns(UserWarning, match="without `switch`"):
            curriculum = make()
        with pytest.raises(ValueError, match="without `switch`"):
            curriculum.draw(0)
        curriculum.load_state_dict({"switch": 3})
        assert len(curriculum.draw(0).sentences) and curriculum.state_dict() == {"switch": 3}
    assert Curriculum([2, 2], 1).switch == 0


@pytest.mark.parametrize("items", [[7, 300, 7, 5, 300, 7], ["b", "c", "b", "a", "c", "b"]])
def test_items_may_be_any_ids_in_any_order(items):
    videos = Curriculum([2] * 6, 1, items=items, per_item=0)
    assert sorted(videos.draw(step).sentences.tolist() for step in range(3)) == [[0, 2, 5], [1, 4], [3]]
    easy = Curriculum([2] * 6, 3, items=items, difficulty=[9, 9, 0, 9, 0, 9], share=0.3, switch=50)
    assert {sentence for step in range(20) for sentence in easy.draw(step).sentences} == {2, 4}


@pytest.mark.parametrize("per_item", [0, 2])
def test_the_ranks_parts_are_the_whole_batch_and_part_no_item(per_item):
    rng = np.random.default_rng(0)
    items = rng.integers(12, size=60)
    curriculum = Curriculum([4] * 60, 7, items=items, per_item=per_item, difficulty=rng.random((60, 4)), switch=2)
    for step in range(4):
        whole = curriculum.draw(step)
        by_rank = [curriculum.draws(step, 2, rank, 3) for rank in range(3)]
        parts = [draws[n] for n in range(2) for draws in by_rank]
        assert np.array_equal(np.concatenate([part.sentences for part in parts]), whole.sentences)
        assert np.allclose(np.concatenate([part.weights for part in parts]) / 3, whole.weights)
        for part in parts if not per_item else ():
            assert {*np.flatnonzero(np.isin(items, items[part.sentences]))} == {*part.sentences}
    with pytest.raises(ValueError, match="all ranks"):
        curriculum.draws(0, 4, 0, 2)


def example(name, *arguments, ranks=0):
    launcher = ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={ranks}"] if ranks else []
    environment = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, *launcher, ROOT / "examples" / name, *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return dict(re.findall(r"^(easy|loss): (.*)$", done.stdout, re.MULTILINE))


@pytest.mark.parametrize("name", ["plain_loop.py", "hf_trainer.py"])
def test_an_example_starts_with_the_concrete_words_and_learns(name):
    if name == "hf_trainer.py":
        pytest.importorskip("accelerate")
    shown = example(name)
    assert shown["easy"] == "green sky" and float(shown["loss"]) < 0.6


def test_two_ranks_that_resume_train_what_one_rank_does():
    alone = example("two_ranks.py", "--accumulation=1", "--steps=30", ranks=1)
    halfway = example("two_ranks.py", "--steps=10", "--checkpoint=saved.pt", ranks=2)
    resumed = example("two_ranks.py", "--steps=30", "--checkpoint=saved.pt", ranks=2)
    assert float(resumed["loss"]) == pytest.approx(float(alone["loss"]), abs=2e-3)
    assert float(halfway["loss"]) > 2 * float(alone["loss"])


def test_a_word_stays_easy_when_the_tokenizer_drops_its_accents():
    class Uncased:
        all_special_ids = ()

        def decode(self, ids, **_):
            return " ".join(["the", "cafe"][i] for i in ids)

    with pytest.warns(UserWarning, match="1 scores, as for 't-shirt'"):
        easy = EasyWords({"the": 1, "café": 5, "t-shirt": 4}, ["the café"], Uncased(), switch=1, shift=False)
    assert easy.weights(torch.tensor([[0, 1]]), 0).tolist() == [[0, 1]]
