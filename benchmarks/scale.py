"""How time and memory grow with the data. Memory is the peak of private pages, so mapped files aside. Linux only.

python benchmarks/scale.py [--images 2000] [--concreteness 113287]
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import re
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent))

import numpy as np
from workloads import RNG, sentence

import prepare_data
from easyfirst.config import load_config
from easyfirst.data.dataset import Dataset
from easyfirst.flat.concreteness import concreteness
from train import Trainer


def write_raw(folder: Path, images: int) -> None:
    (folder / "features").mkdir(parents=True)
    entries = []
    for n, split in enumerate(["val"] * 100 + ["train"] * images):
        sentences = [{"raw": text, "tokens": text.split()} for text in (sentence(10.5, 2.4, 1000) for _ in range(5))]
        entries.append({"cocoid": n, "filename": f"{n}.jpg", "split": split, "sentences": sentences})
        np.save(folder / "features" / f"{n}.npy", RNG.random(2048, np.float32))
    (folder / "dataset_coco.json").write_text(json.dumps({"images": entries}))


def prepare(folder: Path) -> None:
    places = [f"--source={folder}", f"--features={folder}/features", f"--out={folder}/prepared"]
    prepare_data.main(["coco", *places, "--overwrite"])


def one_epoch(folder: Path) -> None:
    config = load_config(
        "coco_vanilla", {"data": folder / "prepared", "width": 32, "difficulty": "random", "epochs": 1}
    )
    trainer = Trainer(config, Dataset(config.data))
    for step in range(0, trainer.steps, 50):
        trainer.advance(min(step + 50, trainer.steps), [])


def score_words(scenes: int) -> None:
    concreteness(RNG.random((scenes, 2048), np.float32), (sentence(50, 10, 9486).split() for _ in range(scenes)))


def _measure(work: Callable[[], None]) -> tuple[float, float]:
    sizes = []
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.01):
            sizes.append(int(re.findall(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[0]))

    threading.Thread(target=watch, daemon=True).start()
    started = time.process_time()
    work()
    done.set()
    return time.process_time() - started, max(sizes) / 1024


def measure(work: Callable[[], None]) -> tuple[float, float]:
    """CPU seconds and peak megabytes, in a fresh process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure, work).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", type=int, default=2000, help="the smaller dataset; the other is ten times that")
    parser.add_argument("--concreteness", type=int, default=113_287, help="scenes to score words on; 0 skips this")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, "small"), Path(scratch, "large")]
        for folder, images in zip(folders, (args.images, 10 * args.images), strict=True):
            write_raw(folder, images)
        for work, tries in ((prepare, 3), (one_epoch, 1)):  # preparing is short, so its best time is taken
            (t1, m1), (t10, m10) = (min(measure(partial(work, folder)) for _ in range(tries)) for folder in folders)
            print(f"{work.__name__}: {t1:.1f} to {t10:.1f} s ({t10 / t1:.1f}x); {m1:.0f} to {m10:.0f} MB")
    if args.concreteness:
        taken, memory = measure(partial(score_words, args.concreteness))
        print(f"concreteness of {args.concreteness} x 2048: {taken:.0f} s, {memory:.0f} MB")


if __name__ == "__main__":
    main()
