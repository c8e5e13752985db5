import os
import signal
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

REAL_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

# Before torch is imported. Tests run side by side, and torch processes that each take every core slow down tenfold.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# A shell's background job ignores Ctrl-C, and so would every command that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("pctl", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("pctl")


def use_home(patch, folder):
    patch.setenv("PCTL_STORE", str(folder / "store"))
    patch.setenv("PCTL_CACHE", str(folder / "cache"))


@pytest.fixture(scope="session", autouse=True)
def _isolated_session(tmp_path_factory):
    """No test, and no fixture of any scope, sees the developer's own store, broker, LLM or AWS account."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("PCTL_", "AWS_", "CELERY_", "OPENAI_"))]:
            patch.delenv(name)
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
            patch.setenv(name, os.devnull)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("MINIO_UPDATE", "off")
        use_home(patch, tmp_path_factory.mktemp("home"))
        yield


@pytest.fixture(autouse=True)
def _own_store_and_cache(monkeypatch, tmp_path_factory):
    use_home(monkeypatch, tmp_path_factory.getbasetemp() / f"home-{uuid.uuid4().hex[:12]}")


def serve(kind, tmp_path_factory):
    # Imported here so that tests that need no server also run where boto3 and redis are not installed.
    from tests import servers

    with servers.running(getattr(servers, kind)(tmp_path_factory.mktemp(kind.lower()))) as server:
        yield server


@pytest.fixture(scope="session")
def redis(tmp_path_factory):
    yield from serve("Redis", tmp_path_factory)


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    yield from serve("Minio", tmp_path_factory)


@pytest.fixture
def own_redis(tmp_path_factory):
    """A Redis that this test may kill, freeze or wipe."""
    yield from serve("Redis", tmp_path_factory)


@pytest.fixture
def own_minio(tmp_path_factory):
    """A MinIO that this test may kill or freeze."""
    yield from serve("Minio", tmp_path_factory)


@pytest.fixture
def s3_url(minio, monkeypatch):
    """An empty prefix on the session's MinIO, with the AWS variables set."""
    for name, value in minio.env.items():
        if name.startswith("AWS_"):
            monkeypatch.setenv(name, value)
    return f"s3://{minio.bucket}/{uuid.uuid4().hex}"


@pytest.fixture(scope="session")
def real_data():
    if not REAL_DATA.is_dir():
        pytest.skip("the real corpora are not in ../shared/data, and their terms keep them out of the repository")
    return REAL_DATA


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path):
    from pctl.shared.store import open_store  # It needs Python 3.15, and the GPU tests also run on 3.12.

    return open_store(request.getfixturevalue("s3_url") if request.param == "s3" else str(tmp_path / "store"))


@pytest.fixture(scope="session")
def tiny_base(tmp_path_factory):
    from tests.tiny import tiny_encoder

    return tiny_encoder(tmp_path_factory.mktemp("bases") / "tiny")
