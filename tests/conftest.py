import shutil
import signal
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest

pytest.register_assert_rewrite(
    "tests.harness", "tests.standalone.launchers", "tests.stock.ways", "tests.monitor.rescue.twins"
)

from tests.harness import Home, Server, build_victim, loading  # noqa: E402

# A script's `pytest &` ignores SIGINT, and so would every process that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path)


@pytest.fixture
def start_server(home):
    """Starts servers of this test's own, on `home`."""
    with ExitStack() as stack:

        def start(*flags, **options):
            server = Server(home, *flags, **options)
            stack.callback(server.stop)
            return server

        yield start


@pytest.fixture(scope="session")
def _shared_server(tmp_path_factory):
    server = Server(Home(tmp_path_factory.mktemp("shared")))
    yield server
    server.stop()


@pytest.fixture
def server(_shared_server):
    """A server with default settings that other tests use too: filter its incidents."""
    yield _shared_server
    _shared_server.end_all_kernels()


@pytest.fixture
def kernel(server):
    return server.kernel()


@pytest.fixture(scope="session")
def victim_library(tmp_path_factory):
    return build_victim(tmp_path_factory.mktemp("victim"))


@pytest.fixture(scope="session")
def load_victim(victim_library):
    return loading(victim_library)


@pytest.fixture
def shared_memory():
    """A folder in /dev/shm that is not there yet."""
    folder = Path("/dev/shm", uuid.uuid4().hex)
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def launch(home):
    with ExitStack() as stack:

        def start(launcher, way, **options):
            kernel = launcher(home, way).start(**options)
            stack.callback(kernel.close)
            return kernel

        yield start
