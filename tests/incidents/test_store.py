import json
import multiprocessing
import os
import stat
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

from jupyter_kerneldoctor.incidents.store.incidents import IncidentStore, new_id
from jupyter_kerneldoctor.model import Diagnosis, Incident, KernelRef, Output
from jupyter_kerneldoctor.serial import from_json, to_json


def incident(days_old=0, stderr="", summary="It died."):
    time = datetime.now(timezone.utc) - timedelta(days=days_old)
    diagnosis = Diagnosis("unknown", "unknown", "unknown", summary, "")
    return to_json(
        Incident(
            new_id(time),
            time.isoformat(),
            "death",
            KernelRef("k"),
            diagnosis,
            output=Output(stderr),
        )
    )


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def store(tmp_path, warnings):
    return IncidentStore(warnings.append, tmp_path / "kerneldoctor" / "incidents")


def test_files_are_private_and_come_back_whole(store):
    stored = incident(stderr="caf\xe9 \udcff")
    store.add(stored)
    (file,) = store.folder.iterdir()
    modes = [
        stat.S_IMODE(path.stat().st_mode) for path in (file, store.folder, store.folder.parent)
    ]
    assert modes == [0o600, 0o700, 0o700]
    assert IncidentStore(pytest.fail, store.folder).get(stored["id"]) == stored


@pytest.mark.parametrize(
    "damage",
    [
        lambda good: "",
        lambda good: json.dumps(good)[:50],
        lambda good: "[" * 100_000,
        lambda good: "[]",
        lambda good: json.dumps({**good, "schema": 2}),
        lambda good: json.dumps({**good, "time": "yesterday"}),
        lambda good: json.dumps({**good, "diagnosis": {"summary": 1}}),
        lambda good: json.dumps({**good, "kernel": None}),
        lambda good: json.dumps({**good, "id": "../other"}),
    ],
)
def test_a_corrupt_or_newer_file_is_skipped_with_one_warning_and_left_alone(
    store, warnings, damage
):
    good, bad = incident(), incident(days_old=999)
    store.add(good)
    file = store.folder / f"{bad['id']}.json"
    file.write_text(damage(bad))
    store.prune(count=1, days=1, size=1)
    assert [each["id"] for each in store.list()] == [good["id"]]
    assert file.read_text() == damage(bad)
    assert len(warnings) == 1 and file.name in warnings[0]


@pytest.mark.parametrize(
    ("limits", "kept"),
    [({"count": 3}, 3), ({"days": 1.5}, 2), ({"size": 25_000}, 2), ({"size": 1}, 1)],
)
def test_the_oldest_go_first(store, limits, kept):
    stored = [incident(days, "x" * 10_000) for days in range(5)]
    for each in stored:
        store.add(each)
    store.prune(**{"count": 99, "days": 99, "size": 10**9, **limits})
    assert [each["id"] for each in store.list()] == [each["id"] for each in stored[:kept]]


@pytest.mark.parametrize("limits", [{"count": 1}, {"days": 0.001}, {"size": 1}])
@pytest.mark.parametrize(
    ("days_old", "fields", "stays"),
    [
        (0.1, {"rescue": {"state": "available", "expires": 2e10}}, True),
        (0.1, {"rescue": {"state": "available", "expires": 1}}, False),
        (0.1, {"rescue": {"state": "available", "expires": 2e10, "save": "/gone"}}, False),
        (0.1, {"rescue": {"state": "available", "save": None, "holder": "host 1 1"}}, False),
        (0.1, {"rescue": {"state": "restored", "expires": 2e10}}, False),
        (0.1, {"complete": False}, False),
    ],
)
def test_an_incident_is_not_pruned_while_its_variables_are_kept(
    store, limits, days_old, fields, stays, tmp_path
):
    (tmp_path / "index").touch()
    if "rescue" in fields:
        fields = {"rescue": {"save": str(tmp_path), "saving": False, **fields["rescue"]}}
    old = incident(days_old) | fields
    for each in (old, incident()):
        store.add(each)
    store.prune(**{"count": 99, "days": 99, "size": 10**9, **limits})
    assert bool(store.get(old["id"])) is stays


def test_a_death_whose_variables_are_being_copied_is_not_pruned(store):
    for _ in range(2):
        store.add(incident() | {"complete": False})
    assert store.prune(count=1, days=99, size=10**9) == []


def test_an_update_keeps_unknown_fields_and_does_not_bring_back_the_deleted(store):
    stored = {**incident(), "from_a_later_release": 1}
    store.add(stored)
    assert store.update(stored["id"], {"seen": True}) == {**stored, "seen": True}
    store.delete(stored["id"])
    assert (store.update(stored["id"], {"seen": False}), store.list()) == (None, [])


def test_an_id_cannot_name_another_file(store):
    store.add(stored := incident())
    assert store.get(f"../incidents/{stored['id']}") is None


def write_many(folder):
    store = IncidentStore(lambda message: os._exit(1), folder)
    for _ in range(40):
        store.add(stored := incident(stderr="x" * 50_000))
        store.update(stored["id"], {"seen": True})
        store.prune(count=30, days=1, size=10**9)


def test_two_servers_share_a_folder(store, warnings):
    context = multiprocessing.get_context("spawn")
    writers = [context.Process(target=write_many, args=(store.folder,)) for _ in range(2)]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert [writer.exitcode for writer in writers] == [0, 0]
    assert [each["seen"] for each in store.list()] == [True] * 30
    assert (len(os.listdir(store.folder)), warnings) == (30, [])


def test_schema_1_opens_whole():
    stored = json.loads(Path(__file__).with_name("incident-schema-1.json").read_text())

    def holds(whole, part):
        if isinstance(part, dict):
            return all(name in whole and holds(whole[name], part[name]) for name in part)
        if isinstance(part, list):
            return len(whole) == len(part) and all(map(holds, whole, part))
        return whole == part

    assert holds(to_json(from_json(Incident, stored)), stored)
