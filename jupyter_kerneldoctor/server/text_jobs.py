"""A program that explains a log, or writes a report or a script, for the server.

Such work holds the GIL for long stretches, so even in a thread it would stall Jupyter's loop.
The job is named on the command line, its JSON comes on stdin, and the last line printed is the
HTTP status and the answer.
"""

import json
import sys

from ..model import Incident
from ..serial import from_json, parse_body, to_json

# Each job imports only what it needs, because the process starts anew for every request.


def _explain(data: bytes) -> tuple[int, object]:
    from ..diagnosis.logs.errors import LogError
    from ..diagnosis.logs.explaining import explain_text
    from ..diagnosis.logs.status import parse_exit
    from ..diagnosis.operator_files import load_catalogue

    try:
        request = parse_body(data, "text", "exit")
    except ValueError as error:
        return 400, str(error)
    text, status = request.get("text"), request.get("exit")
    if not isinstance(text, str):
        return 400, "text must be a string: the log to explain."
    if status is not None and type(status) not in (str, int):
        return 400, "exit must be a signal's name or a whole number."
    catalogue = load_catalogue(warn=lambda message: None)  # The server has warned already.
    try:
        return 200, to_json(explain_text(text, parse_exit(status), catalogue, on_our_server=True))
    except LogError as error:
        return 400, str(error)


def _report(data: bytes) -> tuple[int, object]:
    from ..incidents.report.markdown import bug_report

    request = json.loads(data)
    return 200, bug_report(from_json(Incident, request["incident"]), request["keep_strings"])


def _script(data: bytes) -> tuple[int, object]:
    from ..incidents.report.script import NoScript, reproducer

    try:
        return 200, reproducer(from_json(Incident, json.loads(data)))
    except NoScript as reason:
        return 404, str(reason)


if __name__ == "__main__":
    job = {"explain": _explain, "report": _report, "script": _script}[sys.argv[1]]
    print("\n" + json.dumps(job(sys.stdin.buffer.read())))
