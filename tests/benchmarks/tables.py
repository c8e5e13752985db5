"""Reading a dump and writing its results: rows a second and peak memory, at a tenth of the rows and at all of them.

`--rows` sets the size if it is 10,000 or more; otherwise it is 500,000.
"""

import csv
import json
import time
from itertools import cycle, islice

from tests.benchmarks.harness import contend, fresh, print_table

SHARD_ROWS = 10_000


def run(bench):
    most = bench.rows if bench.rows >= 10_000 else 10_000 if bench.tiny else 500_000
    table = []
    for rows in (most // 10, most):
        for suffix in (".jsonl", ".json", ".csv", ".parquet"):
            path = bench.scratch / f"dump{suffix}"
            fresh(_make_dump, bench.data, path, rows)
            for verb, work in {"read": _read, "write": _write}.items():
                done = contend(work, path, rows)
                table.append((f"{verb} {suffix}", f"{rows:,}", *done.value, done.megabytes))
            path.unlink()
    print_table("Tables", ("", "Rows", "Rows/s", "Rows per CPU second", "Peak MB"), table)


def _make_dump(data, path, count):
    memes = json.loads((data / "semeval2021" / "training_set_task1.txt").read_bytes())
    rows = ({"id": f"{at:08}", "text": f"{meme['text']} {at}"} for at, meme in enumerate(islice(cycle(memes), count)))
    if path.suffix == ".parquet":
        import pyarrow as pa
        import pyarrow.parquet as pq

        batches = iter(lambda: list(islice(rows, SHARD_ROWS)), [])
        pq.write_table(pa.concat_tables(map(pa.Table.from_pylist, batches)), path)
        return
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            writer = csv.DictWriter(file, ["id", "text"])
            writer.writeheader()
            writer.writerows(rows)
        elif path.suffix == ".json":
            file.writelines(("," if at else "[") + json.dumps(row) for at, row in enumerate(rows))
            file.write("]")
        else:
            file.writelines(json.dumps(row) + "\n" for row in rows)


def _read(path, rows):
    from pctl.shared.tables.columns import Columns
    from pctl.shared.tables.dumps import read_dump

    return _measure(lambda: sum(map(len, read_dump([path], Columns(), SHARD_ROWS))), rows)


def _write(path, rows):
    import numpy as np
    import pyarrow as pa

    from pctl.shared.labels.decision_rule import DecisionRule
    from pctl.shared.labels.label_set import persuasion_labels
    from pctl.shared.tables.writers.results import write_results

    labels, random = persuasion_labels(), np.random.default_rng(0)
    thresholds = np.array(DecisionRule(labels=labels, threshold=0.25).node_thresholds)

    def shards():
        for start in range(0, rows, SHARD_ROWS):
            ids = pa.array(np.arange(start, min(start + SHARD_ROWS, rows))).cast(pa.string())
            # About two labels a row, as the real memes have.
            scores = random.random((len(labels.names), len(ids)), np.float32) * np.float32(0.28)
            votes = {"id": ids, "status": pa.repeat("ok", len(ids))}
            yield pa.table(votes | {"scores": pa.StructArray.from_arrays(list(scores), labels.names)}), None

    return _measure(lambda: write_results(shards(), path, labels=labels, threshold=thresholds).rows, rows)


def _measure(work, rows):
    wall, cpu = time.perf_counter(), time.process_time()
    assert work() == rows
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return f"{rows / wall:,.0f}", f"{rows / cpu:,.0f}"
