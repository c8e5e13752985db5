import pytest

from tests.shared.tables.saved import rows_of, save


@pytest.fixture
def read(tmp_path):
    return lambda name, content, **columns: rows_of([save(tmp_path, {name: content}) / name], **columns)
