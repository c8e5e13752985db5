"""Dispatch through Celery on Redis. A message is only a hint that a task is ready, and may be lost or repeated."""

import ssl
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from celery import Celery
from kombu.exceptions import KombuError
from redis import RedisError

from pctl.scheduler import attempts
from pctl.scheduler.journal import Journal
from pctl.shared.errors import UnavailableError
from pctl.shared.settings import Settings
from pctl.shared.store import Store

RUN = "pctl.run"
WINDOW = 4
"""A job's unclaimed tasks on one queue. A job submitted behind it waits for no more than these."""


def celery_app(settings: Settings, timeout: float) -> Celery:
    app = Celery("pctl", set_as_current=False, fixups=[])
    app.conf.update(
        broker_url=_verified(str(settings.broker)),
        broker_transport_options={
            # Without these, a worker whose connection drops in silence lives on and consumes nothing.
            "socket_timeout": timeout,
            "socket_connect_timeout": min(timeout, 5),
            "socket_keepalive": True,
            "health_check_interval": 10,
            "max_retries": 0,
        },
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
        accept_content=["json"],
        task_serializer="json",
        task_ignore_result=True,
        task_acks_late=False,  # Attempts do the recovery. A late acknowledgement would start a long task twice.
        task_publish_retry=False,
        worker_disable_prefetch=True,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_proc_alive_timeout=60,
    )
    return app


def queue_name(store: Store, route: str) -> str:
    return f"pctl.{store.id}.{route}"


class Broker:
    """A connection for sending, which gives up quickly: what is not sent now is sent by a reconciler."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self.app = settings, celery_app(settings, timeout=2)
        self._connection: Any = None
        self._lock = threading.Lock()

    def ping(self) -> None:
        with self.connected() as connection:
            connection.default_channel.client.ping()

    @contextmanager
    def connected(self) -> Iterator[Any]:
        with self._lock:
            self._connection = self._connection or self.app.connection_for_write(_verified(str(self._settings.broker)))
            try:
                yield self._connection
            except (KombuError, RedisError, OSError) as error:
                self._connection.collect()
                self._connection = None
                problem = f"The broker {self._settings.broker} cannot be used: {str(error).rstrip('.')}"
                raise UnavailableError(self._settings.mask(f"{problem}. Start Redis, or check PCTL_BROKER.")) from error


class BrokerDispatch:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._broker = Broker(settings)

    def send(self, journal: Journal) -> None:
        """Keep the job's window full, and send again, with back-off, what stays unclaimed."""
        if not (window := self._window(journal)):
            return
        # Redis remembers what was sent, so all senders agree, and when it is wiped everything is sent again at once.
        names = {index: self._sent_key(journal, index) for index in window}
        with self._broker.connected() as connection:
            redis = connection.default_channel.client
            for (index, name), is_sent in zip(names.items(), redis.mget(names.values()), strict=True):
                if not is_sent and redis.set(name, 1, nx=True, px=self._resend_after(1)):
                    queue = queue_name(self._store, journal.route(index))
                    self._broker.app.send_task(
                        RUN, (journal.job.id, index), queue=queue, connection=connection, ignore_result=True
                    )
                    times, _ = redis.pipeline().incr(f"{name}:times").expire(f"{name}:times", 600).execute()
                    redis.pexpire(name, self._resend_after(times))

    def hand_back(self, journal: Journal, index: int) -> None:
        with self._broker.connected() as connection:
            connection.default_channel.client.delete(self._sent_key(journal, index))
        self.send(journal)

    def _window(self, journal: Journal) -> list[int]:
        queued: Counter[tuple[str, bool]] = Counter()
        window = []
        for index in journal.ready(attempts.running(self._store, self._settings)):
            # Tasks that wait for a better machine must not hold up those that any can run.
            is_declined = index in journal.marks and journal.marks[index].word == "declined"
            queued[kind := (journal.route(index), is_declined)] += 1
            if queued[kind] <= WINDOW:
                window.append(index)
        return window

    def _sent_key(self, journal: Journal, index: int) -> str:
        tried = journal.marks[index].attempts if index in journal.marks else 0
        return f"pctl.{self._store.id}.sent:{journal.job.id}:{journal.round.number}:{index}:{tried}"

    def _resend_after(self, times: int) -> int:
        """Milliseconds until a task that has been sent so many times is sent again."""
        return round(1000 * self._settings.silence * min(1, 2 ** min(times, 3) / 8))


def _verified(url: str) -> str:
    """Left to itself, kombu accepts any certificate from a `rediss://` server."""
    parts = urlsplit(url)
    if parts.scheme != "rediss":
        return url
    options = {"ssl_cert_reqs": ssl.CERT_REQUIRED.name} | dict(parse_qsl(parts.query))
    return parts._replace(query=urlencode(options)).geturl()
