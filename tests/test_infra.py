import json
import os
import re
import socket
import subprocess
import sys
import tomllib
from pathlib import Path

import boto3
import click
import psutil
import pytest
import yaml
from botocore.exceptions import ClientError
from packaging.requirements import Requirement
from redis import AuthenticationError, TimeoutError
from redis import Redis as RedisClient

from infra import servers
from tests.servers import Minio, Redis

ROOT = Path(__file__).resolve().parent.parent


def script(*arguments):
    command = [sys.executable, ROOT / "infra" / "servers.py", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def sourced(path):
    command = ["sh", "-c", '. "$0" && env', path]
    return dict(line.split("=", 1) for line in subprocess.check_output(command, env={}, text=True).splitlines())


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "my servers"
    yield folder
    script("stop", "--dir", folder)


def test_the_script_keeps_data_ports_and_passwords_across_a_restart(folder):
    port = servers.free_port()
    started = script("start", "--dir", folder, "--redis-port", port)
    assert started.returncode == 0, started.stderr
    redis, minio, env = Redis(folder / "redis"), Minio(folder / "minio"), sourced(folder / "env")
    assert redis.port == port
    assert env.items() >= (redis.env | minio.env).items()
    redis.client().set("key", "value")
    minio.client().put_object(Bucket=minio.bucket, Key="key", Body=b"value")

    moved = script("start", "--dir", folder, "--redis-port", servers.free_port())
    assert moved.returncode == 1
    assert "Stop it first" in moved.stderr

    assert script("stop", "--dir", folder).returncode == 0
    assert servers.is_free(redis.port)
    assert servers.is_free(minio.port)

    assert script("start", "--dir", folder).returncode == 0
    assert sourced(folder / "env") == env
    assert redis.client().get("key") == b"value"
    assert minio.client().get_object(Bucket=minio.bucket, Key="key")["Body"].read() == b"value"

    for password in (redis.password, minio.password):
        assert password not in started.stdout + started.stderr
        holders = [path for path in folder.rglob("*") if path.is_file() and password.encode() in path.read_bytes()]
        assert {path.stat().st_mode & 0o777 for path in holders} == {0o600}


@pytest.mark.parametrize("name", ["redis", "minio"])
def test_a_server_listens_on_one_loopback_port_and_shows_no_password(name, request):
    server = request.getfixturevalue(name)
    process = server.process()
    listening = {tuple(link.laddr) for link in process.net_connections() if link.status == psutil.CONN_LISTEN}
    assert listening - {("::1", server.port)} == {("127.0.0.1", server.port)}
    assert server.password not in " ".join(process.cmdline()) + (server.folder / "log").read_text()


def test_the_servers_refuse_clients_without_the_password(redis, minio):
    with pytest.raises(AuthenticationError):
        RedisClient.from_url(f"redis://127.0.0.1:{redis.port}").ping()
    with pytest.raises(ClientError, match="InvalidAccessKeyId"):
        boto3.Session("minioadmin", "minioadmin").client("s3", endpoint_url=minio.url).list_buckets()


def test_each_new_server_has_its_own_password(tmp_path):
    assert Redis(tmp_path / "a").password != Redis(tmp_path / "b").password


def test_stop_spares_a_process_that_inherited_the_id(redis, tmp_path):
    (tmp_path / "state.json").write_text(json.dumps({"pid": redis.process().pid}))
    Redis(tmp_path).stop()
    assert redis.client().ping()


def test_a_taken_port_is_refused_by_number(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        with pytest.raises(click.ClickException, match=f"Port {port} is taken"):
            Redis(tmp_path, port).start()


def test_a_machine_without_the_programs_or_conda_is_told_the_cure(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(servers, "CONDA_PREFIX", tmp_path / "programs")
    with pytest.raises(click.ClickException, match=r"minio is not on PATH.*micromamba"):
        Minio(tmp_path).start()


def test_redis_can_be_frozen_thawed_killed_and_wiped(own_redis):
    client = RedisClient.from_url(own_redis.url, socket_timeout=0.2)
    own_redis.client().set("key", "value")
    own_redis.freeze()
    with pytest.raises(TimeoutError):
        client.ping()
    own_redis.thaw()
    assert own_redis.client().ping()
    own_redis.restart()
    assert own_redis.client().get("key") == b"value"
    own_redis.wipe()
    assert own_redis.client().get("key") is None


def test_minio_keeps_its_objects_when_killed_while_frozen(own_minio):
    own_minio.client().put_object(Bucket=own_minio.bucket, Key="key", Body=b"value")
    own_minio.freeze()
    own_minio.kill()
    assert servers.is_free(own_minio.port)
    own_minio.restart()
    assert own_minio.client().get_object(Bucket=own_minio.bucket, Key="key")["Body"].read() == b"value"


def test_an_s3_url_is_empty_and_reachable_through_the_environment(s3_url):
    bucket, prefix = s3_url.removeprefix("s3://").split("/")
    assert boto3.Session().client("s3").list_objects_v2(Bucket=bucket, Prefix=prefix)["KeyCount"] == 0


def test_tests_have_a_store_of_their_own_and_no_account(tmp_path_factory):
    for name in ("PCTL_STORE", "PCTL_CACHE"):
        assert Path(os.environ[name]).is_relative_to(tmp_path_factory.getbasetemp())
    assert "PCTL_BROKER" not in os.environ
    assert boto3.Session().get_credentials() is None


@pytest.fixture
def compose():
    return yaml.safe_load((ROOT / "infra" / "compose.yaml").read_text())


def test_compose_publishes_ports_on_loopback_only(compose):
    services = compose["services"].values()
    assert {port.split(":")[0] for service in services for port in service.get("ports", [])} == {"127.0.0.1"}
    assert not any("network_mode" in service or "privileged" in service for service in services)


def test_compose_has_no_default_password_and_none_on_a_command_line(compose):
    required = r"\$\{\w+_PASSWORD:\?[^}]+\}"
    assert re.search(rf'^requirepass "{required}"$', compose["configs"]["redis"]["content"], re.MULTILINE)
    redis = compose["services"]["redis"]
    assert redis["configs"] == [{"source": "redis", "target": redis["command"][1]}]
    assert "MINIO_ROOT_PASSWORD" in compose["services"]["minio"]["environment"]
    for service in compose["services"].values():
        assert "PASSWORD" not in str([service.get(key) for key in ("command", "entrypoint", "healthcheck", "build")])
        for name, value in service.get("environment", {}).items():
            if "PASSWORD" in name or "SECRET" in name:
                assert re.fullmatch(required, value)
            if name == "PCTL_BROKER":
                assert re.fullmatch(rf"redis://:{required}@redis:6379/0", value)


def test_compose_keeps_minio_from_calling_home(compose):
    environment = compose["services"]["minio"]["environment"]
    assert environment["MINIO_UPDATE"] == environment["MINIO_CALLHOME_ENABLE"] == "off"


def test_compose_restarts_every_lasting_service_with_its_data(compose):
    for name in compose["services"].keys() - {"bucket"}:
        service = compose["services"][name]
        assert service["restart"] == "unless-stopped"
        assert service["volumes"][0].split(":")[0] in compose["volumes"]


@pytest.mark.parametrize("profile", ["cpu", "gpu"])
def test_each_compose_profile_serves_every_queue_once_and_stops_gently(compose, profile):
    workers = [service for service in compose["services"].values() if profile in service.get("profiles", [])]
    queues = [worker["command"][-1] if "--queues" in worker["command"] else "gpu,cpu,llm" for worker in workers]
    assert sorted(",".join(queues).split(",")) == ["cpu", "gpu", "llm"]
    assert all(int(worker["stop_grace_period"].removesuffix("s")) >= 30 for worker in workers)


def test_the_image_does_not_run_as_root():
    assert re.findall(r"^USER (.+)", (ROOT / "infra" / "Dockerfile").read_text(), re.MULTILINE)[-1] == "pctl"


def test_every_direct_dependency_is_pinned_within_its_range():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pins = dict(re.findall(r"^([\w.-]+)==([\w.]+)$", (ROOT / "constraints.txt").read_text(), re.MULTILINE))
    for group in (project["dependencies"], *project["optional-dependencies"].values()):
        for requirement in map(Requirement, group):
            assert requirement.name in pins, f"Add {requirement.name} to constraints.txt."
            assert pins[requirement.name] in requirement.specifier


def test_a_wordnet_folder_without_wordnet_gets_the_cure(tmp_path):
    command = ["sh", ROOT / "infra" / "install-wordnet.sh"]
    env = os.environ | {"WNSEARCHDIR": str(tmp_path)}
    missing = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert missing.returncode == 1
    assert "set WNSEARCHDIR" in missing.stderr
    (tmp_path / "data.noun").touch()
    assert subprocess.run(command, env=env, check=False).returncode == 0
