"""`pctl doctor`. Each check says what it found, or raises an error that names the cure."""

import shutil
import sys
import time
from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

import click

from pctl.cli.context import Context, example, json_option, pass_context
from pctl.cli.terminal import console, print_json, table
from pctl.scheduler import routes, slots
from pctl.shared import machine
from pctl.shared.errors import InputError, PctlError, UnavailableError
from pctl.shared.settings import Settings
from pctl.shared.store import FORMAT_VERSION, check_usable, open_store
lazy from pctl.scheduler.broker import Broker
lazy from pctl.worker.models.llm.endpoint import check_endpoint

_MOST_SKEW = 600  # Seconds. S3 refuses a request that was signed a quarter of an hour from its own time.
_LEAST_DISK = 2 * 10**9


class Finding(NamedTuple):
    name: str
    state: Literal["ok", "failed"]
    detail: str


@click.command(epilog=example("pctl doctor"))
@json_option
@pass_context
def doctor(context: Context, as_json: bool) -> None:
    """Check the store, the broker, the workers, the GPU, the cache and the LLM endpoint."""
    findings = list(examine(context.settings))
    if as_json:
        print_json([finding._asdict() for finding in findings])
    else:
        console().print(table(["Check", "State", "~Detail"], findings))
    sys.exit(any(finding.state == "failed" for finding in findings))


def examine(settings: Settings) -> Iterator[Finding]:
    checks = {"store": _store, "broker": _broker, "workers": _workers, "gpu": _gpu, "cache": _cache, "llm": _llm}
    for name, check in checks.items():
        try:
            yield Finding(name, "ok", settings.mask(check(settings)))
        except PctlError as error:
            yield Finding(name, "failed", settings.mask(str(error)))


def _store(settings: Settings) -> str:
    check_usable(store := open_store(settings.store, patience=3))
    if (skew := abs(store.now() - time.time())) > _MOST_SKEW:
        raise UnavailableError(f"This machine's clock is {skew / 60:.0f} minutes from the store's. Set it, or run NTP.")
    return f"{store.url}, format {FORMAT_VERSION}"


def _broker(settings: Settings) -> str:
    if not settings.broker:
        return "None is set, so jobs run on this machine."
    Broker(settings).ping()
    return settings.broker


def _workers(settings: Settings) -> str:
    try:
        workers = slots.living_workers(store := open_store(settings.store, patience=3), settings)
    except PctlError:
        raise UnavailableError("Workers are found through the store. Mend that first.") from None
    if not settings.broker:
        return f"{len(workers)} running. Local workers start when there is work."
    served = {route for worker in workers for route in worker.routes}
    if missing := [queue for queue in ("gpu", "cpu") if queue not in served]:
        raise UnavailableError(
            f"No worker serves {' or '.join(missing)}. Run `pctl worker` with this store and broker."
        )
    if (llm := routes.fingerprint(store, settings.llm)) and llm.route(local=False) not in served:
        raise UnavailableError("No worker has this LLM endpoint. Run `pctl worker` with the same URL and model.")
    kinds = Counter(f"{','.join(worker.queues)} on {worker.device}" for worker in workers)
    notes = dict.fromkeys(worker.note for worker in workers if worker.note)
    return " ".join([f"{'; '.join(f'{count} for {kind}' for kind, count in sorted(kinds.items()))}.", *notes])


def _gpu(settings: Settings) -> str:
    cards, problems = slots.find_gpus(settings)
    where = f"Models run on {', '.join(card.name for card in cards)}."
    if problems:
        found = " ".join([where, *problems]) if cards else slots.why_cpu(settings)
        cure = "Install a driver and a build of torch that suit the card, or leave it out of CUDA_VISIBLE_DEVICES."
        raise UnavailableError(f"{found} {cure}")
    return where if cards else f"{slots.why_cpu(settings)} It has {machine.cores()} cores."


def _cache(settings: Settings) -> str:
    free = shutil.disk_usage(next(path for path in (settings.cache, *settings.cache.parents) if path.exists())).free
    if free < _LEAST_DISK:
        raise UnavailableError(
            f"{settings.cache} has {free / 1e9:.1f} GB free. Make room, or set PCTL_CACHE elsewhere."
        )
    return f"{settings.cache}, {free / 1e9:.0f} GB free, of which it uses up to {settings.cache_bytes / 1e9:g}."


def _llm(settings: Settings) -> str:
    if not settings.llm:
        if any(settings.environment.get(name) for name in ("PCTL_LLM_URL", "PCTL_LLM_MODEL")):
            raise InputError("Only one of PCTL_LLM_URL and PCTL_LLM_MODEL is set. Set both.")
        return "None is set. Paraphrases, --translate and zero-shot need PCTL_LLM_URL and PCTL_LLM_MODEL."
    check_endpoint(settings.llm)
    return f"{settings.llm.model} answers."
