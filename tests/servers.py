"""Real Redis and MinIO for tests, with the faults that can befall them.

A test that harms a server takes `own_redis` or `own_minio`: `redis` and `minio` are shared by the whole session.
"""

from contextlib import contextmanager

import click
import psutil

from infra import servers


class Faults:
    def kill(self):
        self.stop(grace_seconds=0)

    def restart(self):
        """Kill the server if it runs, and start it on the same port with the same data."""
        self.kill()
        self.start()

    def freeze(self):
        """Connections stay open and new ones are accepted, but nothing is answered."""
        (process := self.process()).suspend()

        def is_stopped():  # On a busy machine a thread may answer once more before the signal reaches it.
            return all(psutil.Process(thread.id).status() == psutil.STATUS_STOPPED for thread in process.threads())

        assert servers.wait_until(is_stopped, seconds=30)

    def thaw(self):
        self.process().resume()


class Redis(Faults, servers.Redis):
    def wipe(self):
        with self.client() as client:
            client.flushall()


class Minio(Faults, servers.Minio):
    pass


def _start(server):
    try:
        server.start()
    except click.ClickException:
        server.kill()
        server.port = servers.free_port()  # Between choosing a port and binding it, another process may take it.
        server.start()


@contextmanager
def running(server):
    try:
        _start(server)
        yield server
    finally:
        server.kill()
