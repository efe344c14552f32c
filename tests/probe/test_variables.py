import numpy
import pandas
import pytest

from jupyter_kerneldoctor.probe import variable_sizes

MB = 1 << 20


@pytest.fixture(autouse=True)
def no_deadline(monkeypatch):
    monkeypatch.setattr(variable_sizes, "_SECONDS", 600)


def sizes(**namespace):
    return {
        each["name"]: each["size"] / MB for each in variable_sizes.largest_variables(namespace, {})
    }


class Model:
    def __init__(self):
        self.weights = {"layer": numpy.ones(MB)}


@pytest.mark.parametrize(
    ("make", "megabytes"),
    [
        (lambda: numpy.ones(MB), 8),
        (lambda: numpy.ones(MB)[:1], 8),
        (lambda: pandas.DataFrame({"a": numpy.ones(MB), "b": numpy.ones(MB, "int32")}), 12),
        (lambda: [bytes(1024) + bytes([n % 9]) for n in range(8000)], 8),
        (lambda: {n: numpy.ones(1024) for n in range(1000)}, 8),
        (lambda: [bytes(8 * MB)] * 1000, 8),
        (lambda: [bytes(8 * MB), *range(1000)], 8),
        (Model, 8),
    ],
)
def test_sizes_are_about_right(make, megabytes):
    assert sizes(value=make())["value"] == pytest.approx(megabytes, rel=0.1)


def test_aliases_hidden_names_and_small_values_are_left_out():
    big = bytes(2 * MB)
    assert list(sizes(first=big, alias=big, _hidden=bytes(2 * MB), small=1)) == ["first"]


def test_none_of_the_users_code_runs():
    calls = []

    def spy(self, *arguments):
        calls.append(arguments)
        raise RuntimeError

    names = ("getattribute", "len", "iter", "sizeof", "getitem", "eq", "hash", "bool", "repr")
    traps = {f"__{name}__": spy for name in names} | {"nbytes": property(spy)}
    meta = type("Meta", (type,), {})
    namespace = {
        base.__name__: meta("Lazy", (base,), {})(*arguments)
        for base, arguments in {
            object: (),
            list: ([bytes(2 * MB)],),
            dict: ({1: bytes(2 * MB)},),
            bytes: (2 * MB,),
            numpy.ndarray: (MB,),
        }.items()
    }
    for kind in (*map(type, namespace.values()), meta):
        for name, trap in traps.items():
            setattr(kind, name, trap)
    found = sorted(sizes(**namespace))
    for name in traps:
        delattr(meta, name)  # Or the garbage collector and pytest would meet them.
    assert (found, calls) == (["bytes", "dict", "list", "ndarray"], [])


def test_a_window_view_is_as_large_as_its_array():
    windows = numpy.lib.stride_tricks.sliding_window_view(numpy.zeros(1 << 20), 64)
    assert variable_sizes.Sizer().variable(windows) == pytest.approx(8 << 20, rel=0.01)
