"""The steps that have no peer, each within a real job on a local worker.

The voters are tiny, and the LLM is a stand-in that answers at once, so the times are pctl's own. `distill` and
`prompt_tune` train real bases for an epoch, on the small input alone.
"""

from collections import defaultdict
from itertools import cycle

from pctl.shared.steps import STEPS
from tests.benchmarks import corpus
from tests.benchmarks.harness import as_installed, command, print_table
from tests.benchmarks.t5 import t5_base
from tests.llm_stand_in import StandIn
from tests.system import System
from tests.tiny import tiny_encoder

ELSEWHERE = ("pretrain", "finetune", "lora", "score")
"""These have suites of their own."""
SMALL, LLM_SHARE = 64, 0.1
FOREIGN = "Вони брешуть нам кожного дня, вже {} днів"


def run(bench):
    (folder := bench.scratch / "steps").mkdir()
    voter, lines = tiny_encoder(folder / "voter"), []
    with StandIn() as llm, as_installed(System(folder, **llm.environment)) as system:
        for count in [SMALL] if bench.tiny else [SMALL, bench.rows]:
            lines += _time(system, _jobs(bench, system, voter, count))
    assert {line[0] for line in lines} == STEPS.keys() - ELSEWHERE, "A step has no benchmark."
    print_table(
        "Each step's first task in a job, with the imports that it needs. `compare` reads a tenth of the rows.",
        ["Step", "The job's rows", "Seconds", "The whole job's peak MB"],
        sorted(lines, key=lambda line: list(STEPS).index(line[0])),
    )


def _time(system, jobs):
    for rows, steps, arguments in jobs:
        run, seconds = command(system, "submit", *arguments, "--wait"), defaultdict(list)
        for task in system.tasks(run.value):
            seconds[task.step] += [] if task.reused else [task.seconds]
        yield from ([step, f"{rows:,}", f"{seconds[step][0]:.2f}", f"{run.megabytes:,}"] for step in steps)


def _jobs(bench, system, voter, count):
    """Each job's count of rows, the steps to read from it, and its arguments."""
    texts, memes = corpus.sentences(bench), corpus.memes(bench)
    rows = [{"text": text, "labels": meme["labels"]} for text, meme in zip(texts[:count], cycle(memes))]
    asked = max(1, int(count * LLM_SHARE))
    train, few = system.write("train.jsonl", rows), system.write("few.jsonl", rows[:asked])
    dump = system.write("dump.jsonl", [{"text": text} for text in texts[-count:]])
    foreign = system.write("foreign.jsonl", [{"text": FOREIGN.format(count + at)} for at in range(asked)])
    training = ["train", "--train", train, "--seeds", 1, "--set", "epochs=1", "--set", "corpus.epochs=0"]
    folds = ["--base", voter, "--folds", 2, "--set", "thresholds.tune=per-label", "--set", "synonyms.copies=1"]
    yield count, ["synonyms", "gather", "join_folds", "tune", "evaluate"], [*training, *folds]
    yield count, ["vote", "pseudo_labels"], ["augment", dump, "--method", "pseudo-labels", "--model", "default"]
    yield asked, ["paraphrase"], ["augment", few, "--method", "paraphrase", "--set", "rare_share=1"]
    yield asked, ["translate"], ["score", foreign, "--model", "default", "--translate"]
    yield 0, [], ["train", "--recipe", "zero-shot"]
    yield asked, ["zero_shot"], ["score", few, "--model", "zero-shot"]
    distilling = ["distill", "--model", "default", "--unlabelled", dump, "--name", "student"]
    distilling += ["--set", "epochs=1", "--set", "remixes=0"]
    if count == SMALL:
        yield 2 * count, ["distill", "compare"], [*distilling, *(["--base", voter] if bench.tiny else [])]
        yield count, ["prompt_tune"], [*training, "--recipe", "paper-t5", "--base", t5_base(bench)]
    else:
        yield count, ["compare"], [*distilling, "--base", voter]
