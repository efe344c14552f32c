import pytest

pytest.register_assert_rewrite("tests.stock.ways")

from tests.stock.ways import Ways  # noqa: E402


@pytest.fixture(scope="module")
def ways(tmp_path_factory):
    with Ways(tmp_path_factory.mktemp("ways")) as ways:
        yield ways
