"""This module turns a kernel's report of a restore into the answer, and the incident's `rescue`."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timezone

from ...containment import contained
from ...incidents import rescue_reasons as reasons
from ...incidents import reset_reasons
from ...incidents.store.saves import MOST_LISTED, About
from ...model import Rescue, Skipped
from ...serial import Json, to_json
from ..state.cell_log import Run
from .origins import Origins


class Outcome:
    def __init__(
        self, report: Json, about: About, runs: Sequence[Run], with_source: bool, notes: list[str]
    ) -> None:
        self._report, self._count = report, about.count
        skips: dict[str, Json] = report["skipped"]
        holder = report["running"]["name"]
        inside = {name for name in skips if holder and name.startswith(f"{holder}.")}
        lost = [
            e for e in skips if skips[e]["why"] not in reasons.NEEDS_NO_RERUN and e not in inside
        ]
        origins = _origins_in(runs)
        makers = {name: origins.maker(name) for name in (*lost, *report["gaps"])}
        self._cells = origins.cells(makers, with_source)
        changing = [name for name in report["data"] if origins.was_changing(name)]
        notes = [*notes[:1], *reasons.half_updated(changing), *notes[1:]]
        self._note = " ".join([*notes, *reasons.locals_under(holder, report["locals"])]) or None
        programs = [("program", each) for each in about.programs if report["is_first"]]
        self._reset = reset_reasons.sentences([*report["notes"], *programs], report["upgraded"])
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
            "reset": self._reset,
            "count": self._count,
            "restored_count": report["back"],
            "note": self._note,
        }

    def rescue(self, before: Rescue, life_id: str) -> Rescue:
        """What an earlier restore said of a name stands, unless this one has dealt with it."""
        report, now = self._report, datetime.now(timezone.utc).isoformat(timespec="milliseconds")
        dealt_with = {*report["restored"], *report["skipped"], *report["locals"]}
        standing = [
            each for each in before.skipped if (each.part_of or each.name) not in dealt_with
        ]
        missing = {each.part_of or each.name for each in standing}
        earlier_cells = [each for each in before.cells if missing.intersection(each.names)]
        cells = list(dict.fromkeys([*earlier_cells, *self._cells]))
        earlier_reset = () if report["is_first"] else before.reset
        return replace(
            before,
            state="restored" if self.is_whole else "available",
            reason=self._note if self.is_whole else before.reason,
            restored_count=report["back"],
            restored_into=life_id,
            restored_at=now.replace("+00:00", "Z") if report["restored"] else before.restored_at,
            skipped=(*standing, *self._skipped)[:MOST_LISTED],
            cells=tuple(cells[:MOST_LISTED]),
            reset=tuple(dict.fromkeys((*earlier_reset, *self._reset))),
        )


def _origins_in(runs: Sequence[Run]) -> Origins:
    with contained("finding the cells behind variables"):
        return Origins(runs)
    return Origins(())
