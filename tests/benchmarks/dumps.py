"""`submit score` and `results` as whole commands on large JSON Lines dumps: rows a second and peak memory.

`--rows` sets the size if it is 10,000 or more; otherwise it is 5,000,000. The model is tiny and the texts repeat, so
that the scoring between the two commands takes minutes. It is not timed.
"""

import json
import os
import subprocess
import time
from itertools import cycle, islice

from tests.benchmarks.harness import fresh, print_table
from tests.system import PCTL, System


def run(bench):
    most = bench.rows if bench.rows >= 10_000 else 5_000_000
    memes, table = bench.data / "semeval2021" / "training_set_task1.txt", []
    texts = [json.dumps(meme["text"]) for meme in json.loads(memes.read_bytes())[:100]]
    (folder := bench.scratch / "dumps").mkdir()
    with System(folder, PCTL_SILENCE_SECONDS="45") as system:
        system.submit(
            "train", "--train", memes, "--base", fresh(_tiny, folder), "--seeds", 1, "--set", "epochs=1", "--wait"
        )
        for rows in (most // 10, most):
            with (folder / "dump.jsonl").open("w") as dump:
                dump.writelines(
                    f'{{"id": "{rows}-{at}", "text": {text}}}\n' for at, text in enumerate(islice(cycle(texts), rows))
                )
            job, *submit = _measure(
                system, rows, "submit", "score", "dump.jsonl", "--model", "default", "--reads", "anything"
            )
            assert system.start("wait", job).wait() == 0
            summary, *results = _measure(system, rows, "results", job, "--out", "scored.jsonl", "--json")
            assert json.loads(summary)["written"] == rows
            table.append((f"{rows:,}", *submit, *results))
    print_table("Large dumps", ("Rows", "`submit`, rows/s", "Peak MB", "`results`, rows/s", "Peak MB"), table)


def _tiny(folder):
    """In a process of its own: on Linux a child's peak memory starts at its parent's, so this one must stay small."""
    from tests.tiny import tiny_encoder

    return tiny_encoder(folder / "tiny")


def _measure(system, rows, *arguments):
    began = time.perf_counter()
    process = subprocess.Popen([PCTL, *arguments], env=system.env, cwd=system.folder, stdout=subprocess.PIPE, text=True)
    printed = process.stdout.read().strip()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return printed, f"{rows / (time.perf_counter() - began):,.0f}", f"{usage.ru_maxrss / 1000:.0f}"
