#!/usr/bin/env python3
"""Start and stop Redis and MinIO on loopback, without Docker.

    .venv/bin/python infra/servers.py start && source .servers/env

Each server has a folder with its data, log, port and password, so a restart changes nothing for its clients.
"""

import json
import os
import secrets
import shlex
import shutil
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import boto3
import click
import psutil
import redis
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from filelock import FileLock

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

HOST = "127.0.0.1"
DEFAULT_FOLDER = Path(__file__).resolve().parent.parent / ".servers"
CONDA_PREFIX = DEFAULT_FOLDER / "programs"
CONDA_PACKAGES = ("redis-server", "minio-server")
# Below the range that the kernel gives to outgoing connections, which could take a stopped server's port.
PORTS = range(20_000, 32_000)


class Server(ABC):
    """A server that lives in `folder`. Any process may make this object again, and so find the running server."""

    program: str

    def __init__(self, folder: Path, port: int | None = None) -> None:
        self.folder = folder.resolve()
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._state = self.folder / "state.json"
        saved = self._saved()
        self.port: int = port or saved.get("port") or free_port()
        self.password: str = saved.get("password") or secrets.token_hex(20)

    @property
    @abstractmethod
    def env(self) -> dict[str, str]:
        """The environment variables that a client needs."""

    @abstractmethod
    def _configure(self) -> tuple[list[str], dict[str, str]]:
        """The program's arguments, which every user of the machine can read, and its environment."""

    @abstractmethod
    def _is_ready(self) -> bool: ...

    def process(self) -> psutil.Process | None:
        """The process that `start` made, if it lives. Ids are reused, so its name and folder must match too."""
        with suppress(KeyError, psutil.Error):
            process = psutil.Process(self._saved()["pid"])
            if process.name() == self.program and Path(process.cwd()) == self.folder:
                return process
        return None

    def start(self, *, detach: bool = False) -> None:
        """Return once the server answers. With `detach` it outlives the terminal."""
        log = self.folder / "log"
        process = self.process() or self._launch(log, detach)
        if self.port != self._saved()["port"]:
            raise click.ClickException(f"{self.program} is running on another port. Stop it first.")

        def answers() -> bool:
            if not process.is_running() or process.status() == psutil.STATUS_ZOMBIE:
                raise click.ClickException(f"{self.program} stopped as it started. See {log}.")
            # Whatever else may have taken the port must not be sent the password.
            return self.port in listening_ports(process) and self._is_ready()

        if not wait_until(answers, seconds=60):
            raise click.ClickException(f"{self.program} did not answer within a minute. See {log}.")

    def stop(self, grace_seconds: float = 20) -> None:
        """Ask the server to end, and kill it after `grace_seconds`."""
        if not (process := self.process()):
            return
        with suppress(psutil.NoSuchProcess):
            if grace_seconds:
                process.terminate()
                process.resume()
            if not wait_until(lambda: not self.process(), grace_seconds):
                process.kill()
        wait_until(lambda: not self.process() and is_free(self.port), seconds=10)

    def _saved(self) -> dict[str, Any]:
        return dict(json.loads(self._state.read_text())) if self._state.exists() else {}

    def _launch(self, log: Path, detach: bool) -> psutil.Process:
        program = find_program(self.program)
        if not is_free(self.port):
            raise click.ClickException(f"Port {self.port} is taken. Choose another for {self.program}: see --help.")
        arguments, environment = self._configure()
        with open(log, "ab", opener=private) as output:
            child = subprocess.Popen(
                [program, *arguments],
                cwd=self.folder,
                env={"PATH": os.defpath, "HOME": str(self.folder), **environment},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                umask=0o077,
                start_new_session=detach,
            )
        write_private(self._state, json.dumps({"pid": child.pid, "port": self.port, "password": self.password}))
        return psutil.Process(child.pid)


class Redis(Server):
    program = "redis-server"

    @property
    def url(self) -> str:
        return f"redis://:{self.password}@{HOST}:{self.port}/0"

    @property
    def env(self) -> dict[str, str]:
        return {"PCTL_BROKER": self.url}

    def client(self) -> redis.Redis:
        return redis.Redis.from_url(self.url, socket_timeout=5)

    def _configure(self) -> tuple[list[str], dict[str, str]]:
        lines = [f"bind {HOST}", f"port {self.port}", f"requirepass {self.password}", "appendonly yes", 'save ""']
        write_private(self.folder / "redis.conf", "\n".join(lines) + "\n")
        return ["./redis.conf"], {}

    def _is_ready(self) -> bool:
        with suppress(redis.RedisError), self.client() as client:
            return bool(client.ping())
        return False


