"""Where each dataset comes from, and what to tell a user who lacks one."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from easyfirst.data.dataset import is_prepared

RAW = Path("data/raw")
_GITHUB = "https://raw.githubusercontent.com"
_MART = f"{_GITHUB}/jayleicn/recurrent-transformer/3c31d2444c178ccbc78998d2ae1d4910b02b95ae/densevid_eval"
_VLTINT = f"{_GITHUB}/UARK-AICV/VLTinT/287911aa64b64c314089b720e8fd475463c9b418"
_VIDIL = f"{_GITHUB}/MikeWangWZHL/VidIL/a8ec9faf63dc003fb541b8c9e552774cbe9483f2"
_NORMS = f"{_GITHUB}/ArtsEngine/concreteness/0e52728a0c419c7755924b6c8b9d467b3c01720b"
_FLICKR = "https://github.com/jbrownlee/Datasets/releases/download/Flickr8k"


@dataclass(frozen=True)
class Origin:
    kind: str  # prepare_data.py's
    size: str = ""  # of the downloads
    files: tuple[tuple[str, str], ...] = ()  # addresses, with their SHA-256 where it is known
    by_hand: str = ""
    options: str = ""  # further ones for prepare_data.py
    speech: str = ""  # the downloaded file that --speech takes


_YOUCOOK2 = (
    (
        f"{_MART}/yc2_data/yc2_train_anet_format.json",
        "384766bdb78127fa93fc245519a991d99e11d9f0140ab4960ec60248b84973c8",
    ),
    (f"{_MART}/yc2_data/yc2_val_anet_format.json", "d8bc1602958adcaa801155b0d2a9a203fa37cac7648ff7b50677538317f5c006"),
)
ORIGINS = {
    "coco": Origin(
        "coco",
        "about 19 GB",
        (
            ("https://cs.stanford.edu/people/karpathy/deepimagesent/caption_datasets.zip", ""),
            ("http://images.cocodataset.org/zips/train2014.zip", ""),
            ("http://images.cocodataset.org/zips/val2014.zip", ""),
        ),
    ),
    "flickr8k": Origin(
        "flickr8k",
        "about 1 GB",
        (
            (f"{_FLICKR}/Flickr8k_text.zip", ""),
            (f"{_FLICKR}/Flickr8k_Dataset.zip", ""),
        ),
    ),
    "norms": Origin(
        "",
        "1.6 MB",
        (
            (
                f"{_NORMS}/Concreteness_ratings_Brysbaert_et_al_BRM.txt",
                "0b4082dbd38585b0ee1fd258145b7a50592f8d0d98e5fc6b6844ceef3cd8ecc8",
            ),
        ),
    ),
    "activitynet": Origin(
        "activitynet",
        "8 MB",
        (
            (f"{_MART}/anet_data/train.json", "704536b2779011c1a729c927ae30e39ea9c90c38557836bbe969499917243d69"),
            (
                f"{_MART}/anet_data/anet_entities_val_1.json",
                "c7c232b22e04feece4c25d0d93e056c52cc190294666c4fd16238d9318534d11",
            ),
            (
                f"{_MART}/anet_data/anet_entities_val_2.json",
                "161e17dd668326f996e77cfbe3f28e49ae3f35d71e8adf32d2bb6c1f4c601ed0",
            ),
            (
                f"{_MART}/anet_data/anet_entities_test_1.json",
                "87e3f2c3fe9e62a9415a3fc09584c6a95bbc0d42eec91eb893a43609e7cca7b2",
            ),
            (
                f"{_MART}/anet_data/anet_entities_test_2.json",
                "c5d909a2cae363a76ba6916b4688b831ef29ad0cb24d5bd2f7cf01b2343f4397",
            ),
            (
                f"{_VLTINT}/video_feature/anet_duration_frame.csv",
                "8190386ae32ddfadabc51e4c4a777b218cc5591ad222ec86c45dd89802698a75",
            ),
        ),
        "the features linked from github.com/UARK-AICV/VLTinT (c3d_env, c3d_agent, clip_b16)",
    ),
    "youcook2": Origin(
        "youcook2",
        "1 MB",
        (
            *_YOUCOOK2,
            (
                f"{_MART}/yc2_data/yc2_duration_frame.csv",
                "ea6bbda10715a350375db5f7093e25a5909ea7f2084fc184daf749970580a3b8",
            ),
        ),
        "rt_yc2_feat.tar.gz (12 GB), linked from github.com/jayleicn/recurrent-transformer, unpacked",
    ),
    "youcook2_speech": Origin(
        "youcook2",
        "5 MB",
        (
            *_YOUCOOK2,
            (
                f"{_VIDIL}/shared_datasets/Youcook2/value_ann/videoid_2_subtitle_yc2c.json",
                "cfb820c77736471623f857b2d6cbdc49411eff5330c6a9cd91015b9042a4ad27",
            ),
        ),
        speech="videoid_2_subtitle_yc2c.json",
    ),
    "yoga": Origin("yoga", by_hand="videos of your own, with their subtitles if they have any (docs/yoga.md)"),
    "humanml3d": Origin("humanml3d", by_hand="HumanML3D or KIT-ML, as github.com/EricGuo5513/HumanML3D describes"),
    "charades": Origin("activitynet", by_hand="train.json, val.json, test.json and features/<id>.npy (docs/data.md)"),
    "mocap": Origin("manifest", by_hand="manifest.jsonl and its pose files (docs/data.md)"),
}


def raw_folder(name: str) -> Path:
    return Path("data/concreteness") if name == "norms" else RAW / name


def how_to_get(data: str | Path) -> str:
    """A few lines on getting the dataset that belongs at this path."""
    name = Path(data).name
    origin = ORIGINS.get(name)
    if not origin or not origin.kind:
        return f"  Make it with: python prepare_data.py KIND --source DIR --out {data}   (docs/data.md)"
    lines = []
    raw = raw_folder(name)
    if Path(data).is_dir() and not is_prepared(Path(data)) and any(Path(data).iterdir()):
        lines.append(f"  {data} holds files that are not prepared. Move them to {raw}.")
    elif origin.files:
        lines.append(f"  Download ({origin.size}): bash run_all.sh --download {name}")
    if origin.by_hand:
        lines.append(f"  Put in {raw}: {origin.by_hand}")
    options = origin.options + (f" --speech {raw / origin.speech}" if origin.speech else "")
    return "\n".join([*lines, f"  Prepare: python prepare_data.py {origin.kind} --source {raw} --out {data}{options}"])
