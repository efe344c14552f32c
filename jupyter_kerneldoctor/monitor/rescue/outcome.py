"""This module turns a kernel's report of a restore into the answer, and the incident's `rescue`."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timezone

from ...containment import contained
from ...incidents import rescue_reasons as reasons
from ...incidents.store.saves import MOST_LISTED
from ...model import Cell, Rescue, Skipped, SourceCell
from ...serial import Json, to_json
from ..state.cell_log import Run
from .origins import Origins


class Outcome:
    def __init__(
        self, report: Json, count: int, runs: Sequence[Run], with_source: bool, note: str | None
    ) -> None:
        self._report, self._count, self._note = report, count, note
        skips: dict[str, Json] = report["skipped"]
        lost = [name for name in skips if skips[name]["why"] not in reasons.NEEDS_NO_RERUN]
        makers, self._cells = _origins_of([*lost, *report["gaps"]], runs, with_source)
        self._skipped = [
            Skipped(name, reasons.for_skip(skip), makers.get(name), skip["why"] in reasons.HELD)
            for name, skip in skips.items()
        ]
        self._skipped += [
            Skipped(name + gap["path"], reasons.for_gap(name, gap), makers.get(name), part_of=name)
            for name, gaps in report["gaps"].items()
            for gap in gaps
        ]
        self.was_interrupted = any(each["why"] == "interrupted" for each in skips.values())
        self.is_whole = not (report["untried"] or self.was_interrupted)

    def answer(self) -> Json:
        report = self._report
        return {
            "restored": report["restored"],
            "skipped": to_json(self._skipped),
            "cells": to_json(self._cells),
            "reset": [reasons.withheld(name) for name in report["withheld_environment"]],
            "count": self._count,
            "restored_count": report["back"],
            "note": self._note,
        }

    def rescue(self, before: Rescue) -> Rescue:
        """What an earlier restore said of a name stands, unless this one has dealt with it."""
        report, now = self._report, datetime.now(timezone.utc).isoformat(timespec="milliseconds")
        dealt_with = {*report["restored"], *report["skipped"]}
        standing = [
            each for each in before.skipped if (each.part_of or each.name) not in dealt_with
        ]
        missing = {each.part_of or each.name for each in standing}
        earlier_cells = [each for each in before.cells if missing.intersection(each.names)]
        cells = list(dict.fromkeys([*earlier_cells, *self._cells]))
        return replace(
            before,
            state="restored" if self.is_whole else "available",
            reason=self._note if self.is_whole else before.reason,
            restored_count=report["back"],
            restored_at=now.replace("+00:00", "Z") if report["restored"] else before.restored_at,
            skipped=(*standing, *self._skipped)[:MOST_LISTED],
            cells=tuple(cells[:MOST_LISTED]),
        )


def _origins_of(
    names: list[str], runs: Sequence[Run], with_source: bool
) -> tuple[dict[str, Cell | None], list[SourceCell]]:
    with contained("finding the cells behind missing variables"):
        origins = Origins(runs if names else ())
        return {name: origins.maker(name) for name in names}, origins.cells(names, with_source)
    return {}, []
