"""A job that lives near its limit is not saved over and over."""

import itertools

import pytest

from jupyter_kerneldoctor.monitor.rescue.ahead.schedule import Schedule, Work
from jupyter_kerneldoctor.system.memory.headroom import Headroom


def saves_in(steps, lengths=(2,), beyond=0):
    """Each step is a second in danger, with the work and the room. The hard limit lies `beyond`
    the nearest one. Returns when each save began and ended."""
    schedule, saves, moment, lengths = Schedule(), [], 0, itertools.cycle(lengths)
    for work, room in steps:
        schedule.note_room(now := Headroom(1000, room, room + beyond))
        if schedule.is_due(work, now, moment):
            saves.append((moment, moment := moment + next(lengths)))
            schedule.note_save(work, now, *saves[-1])
        moment += 1
    return saves


def peaks(count):
    return itertools.islice(itertools.cycle((150, 90, 400)), count)


def cells(rooms):
    return ((Work(number, True), room) for number, room in enumerate(rooms))


def test_one_long_cell_is_saved_every_five_minutes():
    saves = saves_in((Work(1, True), room) for room in peaks(700))
    assert [began for began, _ in saves] == [0, 303, 606]


@pytest.mark.parametrize("lengths", [(2,), (2, 3), (3, 2, 2.5)])
def test_later_saves_never_take_a_twentieth_of_the_time(lengths):
    (_, start), *later = saves_in(cells(peaks(4000)), lengths)
    spent = itertools.accumulate(ended - began for began, ended in later)
    assert len(later) > 40
    assert all(each < 0.05 * (ended - start) for each, (_, ended) in zip(spent, later, strict=True))


def test_a_leak_is_saved_again_each_time_that_its_room_halves():
    assert len(saves_in((Work(1, True), room) for room in range(160, 15, -1))) == 4


@pytest.mark.parametrize(
    ("survived", "fatal", "beyond"),
    [(100, 40, 0), (100, -10, 500), (-50, -130, 200)],
    ids=["a hard limit", "a leap over a soft limit", "life beyond a soft limit"],
)
def test_a_higher_peak_is_saved_at_once(survived, fatal, beyond):
    saves = saves_in(cells([survived, 400, survived, 400, fatal]), beyond=beyond)
    assert saves == [(0, 2), (6, 8)]


def test_the_first_cell_to_ask_for_too_much_is_saved_at_once():
    steps = ((Work(number, True, number >= 2), 100) for number in range(6))
    assert saves_in(steps) == [(0, 2), (4, 6)]


def test_an_idle_kernel_is_saved_once():
    assert len(saves_in((Work(1, False), room) for room in range(1000, 0, -1))) == 1
