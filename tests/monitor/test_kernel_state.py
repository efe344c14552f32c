"""Events in an order that a real kernel gives only by chance."""

import pytest

from jupyter_kerneldoctor.model import PythonFrame, Runtime
from jupyter_kerneldoctor.monitor.state import events
from jupyter_kerneldoctor.monitor.state.cell_log import Run
from jupyter_kerneldoctor.monitor.state.kernel_state import KernelState
from jupyter_kerneldoctor.monitor.state.snapshot import Launch

IN_CELL = (PythonFrame("/tmp/ipykernel_1/2.py", 2, "<module>"),)
JUPYTERS_THREAD = (
    PythonFrame("/lib/python3.11/asyncio/base_events.py", 1, "run_forever"),
    PythonFrame("/site-packages/ipykernel/iostream.py", 1, "_thread_main"),
)
CUT_SHORT = (PythonFrame("/site-packages/jupyter_kerneldoctor/probe/children.py", 1, "kill"),)


@pytest.mark.parametrize("later", [JUPYTERS_THREAD, CUT_SHORT])
def test_a_stack_with_nothing_of_the_users_does_not_replace_the_cells(later):
    state = KernelState(Launch("k", None, Runtime(), events.Sees.START))
    state.apply(events.CellStarted(Run(0, "x\ny")))
    state.apply(events.StackSeen(IN_CELL))
    state.apply(events.StackSeen(later))
    assert state.last_seen_stack == IN_CELL
