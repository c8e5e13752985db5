"""`pctl gc`."""

import click

from pctl.cli.context import Context, example, pass_context, yes_option
from pctl.cli.terminal import confirm, say
from pctl.scheduler import gc as garbage_collection
from pctl.scheduler.locks import holding
from pctl.worker.runtime.cache import Cache


@click.command(epilog=example("pctl gc --keep-days 30"))
@click.option("--keep-days", type=click.FloatRange(0), default=7, show_default=True, help="Keep jobs that ended since.")
@click.option("--dry-run", is_flag=True, help="Only show what would go.")
@yes_option
@pass_context
def gc(context: Context, keep_days: float, dry_run: bool, yes: bool) -> None:
    """Free what no model, unfinished job or recent job refers to. Safe while jobs run.

    The copies in this machine's cache go too, and workers elsewhere drop theirs.
    """
    store = context.store
    shown = garbage_collection.find_garbage(store, keep_days)
    for job_id in shown.jobs:
        say(f"Job {job_id}, with its logs and results")
    say(f"{len(shown.sizes):,} objects can go, {sum(shown.sizes.values()) / 1e6:,.1f} MB in all.")
    if dry_run or (shown.sizes and not confirm("Delete them?", yes=yes)):
        return
    with holding(store, context.settings, "gc"):
        freed = garbage_collection.collect(store, keep_days, shown)
    (cache := Cache(store, context.settings)).follow_gc()
    cache.trim()
    say(f"Freed {freed / 1e6:,.1f} MB.")
