"""The server runs one `minimize` or `find-fix` at a time, and keeps the state of the latest."""

import contextlib
import threading
from typing import Any

from ..containment import report_failure, start_thread
from ..incidents.manager import Action, IncidentManager
from ..incidents.trial_results import changes_from
from ..serial import Json
from ..trials.job import Goal, Job, Options

NO_TRIALS: Json = dict.fromkeys(("goal", "state", "question", "progress", "result", "message"))
NO_TRIALS["trials"] = []


class Trials:
    """This class follows one job on a thread, which replaces `state` whole at each change."""

    def __init__(
        self, incidents: IncidentManager, goal: Goal, incident: Json, options: Options
    ) -> None:
        self._incidents, self._lock = incidents, threading.Lock()
        self._job: Job | None = None
        self._is_cancelled = False
        self.incident_id = incident["id"]
        self.state: Json = NO_TRIALS | {"goal": goal, "state": "running"}
        start_thread("following trials", lambda: self._follow(goal, incident, options))

    def answer(self, number: object, agrees: bool) -> bool:
        """Answer only the open question, so that a second click agrees to nothing unseen."""
        with self._lock:
            if not (self._job and (self.state["question"] or {}).get("number") == number):
                return False
            self.state = self.state | {"state": "running", "question": None}
            self._job.answer(agrees)
            return True

    def cancel(self) -> None:
        with self._lock:
            self._is_cancelled = True
            if self._job:
                self._job.cancel()

    def _follow(self, goal: Goal, incident: Json, options: Options) -> None:
        ending: Json = {"state": "failed", "message": "The trials ended without a result."}
        try:
            with contextlib.closing(Job(goal, incident, options)) as job:
                with self._lock:
                    self._job = job
                if self._is_cancelled:
                    job.cancel()
                for news in job.news():
                    ending = self._hear(news) or ending
                    if "result" in news or "refusal" in news or "cancelled" in news:
                        break
                else:
                    report_failure("running trials", "The runner ended without a result.")
        finally:
            self._change(question=None, progress=None, **ending)

    def _hear(self, news: Json) -> Json | None:
        """Apply news from the job, and return how it ended if it has."""
        stored = self._incidents.store.get(self.incident_id)
        if stored is None:  # A command has deleted it, which this server does not hear of.
            self.cancel()
        match news:
            case {"question": question}:
                self._change(state="asking", question=question | {"number": 1})
            case {"progress": text}:
                self._change(progress=text)
            case {"trial": trial}:
                self._change(trials=[*self.state["trials"], trial])
            case {"result": result}:
                if stored:
                    self._incidents.update(self.incident_id, changes_from(result, stored))
                return {"state": "done", "result": result}
            case {"refusal": refusal}:
                return {"state": "failed", **refusal}
            case _:
                return {"state": "cancelled"}
        return None

    def _change(self, **changes: Any) -> None:
        with self._lock:
            self.state = self.state | changes


class LatestTrials:
    trials: Trials | None = None

    def under_way(self) -> Json | None:
        if not (self.trials and self.trials.state["state"] in ("running", "asking")):
            return None
        brief = {name: self.trials.state[name] for name in ("goal", "state", "progress")}
        return {"incident": self.trials.incident_id, **brief}

    def on_incident_changed(self, action: Action, incident: Json) -> None:
        if action == "deleted" and self.trials and self.trials.incident_id == incident["id"]:
            self.trials.cancel()
