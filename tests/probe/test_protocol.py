"""The files that cannot import the protocol spell its values in the same way."""

import re
from pathlib import Path

import pytest

from jupyter_kerneldoctor.probe import protocol, worker_dumps
from jupyter_kerneldoctor.standalone.inside import stand_in

PACKAGE = Path(protocol.__file__).parents[1]


@pytest.mark.parametrize("file", ["probe/startup.py", "standalone/inside/split.py"])
def test_the_names_of_the_variables(file):
    spelled = re.findall(r'"(KERNELDOCTOR_(?!WATCHED|PLAN)\w+)"', (PACKAGE / file).read_text())
    assert set(spelled) == {
        protocol.ADDRESS_VARIABLE,
        protocol.NO_HOLD_VARIABLE,
        protocol.USER_STARTUP_VARIABLE,
    }


def test_the_fatal_signals_and_the_mark_of_a_held_thread():
    assert stand_in._FATAL_SIGNALS == protocol.FATAL_SIGNALS
    assert sum(1 << (number - 1) for number in protocol.FATAL_SIGNALS) == worker_dumps._FATAL_BITS
    for number in protocol.FATAL_SIGNALS:
        assert protocol.hold_mark(number) >> 40 == stand_in._HELD | 1 << number
