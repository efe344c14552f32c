import pytest

from tests.harness import SEGFAULT, wait_for
from tests.portable.test_watch import RUNNING
from tests.standalone.launchers import Editor, Manager, incidents

pytestmark = pytest.mark.parametrize("way", ["run", "enable"])


def test_a_crash_is_told_in_the_cell(home, launch, way):
    stock = launch(Editor, "stock")
    list(stock.outputs(stock.submit(SEGFAULT)))
    editor = launch(Editor, way)
    wait_for(lambda: "watch: full" in home.cli("status").stdout)
    (error,) = editor.outputs(editor.submit(SEGFAULT))
    assert "Cell In[2], line 2" in error["traceback"]
    assert editor.await_end() == stock.await_end()
    assert len(incidents(home)) == 1


def test_interrupts_and_ends(home, launch, way):
    kernel = launch(Manager, way)
    outputs = kernel.outputs(kernel.submit(RUNNING))
    next(outputs)
    kernel.interrupt()
    assert [each["ename"] for each in outputs] == ["KeyboardInterrupt"]
    kernel.end()
    kernel.await_end()
    killed = launch(Manager, way)
    killed.process.kill()
    killed.await_end()
    assert incidents(home) == []
