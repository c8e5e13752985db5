"""Scoring with a vote: each of pctl's interfaces, beside peers that run every member on rows sorted by length.

Only a peer's inner loop is timed, from texts to the vote. Labels are compared with those of pctl's fp32, which is
first checked against stock transformers.
"""

import json
import uuid
from collections import Counter
from contextlib import ExitStack
from functools import cache, partial
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from pctl.shared.labels.thresholds import given_labels
from pctl.shared.records.member import MemberCard
from tests.benchmarks import corpus, ours
from tests.benchmarks.harness import as_installed, command, contend, each, exported, fresh, print_table, reports
from tests.benchmarks.peers import batching, runtimes
from tests.system import cluster

SMALL = 50
COMMAND, LOADED, ON_CLUSTER = "`pctl submit score --out`", "`pctl.load().predict`", "The command on a warm cluster"
EXACT, STOCK = f"{LOADED}, fp32", "transformers, sorted, fp32"


class Entry(NamedTuple):
    rows: np.ndarray
    """The numbers of the texts that it scored."""
    seconds: float
    scores: np.ndarray
    megabytes: int
    passes: dict[str, float]
    """By arithmetic, the share of the rows that ran in it."""
    peer: str = ""
    """How it ran, if it is a peer."""

    @property
    def rate(self):
        return len(self.rows) / self.seconds


