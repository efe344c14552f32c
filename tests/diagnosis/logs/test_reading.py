import csv
import gzip
import io
import json
import random
import re
import zlib

import pytest

from jupyter_kerneldoctor.diagnosis.logs import blocks, decoding
from jupyter_kerneldoctor.diagnosis.logs.errors import LogError

from .samples import BAD_ALLOC, RESTARTING, explain, lines, server

MESSAGES = [
    'File "/srv/café/my_job.py", line 3, in <module>',
    BAD_ALLOC,
    "what(): a, b; c | d",
    RESTARTING,
]
CLOCKS = ["11:59:58 AM", "12:00:01 PM", "12:00:01 PM", "1:00:00 PM"]
ROWS = [
    (f"Mar 1, 2025, {clock}", "WARNING", text) for clock, text in zip(CLOCKS, MESSAGES, strict=True)
]
RECORDS = [{"msg": text, "time": f"2025-03-01T10:00:0{n}Z"} for n, text in enumerate(MESSAGES)]
HEADER = ("Timestamp", "Level", "Message")
TEXT = "\n".join(MESSAGES)


def as_csv(rows, **options):
    output = io.StringIO()
    csv.writer(output, **options).writerows(rows)
    return output.getvalue()


def as_markdown(rows):
    def escaped(cell):
        return re.sub(r"([_.()\[\]])", r"\\\1", cell).replace("|", "&#124;").replace("<", "&lt;")

    body = [f"|{'|'.join(map(escaped, row))}|" for row in rows]
    return "\n".join(["|Timestamp|Level|Message|", "|---|---|---|", *body])


def prefixed(prefix):
    return "\n".join(prefix.format(n) + text for n, text in enumerate(MESSAGES))


def newest_first(text):
    return "\n".join(reversed(text.split("\n")))


FORMS = {
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "colour": "\n".join(f"\x1b[1;31m{text[:9]}\x1b[0m{text[9:]}\x1b[K" for text in MESSAGES),
    "colour without the escape": "\n".join(f"[31m{text}[0m" for text in MESSAGES),
    "cp1252": TEXT.encode("cp1252"),
    "rotated": b"\0" * 5000 + TEXT.encode(),
    **{name: TEXT.encode(name) for name in ("utf-8-sig", "utf-16", "utf-32")},
    "quoted": f"```text\n{prefixed('> > ')}\n```",
    "docker": prefixed("2025-03-01T10:00:0{}.123456789Z "),
    "compose": prefixed("notebook-1  | "),
    "kubernetes": prefixed("2025-03-01T10:00:0{}.1+01:00 stderr F "),
    "journalctl -r": newest_first(prefixed("Mar 01 10:00:0{} hub jupyterhub-singleuser[71]: ")),
    "csv": as_csv([HEADER, *ROWS[::-1]]),
    "csv, oldest first": as_csv([HEADER, *ROWS]),
    "csv, all quoted": as_csv(ROWS[::-1], quoting=csv.QUOTE_ALL),
    "csv, semicolons": as_csv([HEADER, *ROWS[::-1]], delimiter=";"),
    "csv, other columns": as_csv([row[::-1] for row in (HEADER, *ROWS[::-1])]),
    "csv, lines in a cell": as_csv([ROWS[3], (*ROWS[0][:2], "\n".join(MESSAGES[:3]))]),
    "csv, spreadsheet dates": as_csv(
        [("time", "message"), *((f"45717.{n}", text) for n, text in enumerate(MESSAGES))]
    ),
    "tabs": "\n".join(map("\t".join, [HEADER, *ROWS[::-1]])),
    "spaces": "\n".join(map("    ".join, ROWS[::-1])),
    "markdown": as_markdown(ROWS[::-1]),
    "markdown, in pieces": as_markdown([ROWS[2], ROWS[1], ROWS[3], ROWS[0]]),
    "rows in French": "\n".join(f"1 févr. 2025, 10:00:00\tWARNING\t{m}" for m in MESSAGES[::-1]),
    "rows in Chinese": "\n".join(f"2025年3月1日 下午1:00:00 | INFO | {m}" for m in MESSAGES[::-1]),
    "json lines": "\n".join(map(json.dumps, RECORDS)),
    "json array, newest first": json.dumps(RECORDS[::-1]),
    "json, indented": json.dumps([{"pod": {"id": "a"}, **r} for r in RECORDS[::-1]], indent=2),
    "json, cut short": json.dumps({"text": TEXT})[:-2],
    "json lines around stderr": "\n".join([json.dumps(RECORDS[0]), *MESSAGES[1:]]),
    "json strings": json.dumps(MESSAGES),
    "json string": json.dumps(TEXT),
    "escaped newlines": TEXT.replace("\n", "\\n"),
    "notebook": json.dumps(
        {"cells": [{"source": ["raise it now"], "outputs": [{"text": MESSAGES}]}]}, indent=1
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_lines_as_written(form):
    assert [line.strip() for line in lines(FORMS[form])] == MESSAGES


@pytest.mark.parametrize(
    "line",
    [
        r'File "C:\new\numpy\_core\test.py", line 1',
        r"~\notebooks\venv\Lib\numpy",
        "GET /lab?a=1&copy=2",
        '"hipErrorNoBinaryForGpu: no code object" (twice)',
        ">>> import torch",
        "waited [5m] for the lock",
    ],
)
def test_what_only_looks_escaped_is_left_alone(line):
    assert lines(line) == [line]


def test_last_words_are_parted_from_what_they_are_glued_to():
    bar, notice = " 10%|█  | 5/50 [00:02<00:20,  2.10it/s]", server("10:00:00", RESTARTING)
    assert lines(f"  0%|\r{bar}{BAD_ALLOC}{notice}") == ["  0%|", bar, BAD_ALLOC, notice]


def test_spyders_non_breaking_hyphens_are_hyphens():
    assert lines("site\u2011packages") == ["site-packages"]


def test_midnight_is_not_a_step_back():
    log = ["[I 23:59:58.000 LabApp] Saving", BAD_ALLOC, f"[I 00:00:01.000 LabApp] {RESTARTING}"]
    assert lines(*log) == lines(*log[::-1]) == log


def test_without_times_the_servers_notices_give_the_order():
    log = [BAD_ALLOC, RESTARTING, "WARNING:root:kernel 1234 restarted"]
    assert lines(*log) == lines(*log[::-1]) == log


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf \r\n\t", "empty"),
        (" \n".encode("utf-16"), "empty"),
        (gzip.compress(TEXT.encode(), mtime=0), "Unpack a compressed file"),
        (b"\x89PNG\r\n\x1a\n" + zlib.compress(TEXT.encode()), "picture"),
        (random.Random(1).randbytes(2000), "binary"),
        (bytes(1000), "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_log_is_refused_with_the_reason(data, reason):
    with pytest.raises(LogError, match=reason):
        explain(data)


def test_an_endless_pipe_is_refused_at_the_limit(monkeypatch):
    class Endless(io.RawIOBase):
        def read(self, size):
            return b"y\n" * 100

    monkeypatch.setattr(blocks, "MAX_BYTES", 2**20)
    with pytest.raises(LogError, match="larger than the limit"):
        list(blocks.blocks_of(decoding.read_text(Endless())))
