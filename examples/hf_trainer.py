"""Fine-tune a hub vision-language model on a folder of captioned images, with or without a curriculum.

    PYTHONPATH=. python examples/hf_trainer.py photos --out plain.json
    PYTHONPATH=. python examples/hf_trainer.py photos --out easy.json --curriculum concreteness

photos/train holds images, each with its captions in a NAME.txt beside it, one to a line. The images of photos/test are
captioned at the end, for `evaluate.py --system`. It needs transformers, accelerate and pillow, and runs under torchrun.
`add_curriculum` is all that a curriculum adds.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image, ImageOps
from torch import Tensor

from concreteness import agreement, concreteness, matched_share
from curricula import EasySentences, EasyWords

PROMPT = "Write a short caption."
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")


def list_images(folder: Path) -> list[Path]:
    files = sorted(file for file in folder.glob("[!.]*") if file.is_file() and file.suffix != ".txt")
    images = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
    if not images or len({image.stem for image in images}) < len(images):
        sys.exit(f"error: {folder} must hold images ({', '.join(IMAGE_SUFFIXES)}), each with a name of its own")
    for image in images:
        try:
            Image.open(image).verify()
        except OSError:
            sys.exit(f"error: {image} is not an image that Pillow can open")
    print(f"{folder}: {len(images)} images, and {len(files) - len(images)} other files left out")
    return images


def refuse_shared(train_images: list[Path], test_images: list[Path]) -> None:
    trained_on = {hashlib.sha256(image.read_bytes()).digest() for image in train_images}
    for image in test_images:
        if hashlib.sha256(image.read_bytes()).digest() in trained_on:
            sys.exit(f"error: {image} is also a training image; keep it in one folder only")


def read_captions(image: Path) -> list[str]:
    path = image.with_suffix(".txt")
    try:
        captions = [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    except (FileNotFoundError, UnicodeDecodeError):
        captions = []
    return captions or sys.exit(f"error: {image} needs its captions in {path}, one to a line, saved as UTF-8")


def chat(image: Path, caption: str | None = None) -> list[dict[str, Any]]:
    """Make the conversation that asks for an image's caption, with the answer if it is given."""
    pixels = ImageOps.exif_transpose(Image.open(image)).convert("RGB")
    question = {"role": "user", "content": [{"type": "image", "image": pixels}, {"type": "text", "text": PROMPT}]}
    answer = {"role": "assistant", "content": [{"type": "text", "text": caption}]}
    return [question] if caption is None else [question, answer]


def prompt_for(processor: Any, image: Path) -> Any:
    return processor.apply_chat_template(
        chat(image), add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
    )


def collate(processor: Any, pairs: list[tuple[Path, str]]) -> dict[str, Tensor]:
    """Make a batch whose labels are -100 on the image, the prompt and the padding."""
    batch = processor.apply_chat_template(
        [chat(image, caption) for image, caption in pairs],
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
        processor_kwargs={"padding": True},
    )
    prompt_lengths = torch.tensor([prompt_for(processor, image)["input_ids"].size(1) for image, _ in pairs])
    mask = batch["attention_mask"]  # (pairs, positions)
    in_caption = (mask.cumsum(1) > prompt_lengths[:, None]) & (mask > 0)
    return {**batch, "labels": batch["input_ids"].masked_fill(~in_caption, -100)}


@torch.no_grad()
def image_features(model: Any, processor: Any, images: list[Path]) -> Tensor:
    """Average the vectors that stand for each image in the decoder's input, and centre them: (images, width)."""
    vectors = []
    for image in images:
        prompt = prompt_for(processor, image).to(model.device)
        embeddings = model(**prompt, output_hidden_states=True).hidden_states[0]  # (1, positions, width)
        vectors.append(embeddings[prompt["input_ids"] == model.config.image_token_id].float().mean(0))
    features = torch.stack(vectors)
    return features - features.mean(0)


