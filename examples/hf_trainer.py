"""Concrete words first, in a Hugging Face Trainer with a tiny random LLaVA. The four lines marked + add it.

PYTHONPATH=. python examples/hf_trainer.py      # needs transformers and accelerate; also runs under torchrun
"""

from __future__ import annotations

import tempfile
from typing import Any

import torch
import transformers
from toy import pictures, tokenizer_for

from concreteness import concreteness  # +
from curricula import EasyWords  # +

PROMPT = "<image>" * 4 + "describe:"  # one placeholder for each patch


def tiny_llava(tokenizer: Any) -> Any:
    shape: dict[str, Any] = {
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    config = transformers.LlavaConfig(
        vision_config=transformers.CLIPVisionConfig(**shape, image_size=16, patch_size=8),
        text_config=transformers.LlamaConfig(**shape, vocab_size=len(tokenizer)),
        image_token_index=tokenizer.convert_tokens_to_ids("<image>"),
        vision_feature_layer=-1,
    )
    return transformers.LlavaForConditionalGeneration(config)


def main() -> None:
    transformers.set_seed(0)
    images, features, captions = pictures()
    tokenizer = tokenizer_for(captions)

    def collate(rows: list[int]) -> dict[str, Any]:
        texts = [f"{PROMPT} {captions[row]}{tokenizer.eos_token}" for row in rows]
        batch = tokenizer(texts, padding=True, return_tensors="pt", return_token_type_ids=False)
        labels = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
        labels[:, : len(tokenizer(PROMPT)["input_ids"])] = -100
        return {**batch, "labels": labels, "pixel_values": images[rows]}

    with tempfile.TemporaryDirectory() as folder:
        settings = transformers.TrainingArguments(
            folder,
            max_steps=80,
            per_device_train_batch_size=8,
            gradient_accumulation_steps=2,
            learning_rate=0.01,
            remove_unused_columns=False,
            save_strategy="no",
            disable_tqdm=True,
            use_cpu=not torch.cuda.is_available(),
        )
        rows: Any = list(range(len(captions)))
        trainer = transformers.Trainer(tiny_llava(tokenizer), settings, data_collator=collate, train_dataset=rows)

        easy = EasyWords(concreteness(features, captions), captions, tokenizer, switch=20, shift=True)  # +
        easy.attach(trainer)  # +
        trainer.train()
        loss = trainer.evaluate(rows)["eval_loss"]

    labels = collate([1])["labels"]
    print("easy:", tokenizer.decode(labels[easy.weights(labels, step=0) > 0]).strip())
    print(f"loss: {loss:.3f}")


if __name__ == "__main__":
    main()
