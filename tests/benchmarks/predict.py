"""One text, from starting a process to the answer."""

import subprocess
import sys
from operator import attrgetter

from pctl.shared.records.member import MemberCard
from tests.benchmarks.harness import command, exported, print_table
from tests.benchmarks.watch import watched

TEXT = "only a fool would trust those crooks with our money"
SCRIPT = """
import sys
from transformers import pipeline

task, text, *members = sys.argv[1:]
options = {"top_k": None} if task == "text-classification" else {}
for member in members:
    print(pipeline(task, member, **options)(text))
"""


def run(bench):
    _, members = exported(bench.vote())
    task = "token" if MemberCard.read(members[0]).settings.get("pooling") == "tokens" else "text"
    script = [sys.executable, "-c", SCRIPT, f"{task}-classification", TEXT, *members]

    def ours():
        return command(bench.local, "predict", "--model", "vote", TEXT)

    first = ours()
    turns = [(watched(lambda: subprocess.check_output(script)), ours()) for _ in range(1 if bench.tiny else 3)]
    peer, later = (min(runs, key=attrgetter("seconds")) for runs in zip(*turns, strict=True))
    runs = {
        "A script with `transformers.pipeline`": peer,
        "`pctl predict`, this run's first": first,
        "`pctl predict`": later,
    }
    print_table(
        f"One text with a vote of {len(members)}: the whole process, and the best of {len(turns)}.",
        ["Predicting", "Seconds", "Against the script", "Peak MB"],
        [
            [name, f"{run.seconds:.2f}", f"{peer.seconds / run.seconds:.2f}x", f"{run.megabytes:,}"]
            for name, run in runs.items()
        ],
    )
    print(f"\n`pctl status`: {min(command(bench.local, 'status').seconds for _ in range(3)):.2f} s, the best of 3.")
