"""Reading the text in real memes, beside RapidOCR's own loop on the same models, engine and cores.

The reader was tuned on the even-numbered lines of images.jsonl, which `--tuning` reads. The default is the others.
For the whole commands, those pictures are repeated with a few bytes added, so that pctl reads every copy.

The labels come from `--model`, which should not have seen these memes, or else from two models that are trained on the
other memes. `--skip 'submit|rained'` leaves only the reader.
"""

import json
import re
import shutil
import time
from collections import Counter
from functools import partial
from importlib.metadata import distribution
from itertools import cycle, islice
from pathlib import Path

from pctl.shared.machine import cores
from tests.benchmarks.harness import command, contend, each, print_table, reports

STOCK_MODELS = {
    "Det": "PP-OCRv6_det_small.onnx",
    "Cls": "ch_ppocr_mobile_v2.0_cls_mobile.onnx",
    "Rec": "PP-OCRv6_rec_small.onnx",
}
"""RapidOCR's defaults. Given their paths, it never tries to download them."""

MANY = 600


def run(bench):
    paths, typed = pictures(bench)
    _compare_readers(bench, paths, typed)
    models = each(bench.wanted(_models(bench, paths)))
    _compare_labels(bench, models, paths, typed)
    _time_commands(bench, paths, list(models.values()))


def _compare_readers(bench, paths, typed):
    contenders = {
        "RapidOCR as it comes": _stock,
        "RapidOCR, in the precision that OpenVINO picks": partial(_stock, precision=None),
        "pctl's reader": _ours,
    }
    runs = each({name: partial(contend, _timed, read, paths) for name, read in bench.wanted(contenders).items()})
    table = []
    for name, done in runs.items():
        texts, *seconds = done.value
        accuracy = (f"{figure:.3f}" for figure in word_f1(texts, typed))
        table.append((name, *accuracy, *(f"{len(paths) / taken:.2f}" for taken in seconds), done.megabytes))
    header = ("", "Precision", "Recall", "Word F1", "Pictures/s", "Pictures per CPU second", "Peak MB")
    print_table(f"Reading {len(paths)} pictures on {cores()} cores, with imports and loading", header, table)


def _models(bench, held_out):
    """Functions that put a model into the store, and give its name."""

    def given():
        bench.vote()
        return "vote"

    if bench.model:
        return {"The given, trained model": given}
    source, folder = bench.data / "semeval2021", bench.scratch / "labelled"
    shutil.copytree(source / "images", folder / "images")
    images = {
        meme["id"]: meme["image"] for meme in map(json.loads, (source / "images.jsonl").read_bytes().splitlines())
    }
    memes = [
        meme | {"image": images.get(meme["id"])}
        for meme in json.loads((source / "training_set_task1.txt").read_bytes())
    ]
    memes = [meme for meme in memes if not meme["image"] or source / meme["image"] not in held_out]
    (folder / "train.json").write_text(json.dumps(memes[: 20 if bench.tiny else bench.train_rows]))

    def train(name, *more):
        options = ["--base", bench.base, "--name", name, *(["--set", f"epochs={bench.epochs}"] if bench.epochs else [])]
        command(bench.local, "submit", "train", "--train", folder / "train.json", *options, *more, "--wait")
        return name

    return {
        "Trained on typed text": partial(train, "typed"),
        "Trained on typed and read text": partial(train, "read", "--pictures"),
    }


def _compare_labels(bench, models, paths, typed):
    system, table = bench.local, []
    system.write("typed.jsonl", [{"id": path.name, "text": text} for path, text in zip(paths, typed, strict=True)])
    for name, model in models.items():
        for dumps, out in (paths, "from-pictures.jsonl"), (["typed.jsonl"], "from-texts.jsonl"):
            command(system, "submit", "score", *dumps, "--model", model, "--out", out)
        read, wanted = (
            [set(row["labels"]) for row in system.read(f"from-{kind}.jsonl")] for kind in ("pictures", "texts")
        )
        pairs = list(zip(read, wanted, strict=True))
        both, given = sum(len(ours & theirs) for ours, theirs in pairs), sum(map(len, read + wanted))
        same = sum(ours == theirs for ours, theirs in pairs)
        table.append((name, f"{2 * both / given:.3f}" if given else "no labels", f"{same / len(pairs):.0%}"))
    if table:
        title = f"The labels from {len(paths)} pictures, against those from their typed texts"
        print_table(title, ("Model", "Micro F1", "With equal labels"), table)