class Minio(Server):
    program = "minio"
    bucket = "pctl"
    user = "pctl"
    region = "us-east-1"

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    @property
    def env(self) -> dict[str, str]:
        return {
            "PCTL_STORE": f"s3://{self.bucket}/store",
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": self.user,
            "AWS_SECRET_ACCESS_KEY": self.password,
            "AWS_DEFAULT_REGION": self.region,
        }

    def client(self) -> S3Client:
        config = Config(connect_timeout=5, read_timeout=5, retries={"total_max_attempts": 1}, proxies={})
        session = boto3.Session(self.user, self.password, region_name=self.region)
        return session.client("s3", endpoint_url=self.url, config=config)

    def _configure(self) -> tuple[list[str], dict[str, str]]:
        return ["server", "data", "--address", f"{HOST}:{self.port}", "--quiet"], {
            "MINIO_ROOT_USER": self.user,
            "MINIO_ROOT_PASSWORD": self.password,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }

    def _is_ready(self) -> bool:
        with suppress(BotoCoreError, ClientError), closing(self.client()) as client:
            with suppress(client.exceptions.BucketAlreadyOwnedByYou):
                client.create_bucket(Bucket=self.bucket)
            return True
        return False


def find_program(name: str) -> str:
    """The program from PATH, or else from the project's own conda-forge prefix, which is made when first needed."""
    if found := shutil.which(name):
        return str(Path(found).absolute())
    program = CONDA_PREFIX / "bin" / name
    with FileLock(f"{CONDA_PREFIX}.lock"):
        if not program.exists():
            install_programs(name)
    return str(program)


def install_programs(missing: str) -> None:
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if not conda:
        raise click.ClickException(
            f"{missing} is not on PATH. Put it there, or install micromamba, mamba or conda "
            "(https://mamba.readthedocs.io) and run this again to have it fetched from conda-forge."
        )
    click.echo(f"Installing Redis and MinIO from conda-forge into {CONDA_PREFIX}", err=True)
    options = ["--yes", "--quiet", "--prefix", str(CONDA_PREFIX), "--override-channels", "--channel", "conda-forge"]
    if subprocess.run([conda, "create", *options, *CONDA_PACKAGES], check=False).returncode:
        raise click.ClickException(f"{conda} could not install {missing}. Try again, or put it on PATH yourself.")


def is_free(port: int) -> bool:
    with suppress(OSError), socket.create_server((HOST, port)):
        return True
    return False


def free_port() -> int:
    while not is_free(port := secrets.choice(PORTS)):
        pass
    return port


def listening_ports(process: psutil.Process) -> set[int]:
    with suppress(psutil.Error):
        return {link.laddr.port for link in process.net_connections() if link.status == psutil.CONN_LISTEN}
    return set()


def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return met


def private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def write_private(path: Path, text: str) -> None:
    with open(path, "w", opener=private) as file:
        file.write(text)


folder_option = click.option(
    "--dir",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    default=DEFAULT_FOLDER,
    help="Where the data, logs and passwords are kept.  [default: .servers]",
)


@click.group()
def main() -> None:
    """Redis and MinIO on loopback, for pctl."""


@main.command()
def install() -> None:
    """Fetch Redis and MinIO from conda-forge, unless they are on PATH."""
    for server in (Redis, Minio):
        click.echo(find_program(server.program))


@main.command()
@folder_option
@click.option("--redis-port", type=click.IntRange(1024, 65535), help="By default the last one used, or a free one.")
@click.option("--minio-port", type=click.IntRange(1024, 65535), help="By default the last one used, or a free one.")
def start(folder: Path, redis_port: int | None, minio_port: int | None) -> None:
    """Start whichever is not running, and write the settings that pctl needs to DIR/env."""
    env: dict[str, str] = {}
    with FileLock(folder / "start.lock"):
        for server in (Redis(folder / "redis", redis_port), Minio(folder / "minio", minio_port)):
            server.start(detach=True)
            click.echo(f"{server.program} is listening on {HOST}:{server.port}")
            env |= server.env
        exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in env.items())
        # Either of these, left from work with AWS itself, would spoil the keys or send the store's files there.
        write_private(folder / "env", "unset AWS_SESSION_TOKEN AWS_ENDPOINT_URL_S3\n" + exports)
    click.echo(f"To use them: source {shlex.quote(str(folder / 'env'))}")


@main.command()
@folder_option
def stop(folder: Path) -> None:
    """Stop both. Their data stays."""
    if not (folder / "redis").is_dir():
        click.echo(f"No servers were started in {folder}.")
        return
    for server in (Redis(folder / "redis"), Minio(folder / "minio")):
        server.stop()
        click.echo(f"{server.program} is stopped")


if __name__ == "__main__":
    main()
