"""What `pctl submit --dry-run` shows."""

from collections import Counter
from collections.abc import Sequence

from rich.table import Table

from pctl.cli.terminal import console, duration, print_json, say, table
from pctl.scheduler import jobs
from pctl.scheduler.plans.graph import Graph
from pctl.scheduler.registry import models
from pctl.shared.records.job import Job
from pctl.shared.steps import OCR

_MOST_TASKS = 60


def show_sweep(plans: Sequence[tuple[Graph, Job]], *, as_json: bool) -> None:
    if as_json:
        for graph, job in plans:
            show_plan(graph, job, as_json=True)
        return
    rows, to_run, calls = [], set[str](), dict[str, int]()
    for graph, job in plans:
        done = jobs.find_done(graph.store, job, asking_again=True)
        left = {task.key for index, task in enumerate(job.tasks) if index not in done}
        rows.append((job.title, len(job.tasks), len(done), len(left & to_run), len(left - to_run)))
        to_run |= left
        calls |= graph.llm_calls
    console().print(table(["~Job", ">Tasks", ">Done", ">Shared with those above", ">To run"], rows))
    for note in dict.fromkeys(note for _, job in plans for note in job.all_notes):
        say(note)
    if calls:
        say(f"Up to {sum(count for key, count in calls.items() if key in to_run):,} LLM calls.")
    say(f"{len(to_run):,} tasks would run, for {len(plans)} jobs. Nothing was submitted.")


def show_plan(graph: Graph, job: Job, *, as_json: bool) -> None:
    done = {job.tasks[index].key for index in jobs.find_done(graph.store, job, asking_again=True)}
    calls = sum(count for key, count in graph.llm_calls.items() if key not in done)
    shards = job.predictions.shards if job.predictions and not job.model else ()
    rows, seconds = sum(shard.size for shard in shards), _seconds_to_score(graph, job, done)
    if as_json:
        tasks = [
            {"key": task.key, "step": task.step, "title": task.title, "queue": task.queue, "needs": sorted(task.needs)}
            | {"state": "done" if task.key in done else "pending", "reused": task.key in done}
            for task in job.tasks
        ]
        figures = {"rows": rows, "shards": len(shards), "llm_calls": calls, "seconds": seconds}
        print_json({"kind": job.kind, "title": job.title, "tasks": tasks, "notes": job.all_notes} | figures)
        return
    console().print(_by_task(job, done) if len(job.tasks) <= _MOST_TASKS else _by_step(job, done))
    facts = [
        *job.all_notes,
        f"{rows:,} rows in {len(shards):,} shard{'s' * (len(shards) > 1)}." if shards else "",
        f"Up to {calls:,} LLM calls." if graph.llm_calls else "",
        f"About {duration(seconds)} on one worker like the last, once the members are loaded." if seconds else "",
        f"{len(job.tasks) - len(done):,} of {len(job.tasks):,} tasks would run. Nothing was submitted.",
    ]
    say("\n".join(filter(None, facts)))


def _by_task(job: Job, done: set[str]) -> Table:
    places = {task.key: place for place, task in enumerate(job.tasks, 1)}
    rows = []
    for task in job.tasks:
        after = ",".join(map(str, sorted(places[key] for key in task.needs)))
        rows.append(
            (places[task.key], task.step, task.title, task.queue, after, "done" if task.key in done else "to run")
        )
    return table([">#", "Step", "~Task", "Queue", "~After", "State"], rows)


def _by_step(job: Job, done: set[str]) -> Table:
    totals = Counter(task.step for task in job.tasks)
    reused = Counter(task.step for task in job.tasks if task.key in done)
    return table(["Step", ">Tasks", ">Done"], [(step, total, reused[step]) for step, total in totals.items()])


def _seconds_to_score(graph: Graph, job: Job, done: set[str]) -> float | None:
    if not job.predictions or not job.predictions.model:
        return None
    if any(task.key not in done for task in job.tasks_of(OCR)):  # Reading takes far longer, at an unknown pace.
        return None
    pace = models.seconds_per_row(graph.store, job.predictions.model)
    return pace and pace * sum(shard.size for shard in job.predictions.shards if shard.votes.task not in done)
