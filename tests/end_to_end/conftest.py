import pytest

from tests.system import System, cluster


@pytest.fixture
def local(tmp_path):
    with System(tmp_path) as system:
        yield system


@pytest.fixture(params=["local", "cluster"])
def anywhere(request, tmp_path):
    """Call it with more settings. On a cluster, the worker shares neither a folder nor a cache with the user."""
    systems = []

    def start(**variables):
        if request.param == "local":
            systems.append(System(tmp_path, **variables))
        else:
            servers = request.getfixturevalue("redis"), request.getfixturevalue("minio")
            systems.append(cluster(tmp_path, *servers, **variables))
            systems[-1].start("worker", cwd="/", PCTL_CACHE=str(tmp_path / "workers-cache"))
        return systems[-1]

    yield start
    for system in systems:
        system.__exit__()
