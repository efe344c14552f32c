"""A death is still explained beside a server whose Python lacks something that we use."""

from tests.harness import SEGFAULT


def die_beside(sitecustomize, home, start_server):
    (home.path / "sitecustomize.py").write_text(sitecustomize)
    incident = start_server(env={"PYTHONPATH": str(home.path)}).kernel().die(SEGFAULT)
    assert (incident["diagnosis"]["cause"], incident["cell"]["line"]) == ("segfault", 2)
    return incident


def test_without_pystack_as_on_musl_the_incident_says_so(home, start_server):
    incident = die_beside("import sys; sys.modules['pystack'] = None", home, start_server)
    assert "pystack is not installed" in incident["native_stack_note"]


def test_a_python_without_memfd_create_as_from_conda_reads_native_stacks(home, start_server):
    incident = die_beside("import os; vars(os).pop('memfd_create', None)", home, start_server)
    assert "ffi_call" in [frame["function"] for frame in incident["native_stack"]]
