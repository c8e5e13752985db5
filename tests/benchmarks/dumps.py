"""`submit score` and `results` as whole commands on large JSON Lines dumps: rows a second and peak memory.

`--rows` sets the size if it is 10,000 or more; otherwise it is 5,000,000. The model is tiny and the texts repeat, so
that the scoring between the two commands takes minutes. It is not timed.
"""

import json
import subprocess
from itertools import cycle, islice

from tests.benchmarks.harness import print_table
from tests.benchmarks.watch import watched
from tests.system import PCTL, System
from tests.tiny import tiny_encoder


def run(bench):
    most = bench.rows if bench.rows >= 10_000 else 10_000 if bench.tiny else 5_000_000
    memes, table = bench.data / "semeval2021" / "training_set_task1.txt", []
    texts = [json.dumps(meme["text"]) for meme in json.loads(memes.read_bytes())[:100]]
    (folder := bench.scratch / "dumps").mkdir()
    with System(folder, PCTL_SILENCE_SECONDS="45") as system:
        system.submit(
            "train",
            "--train",
            memes,
            "--base",
            tiny_encoder(folder / "tiny"),
            "--seeds",
            1,
            "--set",
            "epochs=1",
            "--set=corpus.epochs=0",
            "--wait",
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


def _measure(system, rows, *arguments):
    """The command's own process alone: the local worker that it starts goes on to score."""
    with subprocess.Popen([PCTL, *arguments], env=system.env, cwd=system.folder, stdout=subprocess.PIPE) as process:
        run = watched(lambda: process.communicate()[0].decode().strip(), only=process.pid)
    assert process.returncode == 0
    return run.value, f"{rows / run.seconds:,.0f}", run.megabytes
