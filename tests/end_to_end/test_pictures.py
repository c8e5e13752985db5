"""Pictures through the real command: reading, scoring, predicting, reporting and training."""

import base64
import json
import re
from io import BytesIO

import pytest
from PIL import Image

import pctl
from pctl.scheduler.outputs.tables import read_table
from pctl.scheduler.registry import models
from pctl.shared.records.files import files_in
from pctl.worker.ocr.models import Network, find_models
from tests.pictures import encoded, meme
from tests.system import System, cluster
from tests.tiny import keyword_rows, quick_options

AWFUL, CROOK, PLAIN = "so the awful dog", "so big crook sat", "so the cat ran"


def draw(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(encoded(meme(text)))


def pictures_read(system, job):
    tasks = [task for task in system.tasks(job, "ocr") if not task.reused]
    return sum(int(task.title.split()[0]) for task in tasks)


def columns(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


@pytest.fixture(scope="module")
def trained(tmp_path_factory, tiny_base):
    """The model `m` has learnt from texts, and from pictures: one alone, one typed out, and one with a caption."""
    with System(tmp_path_factory.mktemp("pictures")) as system:
        draw(system.folder, {"memes/awful.png": AWFUL, "memes/crook.png": CROOK, "memes/plain.png": PLAIN})
        draw(system.folder, {"dev.png": "so really small house"})
        rows = [
            {"id": "alone", "image": "memes/awful.png", "labels": ["Loaded Language"]},
            {"id": "typed", "text": "So, big crook sat!", "image": "memes/crook.png", "labels": ["Smears"]},
            {"id": "captioned", "text": "really", "image": "memes/plain.png", "labels": ["Doubt"]},
            {"id": "in dev", "text": "so really a small tree", "image": "dev.png", "labels": ["Doubt"]},
        ]
        system.write("train.jsonl", [*rows, *keyword_rows(160)])
        system.write("dev.jsonl", rows[-1:])
        files = ["--train", "train.jsonl", "--dev", "dev.jsonl", "--image-column", "image"]
        command = ["train", *files, "--base", tiny_base, "--seeds", 1, *quick_options(), "--name", "m"]
        assert system.json("submit", *command, "--dry-run")["kind"] == "ocr"
        system.submit(*command, "--wait")
        assert system.json("submit", *command, "--dry-run")["kind"] == "train"
        yield system


def test_a_dev_row_is_evaluated_once(trained):
    dev = read_table(trained.store, models.find(trained.store, "m").rows["dev"])
    assert dev["text"].to_pylist() == ["so really a small tree"]


def test_training_learns_from_read_text_and_keeps_that_of_a_dev_row_out(trained):
    rows = read_table(trained.store, models.find(trained.store, "m").rows["train"]).to_pylist()
    assert columns([row for row in rows if not row["id"].isdigit()], "id", "text", "labels", "method", "source") == [
        ("alone", AWFUL, ["Loaded Language"], None, None),
        ("typed", "So, big crook sat!", ["Smears"], None, None),
        ("typed-ocr", CROOK, ["Smears"], "ocr", "typed"),
        ("captioned", f"really\n\n{PLAIN}", ["Doubt"], None, None),
    ]


def test_a_folder_is_scored_with_spans_and_reported_with_thumbnails(trained):
    (trained.folder / "memes" / "broken.jpg").write_bytes(encoded(meme(PLAIN), "JPEG")[:300])
    job = trained.submit("score", "memes", "--model", "m", "--spans", "--out", "scored.jsonl")
    rows = trained.read("scored.jsonl")
    assert columns(rows, "id", "status", "ocr_text", "labels") == [
        ("awful.png", "ok", AWFUL, ["Loaded Language"]),
        ("broken.jpg", "damaged", None, []),
        ("crook.png", "ok", CROOK, ["Smears"]),
        ("plain.png", "ok", PLAIN, []),
    ]
    assert pictures_read(trained, job) == 1, "training has read the others"
    [span] = rows[0]["spans"]
    assert "awful" in span["text"]
    assert rows[0]["ocr_text"][span["start"] : span["end"]] == span["text"]

    trained.run("report", job, "--out", "report.html")
    page = (trained.folder / "report.html").read_text()
    assert "img-src data:" in page
    thumbnails = [base64.b64decode(data) for data in re.findall(r'src="data:image/jpeg;base64,([^"]+)"', page)]
    assert [Image.open(BytesIO(data)).size for data in thumbnails] == [(320, 240)] * 2


def test_a_caption_comes_before_its_picture_s_text(trained):
    posts = [
        {"text": " so crook\r\n", "image": "memes/awful.png", "url": "a"},
        {"text": CROOK, "image": "https://example.invalid/a.png", "url": "b"},
        {"text": None, "image": "gone.png", "url": "c"},
        {"text": PLAIN, "image": None, "url": "d"},
    ]
    options = ["--model", "m", "--pictures", "--spans", "--keep", "url", "--out", "scored.jsonl"]
    trained.submit("score", trained.write("posts.jsonl", posts), *options)
    rows = trained.read("scored.jsonl")
    assert columns(rows, "status", "text", "ocr_text", "url") == [
        ("ok", f" so crook\r\n\n\n{AWFUL}", AWFUL, "a"),
        ("ok", CROOK, None, "b"),
        ("damaged", "", None, "c"),
        ("ok", PLAIN, "", "d"),
    ]
    [typed] = pctl.load("m", store=trained.settings.store).predict([rows[0]["text"]], spans=True)
    assert sorted(typed.labels) == ["Loaded Language", "Smears"]
    assert columns(rows[0]["spans"], "label", "start", "end") == columns(typed.spans, "label", "start", "end")


def test_predict_takes_paths_and_images_among_texts(trained):
    memes = trained.folder / "memes"
    given = [memes / "awful.png", PLAIN, meme(CROOK), str(memes / "awful.png"), memes / "gone.png", meme()]
    predictions = pctl.load("m", store=trained.settings.store).predict(given)
    assert columns(map(vars, predictions), "status", "ocr_text", "labels")[:3] == [
        ("ok", AWFUL, ["Loaded Language"]),
        ("ok", None, []),
        ("ok", CROOK, ["Smears"]),
    ]
    assert predictions[3].ocr_text is None, "a string is a text, whatever it spells"
    assert [prediction.status for prediction in predictions[4:]] == ["damaged", "empty"]

    printed = trained.run("predict", "--model", "m", "--image", "memes/crook.png", "--spans", "--json", PLAIN).stdout
    rows = list(map(json.loads, printed.splitlines()))
    assert columns(rows, "id", "text", "labels") == [
        ("1", PLAIN, []),
        ("memes/crook.png", CROOK, ["Smears"]),
    ]
    assert rows[1]["ocr_text"] == CROOK


def test_a_cluster_reads_each_picture_once_and_gc_frees_them(tmp_path, redis, minio):
    with cluster(tmp_path, redis, minio) as system:
        system.start("worker", cwd="/", PCTL_CACHE=str(tmp_path / "workers-cache"))
        draw(memes := tmp_path / "memes", {"b.png": AWFUL, "d/e.jpg": CROOK, "f.png": "", "h": AWFUL})
        (memes / "g.webp").write_text("<html>Not found</html>")
        command = ["--shard-rows", 2, "--out", "texts.jsonl"]
        assert pictures_read(system, system.submit("ocr", "memes", *command)) == 3
        before = [("b.png", AWFUL, "ok"), ("d/e.jpg", CROOK, "ok"), ("f.png", "", "empty"), ("g.webp", "", "damaged")]
        assert [tuple(row.values()) for row in system.read("texts.jsonl")] == [*before, ("h", AWFUL, "ok")]

        draw(memes, {"a.png": CROOK, "c.png": PLAIN})
        for name, path in files_in(memes).items():
            system.store.upload(f"dump/{name}", path)
        job = system.submit("ocr", f"{system.settings.store}/dump/", *command)
        assert pictures_read(system, job) == 1
        assert [row["text"] for row in system.read("texts.jsonl")] == [CROOK, AWFUL, PLAIN, CROOK, "", "", AWFUL]
        assert "only read pictures" in system.run("report", job, status=2).stderr

        _, recognition, _ = find_models(None)
        (other := tmp_path / "models").mkdir()
        (other / "rec.onnx").write_bytes(recognition.read_bytes().replace(b"character", b"something"))
        (other / "dict.txt").write_text(Network(recognition, 1).characters.translate(str.maketrans("cat", "кот")))
        system.submit("ocr", "memes/c.png", "--ocr-models", "models", *command)
        assert system.read("texts.jsonl") == [{"id": "c.png", "text": "so тhe кот rоn", "status": "ok"}]  # noqa: RUF001

        system.run("gc", "--keep-days", 0, "--yes")
        assert system.store.list("files") == system.store.list("packs") == []
