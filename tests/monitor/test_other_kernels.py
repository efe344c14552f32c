"""Other languages, other provisioners, and kernels on a gateway."""

import shutil

import pytest

from tests.harness import SEGFAULT, TOKEN, Home, Server, wait_for


@pytest.mark.skipif(not shutil.which("R"), reason="needs R with IRkernel")
def test_an_r_kernels_segfault(server, victim_library):
    argv = ["R", "--slave", "-e", "IRkernel::main()", "--args", "{connection_file}"]
    kernel = server.kernel(server.home.add_kernelspec("r", argv, language="R"))
    assert kernel.run("cat(Sys.getenv('PYTHONSTARTUP', 'unset'))").stdout == "unset"
    assert kernel.status()["watch"] == "full"
    source = f'dyn.load({str(victim_library)!r})\n.C("write_nowhere")'
    incident = kernel.die(source)
    assert incident["diagnosis"]["category"] == "memory-fault"
    assert "caught segfault" in incident["output"]["stderr"]
    assert incident["exit"]["signal"] == "SIGSEGV"
    assert (incident["cell"]["execution_count"], incident["cell"]["source"]) == (2, source)


def test_another_provisioner_gets_a_basic_watch_in_each_life(server):
    metadata = {"kernel_provisioner": {"provisioner_name": "local-provisioner"}}
    kernel = server.kernel(server.home.add_kernelspec("stock", metadata=metadata))
    status = kernel.status()
    assert status["watch"] == "basic" and "LocalProvisioner" in status["watch_reason"]
    server.api("POST", f"kernels/{kernel.id}/restart")
    source = f"import time; time.sleep(0.5)\n{SEGFAULT}"  # Time for iopub to announce the cell.
    for _ in range(2):
        wait_for(lambda previous=status["pid"]: kernel.status()["pid"] not in (None, previous))
        kernel.connect()
        status = kernel.status()
        incident = kernel.die(source)
        assert (incident["exit"]["signal"], incident["cell"]["source"]) == ("SIGSEGV", source)
        assert incident["diagnosis"]["category"] == "memory-fault"
    assert len(server.incidents(kernel_id=kernel.id)) == 2


def test_an_operators_default_provisioner_stays_the_default(home, start_server):
    package = home.path / "site" / "theirs-1.dist-info"
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (package / "entry_points.txt").write_text(
        "[jupyter_client.kernel_provisioners]\ntheirs = theirs:Theirs\n"
    )
    (package.parent / "theirs.py").write_text(
        "from jupyter_client.provisioning import LocalProvisioner\n"
        "class Theirs(LocalProvisioner): pass"
    )
    env = {"PYTHONPATH": str(package.parent), "JUPYTER_DEFAULT_PROVISIONER_NAME": "theirs"}
    kernel = start_server(env=env).kernel()
    assert kernel.status()["watch_reason"].startswith("Theirs launches")
    assert kernel.die(SEGFAULT)["exit"]["signal"] == "SIGSEGV"


@pytest.mark.heavy
def test_a_gateway_kernel_is_not_watched_and_says_what_to_do(tmp_path, start_server):
    gateway = Server(Home(tmp_path / "gateway"))
    try:
        server = start_server(f"--gateway-url={gateway.url}", f"--GatewayClient.auth_token={TOKEN}")
        server.start_session(notebook="a.ipynb")
        (kernel,) = server.api("GET", "kerneldoctor/status")["kernels"]
        assert (kernel["watch"], kernel["notebook"], kernel["pid"]) == ("none", "a.ipynb", None)
        assert "gateway" in kernel["watch_reason"]
        server.stop()
    finally:
        gateway.stop()
