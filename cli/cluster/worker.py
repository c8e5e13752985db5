"""`pctl worker`."""

import click

from pctl.cli.context import Context, example, pass_context
from pctl.cli.terminal import say
from pctl.scheduler.slots import slots_for
from pctl.shared.errors import InputError
from pctl.shared.steps import QUEUES
from pctl.shared.store import check_usable
from pctl.worker.runtime.supervisor import supervise


@click.command(epilog=example("pctl worker --queues gpu"))
@click.option(
    "--queues", default=",".join(QUEUES), show_default=True, help="llm needs PCTL_LLM_URL and PCTL_LLM_MODEL."
)
@pass_context
def worker(context: Context, queues: str) -> None:
    """Run tasks until stopped, one at a time on each GPU. SIGTERM or Ctrl-C hands them back."""
    names = set(queues.replace(",", " ").split())
    if not names or not names.issubset(QUEUES):
        raise InputError(f"--queues takes some of {', '.join(QUEUES)}, not {queues!r}.")
    if not (slots := slots_for(context.settings, [queue for queue in QUEUES if queue in names])):
        raise InputError("The llm queue needs an endpoint. Set PCTL_LLM_URL and PCTL_LLM_MODEL.")
    check_usable(context.store)
    for slot in slots:
        say(f"Serving {','.join(slot.queues)} on {slot.device}, for the store {context.store.url}.", err=True)
    for note in dict.fromkeys(slot.note for slot in slots if slot.note):
        say(note, err=True)
    if "llm" in names and not context.settings.llm:
        say("Not serving llm, because PCTL_LLM_URL and PCTL_LLM_MODEL are not set.", err=True)
    supervise(context.settings, slots)
