"""The scripts in examples/, and the examples at the top of the two copied files."""

import ast
import importlib
import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from helpers import ROOT

COLOURS = ("red", "green", "blue", "yellow")
TEMPLATE = (
    "{% for message in messages %}{% for part in message['content'] %}{{ part.get('text', '<image>') }}{% endfor %}"
    "{{ '</s>' if message['role'] == 'assistant' else ' Answer:' }}{% endfor %}"
)


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    return importlib.import_module


def torchrun(ranks, script, *arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={ranks}"]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}
    command = [*launcher, ROOT / "examples" / script, *arguments]
    return subprocess.check_output(command, env=environment, text=True, timeout=600)


def test_the_opening_examples_of_concreteness_print_what_they_say(capsys):
    lines = ast.get_docstring(ast.parse((ROOT / "concreteness.py").read_text())).splitlines()
    exec(textwrap.dedent("\n".join(line for line in lines if line.startswith("    "))), {})
    scores, worst, share = map(ast.literal_eval, capsys.readouterr().out.splitlines())
    assert scores == {"a": 0, "the": 0, "dog": 2, "beach": 2} and worst == 59 and share > 0.9


def test_the_plain_loop_starts_with_the_concrete_words_and_learns(example, capsys):
    example("plain_loop").main()
    shown = dict(line.split(": ") for line in capsys.readouterr().out.splitlines())
    assert shown["easy"] == "green sky" and float(shown["loss"]) < 0.6


@pytest.mark.slow
def test_two_ranks_that_resume_train_what_one_rank_does():
    def loss(ranks, *arguments):
        printed = torchrun(ranks, "two_ranks.py", *arguments)
        return float(re.search(r"^loss: (.*)$", printed, re.MULTILINE)[1])

    alone = loss(1, "--accumulation=1", "--steps=30")
    halfway = loss(2, "--steps=10", "--checkpoint=saved.pt")
    assert loss(2, "--steps=30", "--checkpoint=saved.pt") == pytest.approx(alone, abs=2e-3)
    assert halfway > 2 * alone


@pytest.fixture
def photos():
    """Squares of four colours. Every tenth training caption names the next colour."""
    image = pytest.importorskip("PIL.Image")
    for split, count in (("train", 80), ("test", 4)):
        Path("photos", split).mkdir(parents=True)
        for n in range(count):
            wrong = n % 10 == 9
            image.new("RGB", (16 + count + n, 16), COLOURS[n % 4]).save(f"photos/{split}/{n}.png")
            Path(f"photos/{split}/{n}.txt").write_text(f"a {COLOURS[(n + wrong) % 4]} square\r\n\r\n", "utf-8-sig")


@pytest.fixture
def tiny_llava():
    """A random LLaVA in the folder `tiny`, whose tokenizer splits most words into pieces."""
    pytest.importorskip("accelerate")
    hub, tokenizers = pytest.importorskip("transformers"), pytest.importorskip("tokenizers")
    backend = tokenizers.ByteLevelBPETokenizer()
    texts = [f"a {colour} square" for colour in COLOURS] * 2
    backend.train_from_iterator(texts, vocab_size=275, special_tokens=["<pad>", "</s>", "<image>"])
    tokenizer = hub.PreTrainedTokenizerFast(tokenizer_object=backend._tokenizer, pad_token="<pad>", eos_token="</s>")
    images = hub.CLIPImageProcessor(size={"shortest_edge": 16}, crop_size=16)
    hub.LlavaProcessor(images, tokenizer, 8, "default", TEMPLATE, num_additional_image_tokens=1).save_pretrained("tiny")
    shape = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = hub.LlavaConfig(
        vision_config=hub.CLIPVisionConfig(**shape, image_size=16, patch_size=8),
        text_config=hub.LlamaConfig(**shape, vocab_size=len(tokenizer), eos_token_id=1, pad_token_id=0),
        image_token_index=2,
        vision_feature_layer=-1,
    )
    hub.LlavaForConditionalGeneration(config).save_pretrained("tiny")


@pytest.mark.slow
@pytest.mark.media
@pytest.mark.parametrize("curriculum", ["none", "concreteness", "agreement"])
def test_a_hub_model_learns_to_caption_a_folder(example, photos, tiny_llava, capsys, curriculum):
    arguments = ["photos", "--model=tiny", "--processor={}", "--out=new/p.json", "--steps=120", "--lr=0.01"]
    example("hf_trainer").main([*arguments, f"--curriculum={curriculum}", "--save=tuned"])
    assert json.loads(Path("new/p.json").read_text()) == {str(n): f"a {COLOURS[n]} square" for n in range(4)}
    assert Path("tuned/model.safetensors").exists()
    assert ("of the captions fit" in capsys.readouterr().out) == (curriculum == "agreement")


@pytest.mark.slow
@pytest.mark.media
def test_two_ranks_fine_tune_a_hub_model_and_one_writes_its_captions(photos, tiny_llava):
    arguments = ["photos", "--model=tiny", "--processor={}", "--out=p.json", "--steps=120", "--lr=0.01"]
    printed = torchrun(2, "hf_trainer.py", *arguments, "--curriculum=concreteness")
    assert printed.count("Wrote 4 captions") == 1
    assert json.loads(Path("p.json").read_text()) == {str(n): f"a {COLOURS[n]} square" for n in range(4)}


@pytest.mark.media
@pytest.mark.parametrize("side", ["left", "right"])
def test_only_the_captions_are_labelled(example, photos, tiny_llava, side):
    script = example("hf_trainer")
    processor = script.transformers.AutoProcessor.from_pretrained("tiny", padding_side=side)
    pairs = [(Path("photos/train/0.png"), "red"), (Path("photos/train/1.png"), "a green square")]
    labels = script.collate(processor, pairs)["labels"]
    assert [processor.decode(row[row >= 0]) for row in labels] == ["red</s>", "a green square</s>"]


@pytest.mark.media
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: Path("p.json").write_text("mine"), "p.json exists"),
        (lambda: Path("photos/train/7.txt").unlink(), "7.png needs its captions"),
        (lambda: shutil.rmtree("photos/test"), "test must hold images"),
        (lambda: shutil.copy("photos/train/7.png", "photos/test/copy.png"), "copy.png is also a training image"),
        (lambda: Path("photos/test/2.png").write_text("?"), "2.png is not an image"),
    ],
)
def test_a_bad_folder_is_refused_before_the_model_is_loaded(example, photos, capsys, spoil, message):
    pytest.importorskip("transformers")
    spoil()
    with pytest.raises(SystemExit) as stopped:
        example("hf_trainer").main(["photos", "--model=./absent", "--out=p.json"])
    assert message in f"{stopped.value} {capsys.readouterr().err}"