def add_curriculum(trainer: Any, processor: Any, name: str, captions: dict[Path, list[str]]) -> None:
    with trainer.accelerator.autocast():
        features = image_features(trainer.model.eval(), processor, list(captions))
    texts = list(captions.values())
    k = min(50, max(1, len(texts) // 10))
    steps = trainer.args.max_steps
    if name == "concreteness":  # concrete words first, for a quarter of the steps
        EasyWords(concreteness(features, texts, k), texts, processor, switch=steps / 4).attach(trainer)
    else:  # the pairs that agree last, for half of the steps
        share = matched_share(features, texts, k)
        print(f"About {share:.0%} of the captions fit their image.")
        EasySentences(agreement(features, texts, k), switch=steps / 2, share=share, order="last").attach(trainer)


@torch.no_grad()
def generate(model: Any, processor: Any, image: Path) -> str:
    prompt = prompt_for(processor, image).to(model.device)
    tokens = model.generate(**prompt, max_new_tokens=40, do_sample=False, use_cache=True)
    return processor.decode(tokens[0, prompt["input_ids"].size(1) :], skip_special_tokens=True).strip()


def parse_arguments(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="holds train/ and test/")
    parser.add_argument("--out", type=Path, required=True, help="the JSON file of predictions to write")
    parser.add_argument("--save", type=Path, help="a new folder for the fine-tuned model")
    parser.add_argument("--curriculum", choices=("none", "concreteness", "agreement"), default="none")
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-256M-Instruct", help="one with a chat template")
    parser.add_argument(
        "--processor", type=json.loads, default={"do_image_splitting": False}, help="the processor's settings, as JSON"
    )
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--lr", type=float, default=5e-5)
    parser.add_argument("--bf16", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(argv)
    if args.steps < 4:
        parser.error("--steps must be at least 4, so that each stage has one")
    for path in (args.out, args.save):
        if path and path.exists():
            parser.error(f"{path} exists; name another, or delete it")
    return args


def main(argv: list[str] | None = None) -> None:
    args = parse_arguments(argv)
    captions = {image: read_captions(image) for image in list_images(args.folder / "train")}
    pairs: Any = [(image, caption) for image in captions for caption in captions[image]]
    test_images = list_images(args.folder / "test")
    refuse_shared(list(captions), test_images)
    args.out.parent.mkdir(parents=True, exist_ok=True)

    transformers.set_seed(args.seed)
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"  # or transformers asks the hub to convert pickled weights
    processor = transformers.AutoProcessor.from_pretrained(args.model, **args.processor)
    if not getattr(processor, "chat_template", None):
        sys.exit(f"error: {args.model} has no chat template; name another model, or adapt `chat` and `collate`")
    model = transformers.AutoModelForImageTextToText.from_pretrained(
        args.model, dtype=torch.float32, use_safetensors=True
    )
    for name, weight in model.named_parameters():
        weight.requires_grad = "vision" not in name and "visual" not in name  # the image encoder stays frozen

    with tempfile.TemporaryDirectory() as scratch:
        settings = transformers.TrainingArguments(
            scratch,
            max_steps=args.steps,
            per_device_train_batch_size=args.batch_size,
            learning_rate=args.lr,
            bf16=args.bf16,
            seed=args.seed,
            logging_steps=10,
            save_strategy="no",
            remove_unused_columns=False,
            use_cpu=not torch.cuda.is_available(),
        )
        trainer = transformers.Trainer(model, settings, partial(collate, processor), train_dataset=pairs)
        if args.curriculum != "none":
            add_curriculum(trainer, processor, args.curriculum, captions)
        trainer.train()
    trainer.accelerator.wait_for_everyone()
    trainer.accelerator.end_training()  # under torchrun, a process group that is still open can abort Python's exit

    if trainer.is_world_process_zero():
        if args.save:
            model.save_pretrained(args.save)
            processor.save_pretrained(args.save)
        predictions = {image.stem: generate(model.eval(), processor, image) for image in test_images}
        args.out.write_text(json.dumps(predictions, indent=1))
        print(f"Wrote {len(predictions)} captions to {args.out}.")


if __name__ == "__main__":
    main()
