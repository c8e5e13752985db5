import pytest

from tests.faults.scene import GatedLlm, prepare
from tests.system import System
from tests.system import cluster as on_servers


@pytest.fixture
def llm():
    with GatedLlm() as endpoint:
        yield endpoint


@pytest.fixture
def local(tmp_path, llm):
    with System(tmp_path) as system:
        yield prepare(system, llm)


@pytest.fixture
def cluster(tmp_path, llm, own_redis, minio):
    """With no worker yet."""
    with on_servers(tmp_path, own_redis, minio) as system:
        yield prepare(system, llm)
