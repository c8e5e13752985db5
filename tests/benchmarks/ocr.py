"""Reading the text in real memes, beside RapidOCR's own loop on the same models, engine and cores.

The reader was tuned on the even-numbered lines of images.jsonl, which `--tuning` reads. The default is the others.
"""

import json
import re
import time
from collections import Counter
from functools import partial
from importlib.metadata import distribution
from pathlib import Path

from pctl.shared.machine import cores
from tests.benchmarks.harness import contend, each, print_table

STOCK_MODELS = {
    "Det": "PP-OCRv6_det_small.onnx",
    "Cls": "ch_ppocr_mobile_v2.0_cls_mobile.onnx",
    "Rec": "PP-OCRv6_rec_small.onnx",
}
"""RapidOCR's defaults. Given their paths, it never tries to download them."""


def run(bench):
    paths, typed = pictures(bench)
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
