"""A curriculum that samples the batches, over several ranks, with gradient accumulation and a checkpoint.

PYTHONPATH=. torchrun --standalone --nproc-per-node=2 examples/two_ranks.py

Any number of ranks and any --accumulation train the same weights. With --checkpoint FILE it resumes.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import torch
from plain_loop import END, Captioner
from torch import distributed, nn
from toy import pictures

from concreteness import concreteness
from curricula import Curriculum, set_dropout, word_difficulty


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--accumulation", type=int, default=2)
    parser.add_argument("--checkpoint", type=Path)
    args = parser.parse_args()
    distributed.init_process_group("gloo")
    torch.manual_seed(0)
    features, captions = pictures()
    words = ["<end>", *sorted({word for caption in captions for word in caption.split()})]
    ids = [torch.tensor([*map(words.index, caption.split()), END]) for caption in captions]
    labels = nn.utils.rnn.pad_sequence(ids, batch_first=True, padding_value=-100)
    model = nn.parallel.DistributedDataParallel(Captioner(len(words)))
    set_dropout(model, 0)  # its masks alone would differ with the number of ranks
    optimiser = torch.optim.AdamW(model.parameters(), 0.01)

    # batch_size counts all ranks' items. Each rank makes the same curriculum, with the same seed.
    difficulty = word_difficulty(labels, concreteness(features, labels))
    curriculum = Curriculum([len(row) for row in ids], batch_size=32, difficulty=difficulty, switch=15)

    first = 0
    if args.checkpoint and args.checkpoint.exists():
        saved = torch.load(args.checkpoint, weights_only=True)
        first = saved["step"]
        model.load_state_dict(saved["model"])
        optimiser.load_state_dict(saved["optimiser"])
        curriculum.load_state_dict(saved["curriculum"])

    for step in range(first, args.steps):
        optimiser.zero_grad()
        for draw in curriculum.draws(step, args.accumulation):
            batch = labels[draw.sentences]
            logits = model(features[draw.sentences], batch)
            losses = nn.functional.cross_entropy(logits.transpose(1, 2), batch, reduction="none")
            (curriculum.align(draw, batch) * losses).sum().backward()
        optimiser.step()

    if distributed.get_rank() == 0:
        print(f"loss: {nn.functional.cross_entropy(model.module(features, labels).transpose(1, 2), labels):.4f}")
        if args.checkpoint:
            state = {"model": model.state_dict(), "optimiser": optimiser.state_dict()}
            torch.save(state | {"curriculum": curriculum.state_dict(), "step": args.steps}, args.checkpoint)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