def _time_commands(bench, paths, models):
    """A command's time runs from its start until it has written its file. Its memory includes its worker's."""
    many = 10 if bench.tiny else MANY

    def copies(name, count):
        (folder := bench.scratch / name).mkdir()
        for number, path in enumerate(islice(cycle(paths), count)):
            (folder / f"{number:05}{path.suffix}").write_bytes(path.read_bytes() + f"{name} {number}".encode())
        return folder

    def stock():
        run = contend(_timed, _stock, sorted(copies("stock", many).iterdir()))
        return many, run._replace(seconds=run.value[1])

    def ours(count, kind, *options):
        folder = copies(f"{kind}-{count}", count)
        run = command(bench.local, "submit", kind, folder, *options, "--out", "pictures.jsonl")
        assert sum(report["rows"] for report in reports(bench.local, run.value, "ocr")) == count
        return count, run

    contenders = {
        "`pctl submit ocr`, a tenth": partial(ours, many // 10, "ocr"),
        "`pctl submit ocr`": partial(ours, many, "ocr"),
    }
    if models:
        contenders["`pctl submit score`"] = partial(ours, many, "score", "--model", models[-1])
    if not (contenders := bench.wanted(contenders)):
        return
    runs = each({"RapidOCR's loop": stock} | contenders)
    rates = {name: count / run.seconds for name, (count, run) in runs.items()}
    table = [
        (name, count, f"{rates[name]:.2f}", f"{rates[name] / rates["RapidOCR's loop"]:.2f}x", run.megabytes)
        for name, (count, run) in runs.items()
    ]
    print_table(
        f"Whole commands on {cores()} cores", ("", "Pictures", "Pictures/s", "Against the loop", "Peak MB"), table
    )


def pictures(bench):
    """The paths of one half of the pictures, and the texts that people typed from them."""
    folder = bench.data / "semeval2021"
    lines = (folder / "images.jsonl").read_bytes().splitlines()[not bench.final :: 2]
    memes = [json.loads(line) for line in lines[: 4 if bench.tiny else None]]
    return [folder / meme["image"] for meme in memes], [meme["typed_text"] for meme in memes]


def word_f1(texts, typed):
    """Precision, recall and F1 of each picture's bag of lower-cased words, pooled over the pictures."""
    found, wanted = list(map(_words, texts)), list(map(_words, typed))
    right = sum((ours & theirs).total() for ours, theirs in zip(found, wanted, strict=True))
    read, written = (sum(bag.total() for bag in bags) for bags in (found, wanted))
    return right / read, right / written, 2 * right / (read + written)


def _words(text):
    return Counter(re.findall(r"\w+(?:'\w+)*", text.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")))


def _timed(read, paths):
    wall, cpu = time.perf_counter(), time.process_time()
    texts = read(paths)
    return texts, time.perf_counter() - wall, time.process_time() - cpu


def _stock(paths, precision="f32"):
    from rapidocr import EngineType, RapidOCR

    settings = {"Global.log_level": "error", "EngineConfig.openvino.inference_precision_hint": precision}
    for stage, name in STOCK_MODELS.items():
        path = distribution("rapidocr").locate_file(f"rapidocr/models/{name}")
        settings |= {f"{stage}.engine_type": EngineType.OPENVINO, f"{stage}.model_path": str(path)}
    engine = RapidOCR(params=settings)
    return ["\n".join(engine(path).txts or ()) for path in paths]


def _ours(paths):
    from pctl.worker.ocr.reader import Reader

    return [reading.text for reading in Reader(threads=cores()).read_all(map(Path.read_bytes, paths))]
