"""Real Redis and MinIO for tests, with the faults that can befall them.

A test that harms a server takes `own_redis` or `own_minio`: `redis` and `minio` are shared by the whole session.
"""

from contextlib import contextmanager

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
        self.process().suspend()

    def thaw(self):
        self.process().resume()


class Redis(Faults, servers.Redis):
    def wipe(self):
        with self.client() as client:
            client.flushall()


class Minio(Faults, servers.Minio):
    pass


@contextmanager
def running(server):
    try:
        server.start()
        yield server
    finally:
        server.kill()
