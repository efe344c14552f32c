"""These routes run `minimize` and `find-fix` for the panel, and help the command to do so."""

import contextlib
import threading
from typing import Any, get_args

from jupyter_server.auth.decorator import authorized
from tornado import web

from ..containment import report_failure, start_thread
from ..incidents.manager import IncidentManager
from ..incidents.trial_results import changes_from
from ..serial import Json
from ..trials.job import Goal, Job, Options
from .handlers import Handler, Refusal
from .rescue_handlers import may_run_code

_SETTING = "kerneldoctor_trials"
_NONE: Json = dict.fromkeys(("goal", "state", "question", "progress", "result", "message"))
_NONE["trials"] = []


class Trials:
    """This class follows one job on a thread, which replaces `state` whole at each change."""

    def __init__(
        self, incidents: IncidentManager, goal: Goal, incident: Json, options: Options
    ) -> None:
        self._incidents, self._lock = incidents, threading.Lock()
        self._job: Job | None = None
        self._is_cancelled = False
        self.incident_id = incident["id"]
        self.state: Json = _NONE | {"goal": goal, "state": "running"}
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
        match news:
            case {"question": question}:
                self._change(state="asking", question=question | {"number": 1})
            case {"progress": text}:
                self._change(progress=text)
            case {"trial": trial}:
                self._change(trials=[*self.state["trials"], trial])
            case {"result": result}:
                if stored := self._incidents.store.get(self.incident_id):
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


class TrialsHandler(Handler):
    @web.authenticated
    @authorized
    async def get(self, incident_id: str) -> None:
        trials = await self._trials_of(incident_id)
        self.reply(trials.state if trials else _NONE)

    @web.authenticated
    @authorized
    @may_run_code
    async def post(self, incident_id: str) -> None:
        incident = await self.incident(incident_id)
        body = self.body("goal", "network")
        goal: Any = body.get("goal")
        if not isinstance(network := body.get("network", False), bool):
            raise Refusal(400, "network must be true or false.")
        if goal not in get_args(Goal):
            raise Refusal(400, "goal must be minimize or find-fix.")
        if earlier := self.settings.get(_SETTING):
            if earlier.state["state"] == "running":
                raise Refusal(409, f"Trials of the incident {earlier.incident_id} are running.")
            earlier.cancel()
        options = Options(
            self.monitor.launch_variables.of(incident["kernel"]["id"]), network=network
        )
        trials = self.settings[_SETTING] = Trials(self.incidents, goal, incident, options)
        self.reply(trials.state)

    @web.authenticated
    @authorized
    @may_run_code
    async def patch(self, incident_id: str) -> None:
        trials, body = await self._trials_of(incident_id), self.body("question", "agree")
        if not (isinstance(body.get("agree"), bool) and type(body.get("question")) is int):
            raise Refusal(400, "Give the number of the question, and agree as true or false.")
        if not (trials and trials.answer(body["question"], body["agree"])):
            raise Refusal(409, "That question is not open.")
        self.reply(trials.state)

    @web.authenticated
    @authorized
    async def delete(self, incident_id: str) -> None:
        if trials := await self._trials_of(incident_id):
            trials.cancel()
        self.reply(trials.state if trials else _NONE)

    async def _trials_of(self, incident_id: str) -> Trials | None:
        """Return an incident's trials. They can still be cancelled after it has been deleted."""
        trials: Trials | None = self.settings.get(_SETTING)
        if trials and trials.incident_id == incident_id:
            return trials
        await self.incident(incident_id)
        return None


class EnvironmentHandler(Handler):
    """This route gives a launch's variables to a terminal. Whoever may run code can read them."""

    @web.authenticated
    @authorized
    @may_run_code
    async def get(self, incident_id: str) -> None:
        incident = await self.incident(incident_id)
        if (variables := self.monitor.launch_variables.of(incident["kernel"]["id"])) is None:
            raise Refusal(404, "This server did not launch that kernel, or no longer knows it.")
        self.set_header("Cache-Control", "no-store")
        self.reply({"variables": variables})


TRIAL_ROUTES: dict[str, type[Handler]] = {
    "incidents/([^/]+)/trials": TrialsHandler,
    "incidents/([^/]+)/environment": EnvironmentHandler,
}
