"""The server's records are found in its log by one word. No kernel's output may carry it."""

MARK = "kerneldoctor_incident"
# journald hands a line that has control characters over as a list of numbers.
MARK_AS_NUMBERS = ",".join(map(str, MARK.encode()))
_MARKS = (MARK.encode(), MARK_AS_NUMBERS.encode())
_LONGEST = len(MARK_AS_NUMBERS)


class Unmarker:
    """This class changes only a mark's last character, as its start may have been passed on."""

    def __init__(self) -> None:
        self._before = b""

    def __call__(self, data: bytes) -> bytes:
        whole = self._before + data
        for mark in _MARKS:
            whole = whole.replace(mark, mark[:-1] + b"T")
        data, self._before = whole[len(self._before) :], whole[-_LONGEST:]
        return data
