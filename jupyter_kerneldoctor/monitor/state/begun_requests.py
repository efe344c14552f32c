"""This module records which requests a kernel has begun, so that a page need not guess which of
its cells a death has swallowed."""

import collections

from ...serial import Json

_MOST_REQUESTS = 2000
_MOST_EARLIER_LIVES = 3


class BegunRequests:
    def __init__(self) -> None:
        self._ids: collections.deque[str] = collections.deque(maxlen=_MOST_REQUESTS)
        self._earlier: tuple[BegunRequests, ...] = ()
        self.is_complete = False  # Only the probe reports a cell before the cell can crash.

    def add(self, request_id: str) -> None:
        self._ids.append(request_id)

    def follow(self, previous: "BegunRequests") -> None:
        """`previous` belongs to the process that this kernel had before."""
        self._earlier = (*previous._earlier, previous)[-_MOST_EARLIER_LIVES:]
        previous._earlier = ()

    def as_json(self) -> Json:
        return {
            "now": list(self._ids),
            "before": [each for life in self._earlier for each in life._ids],
            "complete": all(life.is_complete for life in (*self._earlier, self)),
        }
