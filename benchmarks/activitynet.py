"""Time preparing ActivityNet from its real annotations and generated features in VLTinT's layout and widths.

python benchmarks/activitynet.py --annotations data/raw/activitynet --videos 400 [--jobs 2]
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

SNIPPETS = 100
TEMPLATES = 4  # the videos are hard links to so many generated ones, which spares the disk
FILES = ("train.json", "anet_entities_val_1.json", "anet_entities_test_1.json")


def write_features(folder: Path, events: dict[str, int], width: int) -> None:
    """Write each video's environment, 0 to 4 people a snippet, scene words and sentence vectors."""
    rng = np.random.default_rng(0)

    def snippets(counts: np.ndarray) -> object:
        return {"video_features": [{"features": rng.random((n, width), np.float32).tolist()} for n in counts]}

    names = list(events)
    for n, name in enumerate(names):
        contents = {"clip_b16/sent_feature": rng.random((events[name], max(width // 4, 1)), np.float32).tolist()}
        if n < TEMPLATES:
            contents["c3d_env"] = snippets(np.ones(SNIPPETS, int))
            contents["c3d_agent"] = snippets(rng.integers(0, 5, SNIPPETS))
            contents["clip_b16/lang_feature"] = [[f"w{i}" for i in rng.choice(8000, 100)] for _ in range(SNIPPETS)]
        for place in ("c3d_env", "c3d_agent", "clip_b16/lang_feature", "clip_b16/sent_feature"):
            file = folder / place / f"{name}.json"
            file.parent.mkdir(parents=True, exist_ok=True)
            if place in contents:
                file.write_text(json.dumps(contents[place]))
            else:
                file.hardlink_to(file.with_stem(names[n % TEMPLATES]))


def gigabytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--annotations", type=Path, required=True)
    parser.add_argument("--videos", type=int, default=400, help="how many get features")
    parser.add_argument("--width", type=int, default=2048)
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    videos = {
        name: video for file in FILES for name, video in json.loads((args.annotations / file).read_text()).items()
    }
    chosen = [list(videos)[n] for n in np.linspace(0, len(videos) - 1, min(args.videos, len(videos))).astype(int)]

    with tempfile.TemporaryDirectory() as scratch:
        features, out = Path(scratch, "features"), Path(scratch, "activitynet")
        write_features(features, {name: len(videos[name]["sentences"]) for name in chosen}, args.width)
        script = Path(__file__).parent.parent / "prepare_data.py"
        options = [f"--source={args.annotations}", f"--features={features}", f"--out={out}", f"--jobs={args.jobs}"]
        started = time.perf_counter()
        process = subprocess.Popen([sys.executable, script, "activitynet", *options])
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit("Preparing failed.")
        print(
            f"{len(chosen)} videos, {args.jobs} jobs: {time.perf_counter() - started:.0f} s by the clock, "
            f"{usage.ru_utime + usage.ru_stime:.0f} s on the processor, {usage.ru_maxrss / 1e3:.0f} MB in the largest "
            f"process, {gigabytes(features):.2f} GB read, {gigabytes(out):.2f} GB written"
        )


if __name__ == "__main__":
    main()
