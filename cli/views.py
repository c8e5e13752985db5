"""How jobs, tasks, workers and scores look in a terminal."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from pctl.cli.terminal import duration, table
from pctl.scheduler.jobs import Summary
from pctl.scheduler.slots import WorkerInfo
from pctl.scheduler.status import JobStatus, TaskStatus
from pctl.shared.plain_text import plain
from pctl.shared.records.model import LEAK_NOTE, Model
lazy from pctl.scheduler.plans.members import KINDS
lazy from pctl.scheduler.registry.findings import remarks, score_tables, warnings

_MOST_TASKS = 30
_MEASURES = (">Hierarchical F1", ">Micro F1", ">Macro F1")


def line(text: str, style: str = "") -> Text:
    return Text(plain(text), style=style)


def jobs_view(statuses: list[JobStatus]) -> Iterator[RenderableType]:
    rows = [
        (
            job.id,
            job.kind,
            job.model or job.title,
            job.state,
            f"{job.done:,}/{job.total:,}",
            duration(status.seconds_left),
        )
        for status in statuses
        for job in [status.summary]
    ]
    yield table(["Job", "Kind", "~What", "State", ">Tasks", ">Left"], rows)
    if running := [task for status in statuses for task in status.tasks if task.progress]:
        yield Group(line(""), _running_view(running))
    jobs_by_trouble = defaultdict(list)
    for status in statuses:
        for trouble in list(troubles(status))[:2]:
            jobs_by_trouble[trouble].append(status.summary.id)
    for trouble, [first, *others] in jobs_by_trouble.items():
        yield line(f"{len(others) + 1:,} jobs: {trouble}" if others else f"{first}: {trouble}")


def job_view(status: JobStatus, *, every_task: bool) -> Iterator[RenderableType]:
    job = status.summary
    left = f", about {duration(status.seconds_left)} left" if status.seconds_left else ""
    yield line(
        f"Job {job.id}, {job.kind} {job.title}: {job.state}, {job.done:,} of {job.total:,} tasks done{left}", "bold"
    )
    if every_task and len(status.tasks) <= _MOST_TASKS:
        rows = [
            (
                task.step,
                task.title,
                task.state,
                task.attempts,
                "reused" if task.reused else duration(task.seconds or None),
            )
            for task in status.tasks
        ]
        yield table(["Step", "~Task", "State", ">Attempts", ">Time"], rows)
    else:
        yield _steps_view(status.tasks)
    if running := [task for task in status.tasks if task.progress]:
        yield Group(line(""), _running_view(running))
    yield from map(line, troubles(status))


def troubles(status: JobStatus) -> Iterator[str]:
    if status.cause:
        yield status.cause
    if status.waiting_for:
        yield f"Waiting for {status.waiting_for}."
    first_by_cause = {task.cause: task for task in reversed(status.tasks) if task.cause and task.state != "cancelled"}
    for cause, task in reversed(first_by_cause.items()):
        yield f"{name_of(task)} {'failed' if task.state == 'failed' else 'did not finish'}: {cause}"


def name_of(task: TaskStatus) -> str:
    return f"{task.step} ({task.title})" if task.title else task.step


def workers_view(workers: list[WorkerInfo]) -> Iterator[RenderableType]:
    yield table(["Worker", "Queues", "~Device"], [(each.name, ",".join(each.queues), each.device) for each in workers])
    yield from map(line, dict.fromkeys(f"{each.name.partition('.')[0]}: {each.note}" for each in workers if each.note))


def evaluation_view(model: Model) -> Iterator[RenderableType]:
    for rows, lines in score_tables(model).items():
        yield table([f"~On {rows}", *_MEASURES], lines)
    yield from map(line, remarks(model))


def sweep_view(trials: Iterable[tuple[Summary, Model | None]]) -> Iterator[RenderableType]:
    """Each job's vote, in a table for each set of rows that was evaluated."""
    tables, without_scores = defaultdict(list), []
    sentences = []
    for job, model in trials:
        sentences += [f"{job.title}: {remark}" for remark in warnings(model)] if model else []
        if not model or not score_tables(model):
            without_scores.append((job.title, job.state, job.id, job.model))
            continue
        for rows, [*_, vote] in score_tables(model).items():
            tables[rows].append((job.title + " (leaky)" * model.leaky, *vote[1:], job.id, job.model))
    for rows, lines in tables.items():
        yield table([f"~On {rows}", *_MEASURES, "Job", "~Model"], lines)
    yield from map(line, sentences)
    if without_scores:
        yield table(["~Without scores", "State", "Job", "~Model"], without_scores)


