"""This module finds the variables that were filling the memory, which a restore holds back."""

from collections.abc import Mapping, Sequence

from ....serial import Json
from ...state.cell_log import Run
from ..origins import Origins

RUNAWAY_SHARE = 0.1  # of the limit
_CANNOT_GROW = ("ndarray", "DataFrame", "Series", "Tensor", "Table", "bytes", "str", "DataArray")


def runaways(
    listing: Json, runs: Sequence[Run], grown_from: Mapping[str, int], limit: int
) -> list[str]:
    """`grown_from` has the size that each large variable had before it last began to grow."""
    grown = [
        each
        for each in listing["variables"]
        if each["size"] - grown_from.get(each["name"], 0) >= RUNAWAY_SHARE * limit
    ]
    if not grown:
        return []
    names = Origins(runs).running_statement(listing["line"])
    return [
        each["name"]
        for each in grown
        if each["name"] in names.binds
        or (
            each["name"] in names.may_change and each["type"].rpartition(".")[2] not in _CANNOT_GROW
        )
    ]
