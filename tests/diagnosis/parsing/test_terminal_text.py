from jupyter_kerneldoctor.diagnosis.parsing.terminal_text import (
    one_line,
    printable,
    without_raw_bytes,
)


def test_colour_is_dropped_and_other_controls_are_spelled_out():
    assert printable("\x1b[31mé\x1b[0m\t\x07\u202e\ud800\r\na\rb") == (
        "é\t\\x07\\u202e\\ud800\na\nb"
    )


def test_one_line_joins_lines_and_trims():
    assert one_line(" a\r\n\tb \x1b[1m c\n") == "a b c"


def test_two_odd_bytes_are_accents_unless_one_is_a_nul():
    assert without_raw_bytes("d\ufffdj\ufffd vu") == "d\ufffdj\ufffd vu"
    assert without_raw_bytes("name\0\ufffdC") == "name[bytes that are not text]C"
