import json
import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("tests.browser.frontend")

from tests.browser.frontend import Frontend, chromium, link_current_bundle, start_lab  # noqa: E402
from tests.harness import Home  # noqa: E402


# Not for the session: Playwright keeps an event loop running, which would break other tests.
@pytest.fixture(scope="package")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def context(browser):
    """A browser profile. Our own uncaught errors fail the test."""
    context = browser.new_context(
        viewport={"width": 1280, "height": 800}, permissions=["clipboard-read", "clipboard-write"]
    )
    errors = []
    context.on("weberror", lambda event: errors.append(event.error.stack or ""))
    # Lumino catches what a signal's listener throws, and logs it.
    context.on("console", lambda message: message.type == "error" and errors.append(message.text))
    yield context
    context.close()
    assert not [error for error in errors if "extensions/jupyter-kerneldoctor" in error]


@pytest.fixture(scope="package")
def _shared_lab(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("lab"))
    link_current_bundle(home)
    server = start_lab(home, "--KernelRestarter.restart_limit=3")
    yield server
    server.stop()


@pytest.fixture
def lab(_shared_lab):
    """A server that starts each test with no kernel and no incident."""
    _shared_lab.end_all_kernels()
    for incident in _shared_lab.incidents(limit=1000):
        _shared_lab.api("DELETE", f"kerneldoctor/incidents/{incident['id']}?discard_variables=true")
    return _shared_lab


@pytest.fixture
def start_own_lab(home):
    link_current_bundle(home)
    with ExitStack() as stack:

        def start(*flags, **options):
            server = start_lab(home, *flags, **options)
            stack.callback(server.stop)
            return server

        yield start


@pytest.fixture(params=["lab", pytest.param("notebook", marks=pytest.mark.heavy)])
def app(request):
    """A test can ask for both in the default suite, with `in_both_apps`."""
    return request.param


@pytest.fixture
def tab(context, lab, app):
    """A blank tab, once for JupyterLab and once for Notebook 7."""
    return Frontend(context, lab, app)


@pytest.fixture
def lab_tab(context, lab):
    return Frontend(context, lab)


@pytest.fixture(params=["calm", pytest.param("busy", marks=pytest.mark.heavy)])
def machine(request):
    """Runs a test a second time, with two busy processes for each of up to four cores."""
    count = 2 * min(os.cpu_count(), 4) * (request.param == "busy")
    burners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    yield
    for burner in burners:
        burner.kill()
        burner.wait()


@pytest.fixture
def set_settings(lab):
    """Changes the user's settings of a plugin for this test."""
    with ExitStack() as stack:

        def put(plugin, **values):
            lab.request(
                "PUT", f"lab/api/settings/{plugin}", json={"raw": json.dumps(values)}
            ).raise_for_status()

        def set_for_test(plugin, **values):
            put(plugin, **values)
            stack.callback(put, plugin)

        yield set_for_test
