"""The speed of each part of extraction on one thread, and its memory on an hour of video. Linux only.

python benchmarks/extraction.py VIDEO [--pose-model FILE] [--minutes 60]

VIDEO should show a person and have speech. The models are downloaded when first needed.
"""

from __future__ import annotations

import argparse
import itertools
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent))

import av
import torch
from scale import measure

import prepare_data
from easyfirst.cpu import pretrained_inference
from easyfirst.data.media import transcription
from easyfirst.data.media.decoding import Picture, read_frames, video_seconds
from easyfirst.data.media.encoders import BATCH, UNDECIDED, image_encoder
from easyfirst.data.media.people import PersonDetector
from easyfirst.data.media.pose_estimation import RATE, PoseEstimator
from easyfirst.data.media.scene_words import TEXT_BATCH, SceneWords
from easyfirst.devices import choose_device
from easyfirst.flat.models import ResNet

ENCODERS = ("timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k", "facebook/dinov2-small", "google/siglip-base-patch16-224")
MEMORY_TARGET = 1.25  # the long video's peak over that of one a twelfth as long


def seconds(work: Callable[[], object], device: torch.device) -> float:
    """On a CPU, the process's own time, which other load changes little."""
    clock = time.process_time if device.type == "cpu" else time.perf_counter
    started = clock()
    work()
    return clock() - started


def time_batch(
    name: str, compute: Callable[[Sequence[Picture]], object], frames: list[Picture], device: torch.device
) -> None:
    compute(frames)  # oneDNN sets up each shape once
    print(f"{name}: {len(frames) / seconds(lambda: compute(frames), device):.1f} frames a second")


def time_parts(video: Path, pose_model: Path | None, device: torch.device, scratch: Path) -> None:
    length = video_seconds(video)
    cpu = torch.device("cpu")
    print(f"decoding: {length / seconds(lambda: sum(1 for _ in read_frames(video, 2)), cpu):.0f}x real time")
    frames = list(itertools.islice(read_frames(video, BATCH / length), BATCH))
    with pretrained_inference(device):
        for name in ENCODERS:
            recipe = {"name": UNDECIDED, "model": name, "rate": 2}
            encoder = image_encoder(recipe, ResNet, device)
            side = recipe["resize"]
            time_batch(name, encoder, [frame.resize((side, side)) if side else frame for frame in frames], device)
        texts = SceneWords({"clip": ENCODERS[-1], "words": []}, device)
        spent = seconds(lambda: texts.sentence_vectors(["a man is singing on a stage"] * TEXT_BATCH), device)
        print(f"{ENCODERS[-1]}: {TEXT_BATCH / spent:.1f} texts a second")
        detector = PersonDetector("facebook/detr-resnet-50", prepare_data.DETECTOR_SIZE, device)
        time_batch("facebook/detr-resnet-50", detector, frames, device)
    with closing(PoseEstimator({"rate": RATE}, pose_model)) as estimator:
        print(f"poses, with decoding: {length * RATE / seconds(lambda: estimator(video), cpu):.1f} frames a second")
    transcriber = transcription.Transcriber(transcription.DEFAULT_MODEL, device, scratch)
    transcriber.load()
    print(f"{transcriber.name}: {length / seconds(lambda: transcriber(video), device):.1f}x real time")


def write_long(video: Path, path: Path, minutes: int) -> None:
    """One of the video's frames, at its full size, once a second."""
    picture = next(read_frames(video, 2 / video_seconds(video)))
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", rate=1)
        stream.width, stream.height = picture.size
        [packet] = stream.encode(av.VideoFrame.from_image(picture)) + stream.encode()
        for second in range(60 * minutes):
            copy = av.Packet(bytes(packet))
            copy.stream, copy.time_base, copy.is_keyframe = stream, packet.time_base, True
            copy.pts = copy.dts = second
            container.mux(copy)


def features(video: Path) -> None:
    """Small pictures go into the network, as its memory does not depend on the video's length."""
    manifest = video.with_suffix(".csv")
    manifest.write_text(f"file,caption\n{video.name},a person stands\n")
    options = [f"--encoder={ENCODERS[0]}", "--resize=64", "--fps=1", "--device=cpu", f"--out={video.with_suffix('')}"]
    prepare_data.main(["manifest", f"--source={manifest}", *options])


def poses(video: Path, model: Path | None) -> None:
    with closing(PoseEstimator({"rate": 1}, model)) as estimator:
        estimator(video)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("video", type=Path)
    parser.add_argument("--pose-model", type=Path)
    parser.add_argument("--minutes", type=int, default=60, help="of the long video; 0 skips the memory")
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        time_parts(args.video, args.pose_model, choose_device(args.device), Path(folder))
        if not args.minutes:
            return
        videos = {Path(folder, "short.mp4"): max(1, args.minutes // 12), Path(folder, "long.mp4"): args.minutes}
        for path, minutes in videos.items():
            write_long(args.video, path, minutes)
        works: dict[str, Callable[[Path], None]] = {
            "features": features,
            "poses": partial(poses, model=args.pose_model),
        }
        for name, work in works.items():
            short, long = (measure(partial(work, path))[1] for path in videos)
            print(f"{name}: {short:.0f} to {long:.0f} MB ({long / short:.2f}x; the target is {MEMORY_TARGET})")


if __name__ == "__main__":
    main()
