"""`pctl worker`, `doctor` and `gc`."""

import sys

import click

from pctl.cli.context import Context, example, json_option, pass_context, yes_option
from pctl.cli.terminal import confirm, console, print_json, say, table
from pctl.scheduler import gc as garbage_collection
from pctl.scheduler.doctor import examine
from pctl.scheduler.locks import holding
from pctl.scheduler.slots import slots_for
from pctl.shared.errors import InputError
from pctl.shared.settings import Settings
from pctl.shared.steps import QUEUES
from pctl.shared.store import check_create


@click.command(epilog=example("pctl worker --queues gpu"))
@click.option(
    "--queues", default=",".join(QUEUES), show_default=True, help="llm needs PCTL_LLM_URL and PCTL_LLM_MODEL."
)
@pass_context
def worker(context: Context, queues: str) -> None:
    """Run tasks until stopped, one at a time on each GPU. SIGTERM or Ctrl-C hands them back."""
    from pctl.worker.supervisor import supervise

    names = set(queues.replace(",", " ").split())
    if not names or not names.issubset(QUEUES):
        raise InputError(f"--queues takes some of {', '.join(QUEUES)}, not {queues!r}.")
    if not (slots := slots_for(context.settings, [queue for queue in QUEUES if queue in names])):
        raise InputError("The llm queue needs an endpoint. Set PCTL_LLM_URL and PCTL_LLM_MODEL.")
    check_create(context.store)
    for slot in slots:
        say(f"Serving {','.join(slot.queues)} on {slot.device}, for the store {context.store.url}.", err=True)
    if "llm" in names and not context.settings.llm:
        say("Not serving llm, because PCTL_LLM_URL and PCTL_LLM_MODEL are not set.", err=True)
    supervise(context.settings, slots)


@click.command(epilog=example("pctl doctor"))
@json_option
@pass_context
def doctor(context: Context, as_json: bool) -> None:
    """Check the store, the broker, the workers, the GPU, the cache and the LLM endpoint."""
    findings = list(examine(context.settings, _check_llm))
    if as_json:
        print_json([finding._asdict() for finding in findings])
    else:
        console().print(table(["Check", "State", "~Detail"], findings))
    sys.exit(any(finding.state == "failed" for finding in findings))


@click.command(epilog=example("pctl gc --keep-days 30"))
@click.option("--keep-days", type=click.FloatRange(0), default=7, show_default=True, help="Keep jobs that ended since.")
@click.option("--dry-run", is_flag=True, help="Only show what would go.")
@yes_option
@pass_context
def gc(context: Context, keep_days: float, dry_run: bool, yes: bool) -> None:
    """Free what no model, unfinished job or recent job refers to. Safe while jobs run."""
    store = context.store
    shown = garbage_collection.find_garbage(store, keep_days)
    for job_id in shown.jobs:
        say(f"Job {job_id}, with its logs and results")
    say(f"{len(shown.sizes):,} objects can go, {sum(shown.sizes.values()) / 1e6:,.1f} MB in all.")
    if dry_run or (shown.sizes and not confirm("Delete them?", yes=yes)):
        return
    with holding(store, context.settings, "gc"):
        freed = garbage_collection.collect(store, keep_days, shown)
    say(f"Freed {freed / 1e6:,.1f} MB.")


def _check_llm(settings: Settings) -> str:
    if not settings.llm:
        if any(settings.environment.get(name) for name in ("PCTL_LLM_URL", "PCTL_LLM_MODEL")):
            raise InputError("Only one of PCTL_LLM_URL and PCTL_LLM_MODEL is set. Set both.")
        return "None is set. Paraphrases, --translate and zero-shot need PCTL_LLM_URL and PCTL_LLM_MODEL."
    from pctl.worker.llm.endpoint import check_endpoint

    check_endpoint(settings.llm)
    return f"{settings.llm.model} answers."
