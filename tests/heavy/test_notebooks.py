"""Realistic notebooks are crashed at several cells, restored and run to the end. Each result is
that of a twin which never died, or the restore has named what it depends on.

A notebook is a text file in `notebooks/`. A line `# %%` begins a cell, and `# %% PATH` a file."""

import re
from pathlib import Path

import pytest

from tests.environments import environment
from tests.heavy.test_living import LIBRARIES as WITH_TORCH
from tests.monitor.rescue.twins import Case, restored_output, twins_output

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(2400)]

NOTEBOOKS = {each.stem: each for each in sorted(Path(__file__).with_name("notebooks").iterdir())}
LIBRARIES = """numpy pandas scipy scikit-learn matplotlib seaborn polars duckdb pyarrow xarray
statsmodels networkx sympy tqdm pillow ipywidgets numba"""
# The cells that may differ, by a word of theirs, each with what the restore must then have named.
MAY_DIFFER = {
    "climate_with_xarray": {"rng.": "rng:"},
    "figures": {'cmap="brand"': "colormaps.register"},
    "polars_and_duckdb": {"doubled": "global variables: doubled", "con.": "con:", "long": "DuckDB"},
    "sales_with_pandas": {"in chunks": "chunks:", ".money": "register_dataframe_accessor"},
    "training_with_torch": {"seen": "set_num_threads"},
    "simulation": {"walk(10)": "numba's own random stream"},
    "text_and_files": {"localtime": "tzset", "pen.": "pen:", "first.": "first:", "db.": "db:"},
}


def read_notebook(path):
    pieces = ["", *re.split(r"^# %% ?(.*)\n", path.read_text(), flags=re.MULTILINE)]
    parts = list(zip(pieces[::2], pieces[1::2], strict=True))
    return [text for file, text in parts if not file], {file: text for file, text in parts if file}


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_no_result_differs_unless_it_was_named(server, name):
    cells, files = read_notebook(NOTEBOOKS[name])
    python = environment("ipykernel", *(WITH_TORCH if "torch" in name else LIBRARIES.split()))
    spec = server.home.add_kernelspec(python.parents[1].name, python=python)
    expected = twins_output(server, Case([], cells, files), spec)
    assert [errors for _, errors in expected if errors] == []
    unnamed = []
    for at, run_first in ((1, ()), (3, (0,)), (4, ()), (6, (0,))):
        case = Case(cells[:at], cells[at:], files, run_first)
        output, answer = restored_output(server, case, "crash", spec)
        named = "\n".join([*(f"{each['name']}:" for each in answer["skipped"]), *answer["reset"]])
        for cell, got, wanted in zip(cells[at:], output, expected[at:], strict=True):
            excuses = [why for word, why in MAY_DIFFER.get(name, {}).items() if word in cell]
            if got != wanted and not any(each in named for each in excuses):
                unnamed.append((at, cell, got, wanted, named))
    assert unnamed == []