def run(bench):
    _, members = exported(bench.vote())
    inputs = {
        "Many short texts": (_many, corpus.short_texts, bench.rows),
        "Few short texts": (_few, corpus.short_texts, SMALL),
        "Long texts": (_few, corpus.long_texts, max(8, bench.rows // 32)),
    }
    with ExitStack() as stack:
        on_cluster = cache(partial(_cluster, bench, stack))
        for title, (compare, texts, count) in bench.wanted(inputs).items():
            compare(Contest(bench, title, texts(bench, members, count), on_cluster))


def _many(contest):
    bench, precision = contest.bench, contest.bench.processor.precision
    some, few = (batching.whole_batches(contest.lengths, count) for count in (bench.subset, bench.subset // 4))
    # Where there is bf16, no fp32 peer comes near it.
    fp32_rows = some if precision == "bf16" else contest.all
    contenders = {
        STOCK: partial(contest.stock, "fp32", few),
        "`transformers.pipeline`": partial(contest.pipeline, few[::2]),
        "ONNX Runtime, fp32": partial(contest.onnx_runtime, "fp32", fp32_rows),
        "ONNX Runtime, int8": partial(contest.onnx_runtime, "int8", some),
        f"OpenVINO, {precision}": partial(contest.openvino, precision),
        f"{COMMAND}, first use": partial(contest.command, bench.local, "vote", rows=some),
        COMMAND: partial(contest.command, bench.local, "vote"),
        LOADED: partial(contest.loaded, "vote"),
        "The command with `--precision bf16`": partial(contest.command, bench.local, "vote", "bf16"),
        ON_CLUSTER: contest.on_cluster,
    }
    if not find_spec("onnxruntime"):
        print("ONNX Runtime is left out, because it is not installed. It has no build for Python 3.15 yet.")
        contenders = {name: contender for name, contender in contenders.items() if not name.startswith("ONNX")}
    if any(MemberCard.read(member).settings.get("pooling") == "tokens" for member in contest.members):
        del contenders["`transformers.pipeline`"]  # It has no task that pools tokens.
    entries = contest.enter(contenders)
    contest.report(entries)
    if bench.student:
        command(bench.local, "models", "import", bench.student, "--name", "student")
        students = {
            f"The student, {COMMAND}, first use": partial(contest.command, bench.local, "student", rows=some),
            f"The student, {COMMAND}": partial(contest.command, bench.local, "student"),
            f"The student, {LOADED}": partial(contest.loaded, "student"),
        }
        contest.report({name: entry for name, entry in entries.items() if entry.peer} | each(students), "student")


def _few(contest):
    precision = contest.bench.processor.precision
    contenders = {
        f"OpenVINO, {precision}": partial(contest.openvino, precision),
        COMMAND: partial(contest.command, contest.bench.local, "vote"),
        LOADED: partial(contest.loaded, "vote"),
        ON_CLUSTER: contest.on_cluster,
    }
    contest.report(contest.enter(contenders))


def _cluster(bench, stack):
    """One worker, with Redis and MinIO on this machine."""
    from tests import servers

    (folder := bench.scratch / "scoring-cluster").mkdir()
    redis = stack.enter_context(servers.running(servers.Redis(folder / "redis")))
    minio = stack.enter_context(servers.running(servers.Minio(folder / "minio")))
    system = stack.enter_context(as_installed(cluster(folder, redis, minio)))
    system.start("worker")
    command(system, "models", "import", bench.vote(), "--name", "vote")
    return system


class Contest:
    """All contenders' ways to score the same texts."""

    def __init__(self, bench, title, texts, cluster):
        self.bench, self._title, self._texts, self._cluster = bench, title, texts, cluster
        self._model, self.members = exported(bench.vote())
        self._labels, self._weights = self._model.labels.names, [member.weight for member in self._model.members]
        self.all, self.lengths = np.arange(len(texts)), np.array(corpus.token_counts(self.members[0], texts))
        self._operations = {}
        self._exact = each({EXACT: partial(self.loaded, "vote", "fp32")})[EXACT]

    def enter(self, contenders):
        return each(self.bench.wanted(contenders)) | {EXACT: self._exact}

    def loaded(self, model, precision="auto"):
        run = contend(ours.predict, self.bench.local.env, model, precision, self._texts, self._labels)
        seconds, scores, told, self._operations[model] = run.value
        return Entry(self.all, seconds, scores, run.megabytes, _passes(told))

    def command(self, system, model, precision="auto", rows=None, texts=None):
        rows, mark = self.all if rows is None else rows, uuid.uuid4().hex
        # With new ids, no result is reused.
        dump = [{"id": f"{mark}-{at}", "text": text} for at, text in enumerate(texts or self._of(rows))]
        options = ["--model", model, "--precision", precision, "--out", f"{mark}.jsonl"]
        run = command(system, "submit", "score", system.write("dump.jsonl", dump), *options)
        written = map(json.loads, (system.folder / f"{mark}.jsonl").read_bytes().splitlines())
        scores = np.array([[(row["scores"] or {}).get(label, np.nan) for label in self._labels] for row in written])
        return Entry(rows, run.seconds, scores, run.megabytes, _passes(reports(system, run.value, "score")))

    def on_cluster(self):
        self.command(self._cluster(), "vote", texts=batching.warm_up_texts(self._texts))
        return self.command(self._cluster(), "vote")

    def openvino(self, precision):
        return self._converted(runtimes.openvino, [runtimes.OPENVINO], precision, self.all)

    def onnx_runtime(self, precision, rows):
        names = [runtimes.ONNX, *[runtimes.ONNX_INT8] * (precision == "int8")]
        return self._converted(runtimes.onnx_runtime, names, precision, rows)

    def stock(self, precision, rows):
        from tests.benchmarks.peers import stock

        entry = self._sorted(stock.runtime, [precision], precision, rows, batch_tokens=[512])
        np.testing.assert_allclose(self._exact.scores[rows], entry.scores, atol=1e-4, err_msg="pctl's fp32 is wrong.")
        return entry

    def pipeline(self, rows):
        from tests.benchmarks.peers import stock

        run = contend(stock.pipeline_vote, self.members, self._weights, self._of(rows), self._labels)
        return Entry(rows, *run.value, run.megabytes, {"fp32": 1}, "fp32, a row at a time")

    def _converted(self, runtime, names, precision, rows):
        from tests.benchmarks.peers import stock

        folder = self.bench.scratch
        if missing := [name for name in names if not runtimes.converted(folder, self.members[-1], name).exists()]:
            fresh(stock.convert, folder, self.members, missing)
        runtime = partial(runtime, folder, precision, self.bench.processor.threads)
        # At most 8,000 tokens for each try.
        trial = min(max(SMALL, len(rows) // 4), int(8000 / self.lengths.mean()))
        return self._sorted(runtime, runtimes.MODES, precision, rows, trial_rows=trial)

    def _sorted(self, runtime, modes, precision, rows, **options):
        run = contend(batching.vote, runtime, modes, self.members, self._weights, self._of(rows), **options)
        lap, scores, how = run.value
        columns = list(map(MemberCard.read(self.members[0]).labels.index, self._labels))
        return Entry(rows, lap.seconds, scores[:, columns], run.megabytes, {precision: 1}, how)

    def _of(self, rows):
        return [self._texts[row] for row in rows]

    def report(self, entries, model="vote"):
        best = max((entry.rate for entry in entries.values() if entry.peer and self._judge(entry)[2]), default=None)
        print_table(
            f"{self._title} for the {model}: {len(self._texts):,} of {self.lengths.mean():.0f} tokens on average, "
            f"with the {'final' if self.bench.final else 'tuning'} half of PTC, and a vote of {len(self.members)}. "
            "A subset is whole batches from all along the sorted rows.",
            [
                *("Scoring", "Rows", "Seconds", "Rows/s", "Against the fastest faithful peer"),
                *("The fp32 vote's labels", "Mean absolute error", "Faithful", "Path", "Matrix rate", "Peak MB"),
            ],
            [[name, *self._line(entry, best, model)] for name, entry in entries.items()],
        )

    def _judge(self, entry):
        exact, thresholds = self._exact.scores[entry.rows], self._model.label_thresholds
        same = (given_labels(entry.scores, thresholds) == given_labels(exact, thresholds)).all(1).mean()
        error = np.abs(entry.scores - exact).mean()
        return same, error, same >= 0.99 and error <= 0.003

    def _line(self, entry, best, model):
        same, error, faithful = self._judge(entry)
        one_pass = (self._operations["vote"].plain if entry.peer else self._operations[model].ours)[entry.rows].sum()
        # Rows that were scored again are taken to be of average length.
        operations = {name: share * one_pass for name, share in entry.passes.items()}
        path = " and ".join(name if share == 1 else f"{share:.0%} in {name}" for name, share in entry.passes.items())
        return [
            f"{len(entry.rows):,}" + ", a subset" * (len(entry.rows) < len(self.all)),
            f"{entry.seconds:.2f}",
            f"{entry.rate:,.1f}",
            f"{entry.rate / best:.2f}x" if best else "",
            f"{same:.1%}",
            f"{error:.5f}",
            "yes" if faithful else "no",
            entry.peer or path,
            self.bench.processor.share(operations, entry.seconds),
            f"{entry.megabytes:,}",
        ]


def _passes(told):
    rows = Counter()
    for report in told:
        rows += {report["precision"]: report["rows"]}
        rows += {"fp32": report.get("rows_in_fp32", 0)}
    return {name: count / sum(report["rows"] for report in told) for name, count in rows.items()}
