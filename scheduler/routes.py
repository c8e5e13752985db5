"""Which workers may take a task. A route is a queue, except that each LLM endpoint has a route of its own.

So a job's texts go only to the endpoint that it was submitted with. The store and the broker see only fingerprints.
"""

import hashlib
from collections.abc import Iterable
from functools import cache
from urllib.parse import urlsplit

from pctl.shared.errors import InputError
from pctl.shared.settings import Llm
from pctl.shared.spec import Spec, canonical
from pctl.shared.steps import Queue
from pctl.shared.store import Store


class Fingerprint(Spec):
    endpoint: str
    """Of the address and the model. On a cluster this must match, and the workers bring the key."""
    account: str
    """Of the key and the whole URL too. Without a broker this must match, so that nobody pays for another's job."""

    def route(self, *, local: bool) -> str:
        return f"llm.{self.account if local else self.endpoint}"


def fingerprint(store: Store, llm: Llm | None) -> Fingerprint | None:
    if not llm:
        return None
    try:
        url = urlsplit(llm.url)
    except ValueError:  # Its message may quote a password.
        raise InputError("PCTL_LLM_URL is not a valid URL.") from None
    address = [url.scheme, url.netloc.rpartition("@")[2].lower(), url.path.rstrip("/"), llm.model]
    secrets = [url.username, url.password, url.query, llm.key]
    return Fingerprint(
        endpoint=_hash(canonical(address), store.id), account=_hash(canonical(address + secrets), store.id)
    )


def served(store: Store, queues: Iterable[Queue], llm: Llm | None) -> tuple[str, ...]:
    """The routes of a worker with these queues and this endpoint."""
    routes: list[str] = []
    for queue in queues:
        if queue != "llm":
            routes.append(queue)
        elif own := fingerprint(store, llm):
            routes += [own.route(local=True), own.route(local=False)]
    return tuple(routes)


@cache
def _hash(data: bytes, salt: str) -> str:
    """Salted and slowed, since whoever reads the store could try guesses at a password."""
    return hashlib.pbkdf2_hmac("sha256", data, salt.encode(), 20_000, 8).hex()
