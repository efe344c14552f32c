"""The REST API, events and metrics of a real server under a base_url."""

import json

import psutil
import pytest

from jupyter_kerneldoctor import __version__
from tests.harness import SEGFAULT, Home, Server, wait_for

AUTHORIZER = """
from jupyter_server.auth import Authorizer

class ByHeader(Authorizer):
    def is_authorized(self, handler, user, action, resource):
        return handler.request.headers.get("X-Deny") != f"{action} {resource}"

c.ServerApp.authorizer_class = ByHeader
"""
ROUTES = [
    ("GET", "status", "read"),
    ("GET", "incidents", "read"),
    ("GET", "incidents/{id}", "read"),
    ("GET", "incidents/{id}/report", "read"),
    ("GET", "incidents/{id}/script", "read"),
    ("PATCH", "incidents/{id}", "write"),
    ("DELETE", "incidents/{id}", "write"),
    ("POST", "explain", "write"),
    ("POST", "incidents/{id}/restore", "write"),
    ("DELETE", "incidents/{id}/restore", "write"),
    ("GET", "incidents/{id}/environment", "read"),
    ("GET", "incidents/{id}/trials", "read"),
    *((method, "incidents/{id}/trials", "write") for method in ("POST", "PATCH", "DELETE")),
    ("GET", "kernels/any/activity", "read"),
    ("GET", "kernels/any/requests", "read"),
    ("POST", "kernels/any/copy", "write"),
    ("DELETE", "kernels/any/copy", "write"),
    ("POST", "kernels/any/restore", "write"),
    ("POST", "kernels/any/restart", "write"),
    ("PATCH", "settings", "write"),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("routes"))
    (home.config / "jupyter_server_config.py").write_text(AUTHORIZER)
    server = Server(home, "--ServerApp.base_url=/user/a.b/")
    yield server
    server.stop()


@pytest.fixture(scope="module")
def deaths(server):
    return [server.kernel(notebook=f"{name}.ipynb").die(SEGFAULT) for name in ("one", "two & é")]


def ask(server, method, route, **options):
    return server.request(method, f"api/kerneldoctor/{route}", **options)


@pytest.mark.parametrize(("method", "route", "action"), ROUTES)
def test_every_route_is_authenticated_and_authorized(server, deaths, method, route, action):
    route = route.format(id=deaths[0]["id"])
    assert ask(server, method, route, headers={}).status_code == 403
    denied = {"Authorization": f"token {server.token}", "X-Deny": f"{action} kerneldoctor"}
    assert ask(server, method, route, headers=denied).status_code == 403


def test_a_kernels_variables_are_only_for_whoever_may_run_code(server, deaths):
    route = f"incidents/{deaths[0]['id']}/environment"
    denied = {"Authorization": f"token {server.token}", "X-Deny": "execute kernels"}
    assert ask(server, "GET", route, headers=denied).status_code == 403
    assert ask(server, "GET", route).json()["variables"]["JPY_SESSION_NAME"].endswith("one.ipynb")


@pytest.mark.parametrize(
    ("route", "right"),
    [("restart", "write"), ("restart", "execute"), ("restore", "execute"), ("copy", "write")],
)
def test_acting_on_a_kernel_takes_jupyters_own_right(server, route, right):
    denied = {"Authorization": f"token {server.token}", "X-Deny": f"{right} kernels"}
    assert ask(server, "POST", f"kernels/any/{route}", headers=denied).status_code == 403
    assert ask(server, "POST", f"kernels/any/{route}").status_code == 404


def test_status(server):
    kernel = server.kernel(notebook="live.ipynb")
    pid = int(kernel.run("import os; print(os.getpid())").stdout)
    assert server.api("GET", "kerneldoctor/status")["version"] == __version__
    status = kernel.status()
    assert (status["name"], status["notebook"], status["pid"]) == ("python3", "live.ipynb", pid)
    assert (status["watch"], status["watch_reason"]) == ("full", None)
    assert 0 < status["memory"]["used"] < status["memory"]["limit"]


def test_the_list_is_filtered_paged_and_brief(server, deaths):
    one, two = deaths

    def ids(**query):
        return [each["id"] for each in server.incidents(**query)]

    assert ids()[-2:] == [two["id"], one["id"]]
    assert ids(notebook="two & é.ipynb") == ids(kernel_id=two["kernel"]["id"]) == [two["id"]]
    assert ids(before=two["id"]) == ids(before=two["time"]) == [one["id"]]
    assert (len(ids(limit=1)), ids(kind="warning")) == (1, [])
    listed = server.incidents()[-1]
    assert listed["diagnosis"] == one["diagnosis"]
    assert not {"output", "native_stack", "history"} & listed.keys()
    assert "timeline" not in listed["memory"]