def model_view(model: Model) -> Iterator[RenderableType]:
    origin = f"trained by job {model.job}" if model.job else "imported"
    yield line(f"{model.reference}, {origin} on {moment(model.created)}", "bold")
    reads = "English" if model.reads == "english" else "any language"
    yield line(f"It reads {reads}, and {model.in_words()}.\n")
    labels = zip(model.labels.labels.items(), model.label_thresholds, strict=True)
    yield table(["Label", ">Threshold", "~Meaning"], [(name, start, label.meaning) for (name, label), start in labels])
    yield line("")
    yield table(["~Member", "Kind", ">Weight"], [(each.title, each.kind, f"{each.weight:g}") for each in model.members])
    yield Group(line(""), *evaluation_view(model), line(LEAK_NOTE * model.leaky))
    if model.data:
        yield table(["Data", "~File", ">Rows"], [(file.role, file.name, file.rows) for file in model.data])
    kinds = {member.kind for member in model.members}
    unused = [stage for name, kind in KINDS.items() if name not in kinds for stage in kind.stages]
    stages = [(name, values) for name, values in model.recipe.items() if isinstance(values, dict)]
    stages = [
        (name, values)
        for name, values in stages
        if name not in unused and values.get("copies", values.get("epochs")) != 0 and values.get("tune") != "off"
    ]
    if settings := [(name, ", ".join(f"{key}={value}" for key, value in values.items())) for name, values in stages]:
        yield Group(line(""), table(["Stage", "~Settings"], settings))


def moment(time: datetime | None) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M}" if time else ""


def counts_view(statuses: Mapping[str, int], labels: Mapping[str, int]) -> Iterator[RenderableType]:
    rows = sum(statuses.values())
    given = [(label, count, f"{count / statuses['ok']:.1%}") for label, count in Counter(labels).most_common() if count]
    yield table(["~Label", ">Rows", ">Of those scored"], given) if given else line("No row has a label.")
    yield line(f"The job has {rows:,} rows: {listed(statuses)}.")
    if statuses.get("not_english"):
        yield line(
            "Rows that are not English have no labels. To have an LLM put them into English first, add --translate."
        )


def listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in Counter(counts).most_common() if count) or "none"


def _steps_view(tasks: list[TaskStatus]) -> Table:
    totals, done = Counter(task.step for task in tasks), Counter(task.step for task in tasks if task.state == "done")
    grid = Table.grid(padding=(0, 2))
    for step, total in totals.items():
        grid.add_row(step, ProgressBar(total, done[step], width=20), f"{done[step]:,}/{total:,}")
    return grid


def _running_view(tasks: list[TaskStatus]) -> Table:
    grid = Table.grid(padding=(0, 2))
    for task in tasks[:_MOST_TASKS]:
        if beat := task.progress:
            figures = [
                beat.activity,
                "" if beat.loss is None else f"loss {beat.loss:.4f}",
                f"{beat.rate:,.1f}/s, {duration(beat.seconds_left)} left" if beat.rate else "",
                f"on {beat.worker}",
            ]
            grid.add_row(
                line(name_of(task)),
                ProgressBar(1, beat.done / beat.total if beat.total else beat.phase_share or 0, width=14),
                line(", ".join(filter(None, figures))),
            )
    return grid
