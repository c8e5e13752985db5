import pytest

from pctl.worker.ocr.reader import Reader


@pytest.fixture(scope="session")
def reader():
    return Reader()


@pytest.fixture
def read(reader):
    return lambda picture: next(reader.read_all([picture]))
