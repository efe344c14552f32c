import pytest

from tests.stock.ways import Ways


@pytest.fixture(scope="module")
def ways(tmp_path_factory):
    with Ways(tmp_path_factory.mktemp("ways")) as ways:
        yield ways
