"""A job that lives near its limit is not saved over and over."""

import itertools

from jupyter_kerneldoctor.monitor.rescue.ahead.schedule import Schedule, Work
from jupyter_kerneldoctor.system.memory.headroom import Headroom

SAVE_SECONDS = 2


def saves_in(steps):
    """Each step is a second in danger, with the work and the room. Returns the saves' times."""
    schedule, times, moment = Schedule(), [], 0
    for work, room in steps:
        schedule.note_room(Headroom(1000, room, room))
        if schedule.is_due(work, room, moment):
            times.append(moment)
            schedule.note_save(work, room, moment, moment := moment + SAVE_SECONDS)
        moment += 1
    return times


def peaks(count):
    return itertools.islice(itertools.cycle((150, 90, 400)), count)


def test_one_long_cell_is_saved_every_five_minutes():
    assert saves_in((Work(1, 1, True), room) for room in peaks(700)) == [0, 303, 606]


def test_many_cells_take_a_twentieth_of_the_time():
    for source in (lambda n: 1, lambda n: n):
        times = saves_in((Work(n, source(n), True), room) for n, room in enumerate(peaks(4000)))
        assert 80 < len(times) <= 3 + 0.05 * 4000 / SAVE_SECONDS


def test_a_leak_is_saved_again_each_time_that_its_room_halves():
    assert len(saves_in((Work(1, 1, True), room) for room in range(160, 15, -1))) == 4


def test_an_idle_kernel_is_saved_once():
    assert saves_in((Work(1, 1, False), room) for room in range(1000, 0, -1)) == [0]
