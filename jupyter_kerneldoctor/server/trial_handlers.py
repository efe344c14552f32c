"""These routes run `minimize` and `find-fix` for the panel, and help the command to do so."""

from typing import Any, get_args

from jupyter_server.auth.decorator import authorized
from tornado import web

from ..trials.job import Goal, Options
from .handlers import Handler, Refusal
from .rescue_handlers import may_run_code
from .trials import NO_TRIALS, Trials


class TrialsHandler(Handler):
    @web.authenticated
    @authorized
    async def get(self, incident_id: str) -> None:
        trials = await self._trials_of(incident_id)
        self.reply(trials.state if trials else NO_TRIALS)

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
        if earlier := self.latest_trials.trials:
            if earlier.state["state"] == "running":
                raise Refusal(409, f"Trials of the incident {earlier.incident_id} are running.")
            earlier.cancel()
        options = Options(
            self.monitor.launch_variables.of(incident["kernel"]["id"]), network=network
        )
        trials = self.latest_trials.trials = Trials(self.incidents, goal, incident, options)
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
        self.reply(trials.state if trials else NO_TRIALS)

    async def _trials_of(self, incident_id: str) -> Trials | None:
        """Return an incident's trials. They can still be cancelled after it has been deleted."""
        trials = self.latest_trials.trials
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
