import json

import numpy as np
import pytest
from helpers import counted, records

from easyfirst.errors import UserError

ROWS = [
    (f"{n:03d}", f"{n}.npy", split, text)
    for n, split in enumerate(["train", "val"])
    for text in ("a dog, running", "собака")
]
FORMS = {
    "m.jsonl": "\n".join(json.dumps(dict(zip(("id", "file", "split", "caption"), row, strict=True))) for row in ROWS),
    "lists.jsonl": "\n\n".join(
        json.dumps({"ID": i, "file": f, "split": s, "captions": [t, "собака"]}) for i, f, s, t in ROWS[::2]
    ),
    "m.csv": "id,file,split,caption\n" + "".join(f'{i},{f},{s},"{t}"\n' for i, f, s, t in ROWS),
    "m.tsv": "\ufeffid\tfile\tsplit\tcaption\r\n" + "".join("\t".join(row) + "\r\n" for row in ROWS),
    "excel.csv": "My photos;;;\n\n Caption ;ID;File;Split\n"
    + "".join(f"{t};{i};.\\{f};{s.upper()}\n;;;\n" for i, f, s, t in ROWS),
}


@pytest.fixture(autouse=True)
def vectors(seeded_and_in_a_scratch_folder):
    for n in range(20):
        np.save(f"{n}.npy", np.full(4, n))
    np.save("video.npy", np.arange(20.0)[:, None] * np.ones(4))


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_items(tmp_path, prepare, name):
    (tmp_path / name).write_text(FORMS[name])
    dataset = prepare("manifest", name)
    assert records(dataset) == {i: {"id": i, "captions": ["a dog, running", "собака"]} for i in ("000", "001")}
    assert dataset.kind == "image" and dataset.arrays["split"].tolist() == [0, 1] and "собака" in dataset.words


def test_a_split_is_seeded_when_none_is_given_whatever_the_order(tmp_path, prepare):
    lines, found = [f"{n},{n}.npy,a dog" for n in range(20)] + ["gone,gone.npy,a dog"], []
    for ordered in (lines, lines[::-1]):
        (tmp_path / "manifest.csv").write_text("\n".join(["id,file,caption", *ordered]))
        dataset = prepare("manifest", tmp_path)
        found.append({dataset.record(item)["id"] for item in dataset.split("test")})
    assert found[0] == found[1] and found[0] and counted(dataset)["items whose file is missing left out"] == 1


def test_stray_quotation_marks_in_a_tsv_swallow_nothing(tmp_path, prepare):
    (tmp_path / "m.tsv").write_text('id\tfile\tcaption\n0\t0.npy\t"open\n1\t1.npy\tplain\n2\t2.npy\tof 12"\n')
    assert [r["captions"] for r in records(prepare("manifest", "m.tsv")).values()] == [['"open'], ["plain"], ['of 12"']]


def test_a_videos_rows_are_its_events(tmp_path, prepare):
    (tmp_path / "m.csv").write_text(
        "id;file;start;end;caption\nv;video.npy;0;2,5;He runs.\nv;video.npy;0:05;0:09.5;He jumps.\n"
    )
    dataset = prepare("manifest", "m.csv", "--fps=2")
    assert dataset.record(0)["timestamps"] == [[0, 2.5], [5, 9.5]] and dataset.arrays["spans"].tolist() == [
        [0, 5],
        [10, 19],
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,file,caption\n1,0.npy,a\n1,1.npy,b", "line 3: the id '1' was already used"),
        ("id,file,split,caption\n1,0.npy,train,a\n1,0.npy,test,b", "line 3: the id '1' is in both train and test"),
        (
            '{"id": 1, "file": "0.npy", "caption": "a"}\n{"id": "1", "file": "1.npy", "caption": "b"}',
            "line 2: the id '1'",
        ),
        ("id,file,split,caption\n1,0.npy,trian,a", "line 2: unknown split 'trian'. Did you mean 'train'"),
        ("id,file,split,caption\n1,0.npy,train,a\n2,1.npy,,b", "'2' has no split"),
        ("id,file,caption\n1,0.npy,a dog, running", "line 2: more cells than columns"),
        ('id,file,caption\n1,0.npy,"a dog\n2,1.npy,b', "quotation marks"),
        ("id,file,label\n1,0.npy,a", "needs a header row.*--field caption=NAME"),
        ("id,file,caption\n1,nowhere.jpg,a", "none of the files"),
        ("id,file,caption\n1,0.npy,a\n2,video.npy,b", "--axes"),
        ("id,file,start,end,caption\n1,video.npy,soon,3,a", "line 2: 'soon' is not a time"),
        ("id,file,start,end,caption\n1,video.npy,0,3,a", "--fps"),
        ("id,file,caption\n1,0.npy," + "a" * 20_000, "longer than the limit"),
        ('{"id": 1, "file": "0.npy"}', "--field caption=NAME"),
        ("id,caption\na.jpg,a\nA.JPG,b", "line 3: 'a.jpg' and 'A.JPG' may be one file"),
        ("pic,caption\n0.npy,a", "line 2 has a caption, but no id and no file.*--field file=NAME"),
        ("video,start_frame,last,caption\nvideo.npy,0,3,a", "'start_frame' may hold the start.*--time-unit"),
        ("file,start,caption\nvideo.npy,0,a", "needs a start and an end|not a time"),
        ("file,start,end,caption\nvideo.npy,0,.2,a\nvideo.npy,.2,.5,b\nvideo.npy,.5,1,c", "shares of each video"),
        ("file,caption\n0.npy,a dog <end> and more", "goes on after the marker <end>"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_names_its_cause(tmp_path, prepare, text, message):
    (tmp_path / "m.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        prepare("manifest", "m.csv")
