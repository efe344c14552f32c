"""Real libraries and kernels that we once harmed or misread."""

import pytest

from tests.environments import environment
from tests.harness import SEGFAULT
from tests.probe.test_no_harm import FAULTHANDLER_CHANGES, STOCK

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(1800)]

# wasmtime checks bounds with a guard page, and turns the segfault into an exception.
WASM = """\
import wasmtime
store = wasmtime.Store()
text = '(module (memory 1) (func (export "read") (param i32) (result i32) local.get 0 i32.load))'
read = wasmtime.Instance(store, wasmtime.Module(store.engine, text), []).exports(store)["read"]
read(store, 0)"""


@pytest.mark.parametrize("flags", [[STOCK], []], ids=["stock", "watched"])
@pytest.mark.parametrize("change", FAULTHANDLER_CHANGES)
def test_wasmtime_keeps_its_fault_handler(home, start_server, flags, change):
    name = home.add_kernelspec("wasm", python=environment("ipykernel", "pytest", "wasmtime"))
    kernel = start_server(*flags).kernel(name)
    kernel.run(WASM)
    kernel.run(FAULTHANDLER_CHANGES[change])
    (error,) = kernel.run("read(store, 1 << 20)", may_fail=True).errors
    assert "out of bounds" in error
    if not flags:
        incident = kernel.die(SEGFAULT)
        assert (incident["exit"]["signal"], incident["cell"]["line"]) == ("SIGSEGV", 2)


@pytest.fixture
def xeus_kernel(server):
    argv = [str(environment("xeus-python")), "-m", "xpython_launcher", "-f", "{connection_file}"]
    kernel = server.kernel(server.home.add_kernelspec("xeus", argv))
    assert kernel.run("print(6 * 7)").stdout == "42\n"
    return kernel


def test_xeus_python_gets_a_basic_watch(xeus_kernel):
    status = xeus_kernel.status()
    assert status["watch"] == "basic" and status["watch_reason"]


def test_a_death_in_a_xeus_python_cell_is_not_a_start_up_failure(xeus_kernel):
    source = f"import time; time.sleep(0.5)\n{SEGFAULT}"  # Time for iopub to announce the cell.
    incident = xeus_kernel.die(source)
    assert (incident["phase"], incident["diagnosis"]["category"]) == ("executing", "memory-fault")
    assert incident["cell"]["source"] == source