def test_report_script_and_explain(server, deaths):
    report = ask(server, "GET", f"incidents/{deaths[0]['id']}/report")
    assert report.headers["Content-Type"].startswith("text/markdown") and "SIGSEGV" in report.text
    assert "ctypes.string_at(0)" in ask(server, "GET", f"incidents/{deaths[0]['id']}/script").text
    for status in ("SIGSEGV", 139, "-11"):
        answer = server.api("POST", "kerneldoctor/explain", json={"text": "hello", "exit": status})
        assert (answer["diagnosis"]["category"], answer["others"]) == ("memory-fault", [])


def test_a_log_is_explained_outside_the_server_whatever_files_its_folder_has(server):
    process, shadow = psutil.Process(server.process.pid), server.home.root / "json.py"
    body = {"text": "".join(f"step {n}\n" for n in range(500_000)) + "Bus error \ud800"}
    shadow.write_text("raise SystemExit(1)")
    try:
        before = process.cpu_times()
        answer = server.api("POST", "kerneldoctor/explain", json=body)
        after = process.cpu_times()
    finally:
        shadow.unlink()
    assert answer["diagnosis"]["cause"] == "bus-error"
    assert after.children_user - before.children_user > after.user - before.user


@pytest.mark.parametrize(
    ("method", "route", "body", "status", "fault"),
    [
        ("GET", "incidents?limit=0", None, 400, "limit"),
        ("GET", "incidents?limit=ten", None, 400, "limit"),
        ("GET", "incidents?kind=fire", None, 400, "kind"),
        ("GET", "incidents?before=noon", None, 400, "before"),
        ("GET", "incidents/100%25s", None, 404, "100%s"),
        ("GET", "incidents/..%2F..%2Fsecret", None, 404, "no incident"),
        ("GET", "incidents/gone/report", None, 404, "gone"),
        ("DELETE", "incidents/gone", None, 404, "gone"),
        ("GET", "nowhere", None, 404, "nowhere"),
        ("PATCH", "incidents/{id}", b'{"seen": 1}', 400, "seen"),
        ("PATCH", "incidents/{id}", b'{"kind": "error"}', 400, "kind"),
        ("PATCH", "incidents/{id}", b"\xff{", 400, "JSON"),
        ("POST", "explain", b"[]", 400, "object"),
        ("POST", "explain", b"{}", 400, "text"),
        ("POST", "explain", b'{"text": ""}', 400, "empty"),
        ("POST", "explain", b'{"text": "a", "exit": true}', 400, "exit"),
        ("POST", "explain", b'{"text": "a", "exit": "SIGWHAT"}', 400, "SIGWHAT"),
        pytest.param("POST", "explain", b" " * (11 << 20), 413, "10 MB", id="too large"),
    ],
)
def test_a_bad_request_names_its_fault(server, deaths, method, route, body, status, fault):
    response = ask(server, method, route.format(id=deaths[0]["id"]), data=body)
    assert (response.status_code, fault in response.json()["message"]) == (status, True)


def test_events_follow_an_incident_and_carry_no_output_or_source(server, deaths):
    events = server.websocket("api/events/subscribe")

    def next_event():
        while "kerneldoctor" not in (event := json.loads(events.recv()))["schema_id"]:
            pass
        assert "string_at" not in str(event)
        return event

    incident = server.kernel().die(SEGFAULT)
    created, about_variables, filled_in = next_event(), next_event(), next_event()
    assert about_variables["action"] == "updated"
    assert (created["action"], created["id"]) == ("created", incident["id"])
    assert (filled_in["action"], filled_in["summary"]) == (
        "updated",
        incident["diagnosis"]["summary"],
    )
    route = f"kerneldoctor/incidents/{incident['id']}"
    assert server.api("PATCH", route, json={"seen": True}) == {**incident, "seen": True}
    assert server.api("DELETE", route)["id"] == incident["id"]
    assert [next_event()["action"] for _ in range(2)] == ["updated", "deleted"]
    assert server.request("GET", f"api/{route}").status_code == 404


def test_metrics_start_at_zero_and_name_no_notebook(start_server):
    server = start_server()
    series = 'kerneldoctor_deaths_total{category="killed",cause="server-killed"} 0.0'
    wait_for(lambda: series in server.request("GET", "metrics").text)
    cause = server.kernel(notebook="private.ipynb").die(SEGFAULT)["diagnosis"]["cause"]
    series = f'kerneldoctor_deaths_total{{category="memory-fault",cause="{cause}"}} 1.0'
    metrics = wait_for(lambda: series in (text := server.request("GET", "metrics").text) and text)
    assert 'kerneldoctor_warnings_total{cause="memory-leak"} 0.0' in metrics
    assert "kerneldoctor_time_to_verdict_seconds_count 1.0" in metrics
    assert "private" not in metrics


def test_reading_does_not_count_as_activity(start_server):
    server = start_server()
    before = server.api("GET", "status")["last_activity"]
    server.api("GET", "kerneldoctor/status"), server.incidents()
    assert server.api("GET", "status")["last_activity"] == before
