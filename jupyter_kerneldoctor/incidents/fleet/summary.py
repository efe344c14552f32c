"""Counts incidents by cause, package, image and memory limit."""

import collections
import statistics
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from datetime import datetime

from ...serial import Json
from ..store.incidents import parse_time
from .record import Record


def summarise(
    found: Iterable[Record | None], kinds: Collection[str], since: datetime | None
) -> Json:
    """Incidents from before `since` still show what is not new."""
    distinct: dict[object, Record] = {}
    counts = collections.Counter[str]()
    for record in found:
        if record is None:
            counts["unreadable"] += 1
        elif (record.user, record.id) in distinct:
            counts["repeated"] += 1
        else:
            distinct[record.user, record.id] = record
    wanted = sorted(
        (r for r in distinct.values() if r.kind in kinds), key=lambda r: parse_time(r.time)
    )
    records = [each for each in wanted if since is None or parse_time(each.time) >= since]
    return {
        **_size(records),
        "causes": [
            {"cause": cause, **_size(group), "packages": _packages(group), "images": _images(group)}
            for cause, group in _groups(records, lambda each: each.cause)
        ],
        "packages": _packages(records),
        "images": [each | _news(each["image"], wanted, records) for each in _images(records)],
        "memory": _memory(records),
        "left_out": len(distinct) - len(records),
        "repeated": counts["repeated"],
        "unreadable": counts["unreadable"],
    }


def _groups(
    records: Iterable[Record], key: Callable[[Record], Hashable]
) -> list[tuple[Hashable, list[Record]]]:
    """Group the records, the largest group first. One whose key is not known is left out."""
    groups = collections.defaultdict(list)
    for record in records:
        groups[key(record)].append(record)
    groups.pop(None, None)
    return sorted(groups.items(), key=lambda item: (-len(item[1]), str(item[0])))


def _size(records: Sequence[Record]) -> Json:
    return {"count": len(records), "users": len({each.user for each in records})}


def _packages(records: Sequence[Record]) -> list[Json]:
    groups = _groups(records, lambda each: (each.package, each.version) if each.package else None)
    return [{"package": g[0].package, "version": g[0].version, **_size(g)} for _, g in groups]


def _images(records: Sequence[Record]) -> list[Json]:
    return [{"image": image, **_size(g)} for image, g in _groups(records, lambda each: each.image)]


def _news(image: str, history: Sequence[Record], records: Sequence[Record]) -> Json:
    """Find what no earlier image had. Only an image's own earlier tags count, if it has any."""
    order = list(dict.fromkeys(each.image for each in history if each.image))
    earlier = order[: order.index(image)]
    earlier = [each for each in earlier if _repository(each) == _repository(image)] or earlier
    before = set(earlier)
    known = {(each.cause, each.package) for each in history if each.image in before}
    new = (r for r in records if before and r.image == image and (r.cause, r.package) not in known)
    groups = _groups(new, lambda each: (each.cause, each.package))
    return {
        "first_seen": next(each.time for each in history if each.image == image),
        "follows": earlier[-1] if earlier else None,
        "new": [{"cause": g[0].cause, "package": g[0].package, **_size(g)} for _, g in groups],
    }


def _repository(image: str) -> str:
    host, slash, name = image.partition("@")[0].rpartition("/")
    return host + slash + name.partition(":")[0]


def _memory(records: Sequence[Record]) -> list[Json]:
    """A kernel that grew step by step until it was killed never showed how much it wanted."""
    found = []
    lacking = (each for each in records if each.category == "out-of-memory")
    for limit, group in _groups(lacking, lambda each: each.limit):
        excesses = (max(each.asked or 0, each.peak or 0) - (each.limit or 0) for each in group)
        known = [excess for excess in excesses if excess > 0]
        short = {"median": int(statistics.median(known)), "most": max(known)} if known else None
        found.append({"limit": limit, **_size(group), "measured": len(known), "short_by": short})
    return found
