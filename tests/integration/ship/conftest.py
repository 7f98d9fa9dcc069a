import pytest

from council_bot.reports.outline import spans
from council_bot.reports.standing import ship_step
from council_bot.ship.report import status_line
from tests.support.building import CHECKS, KEY, RIGHT, WISH, Crew
from tests.support.world import SHOP, tells


class Shop:
    """PAY-1 in the stepped world, whose CI passes every push until `ci` says otherwise."""

    def __init__(self, world):
        self.world, self.jira, self.github = world, world.jira, world.github
        self.crew = Crew(world.model)
        self.ci = lambda sha: "success"
        world.configure(council=CHECKS | {"default_preset": "single"})
        world.jira.add_ticket(KEY, "Total an order", WISH, assignee="author")
        world.github.on_push = self._run_ci

    def _run_ci(self, repository, branch, sha):
        if state := self.ci(sha):
            self.github.set_status(repository, sha, "ci", state)

    def set(self, **ship):
        self.world.configure(projects={"PAY": {"ship": ship}})

    def open_pull(self, files=None, **more):
        return self.world.pull(KEY, files or {"shop.py": RIGHT}, **more)

    def ship(self, words=""):
        self.world.command(KEY, f"/jira:ship {words}".strip())
        return self.said

    def later(self, seconds=301):
        self.world.settle(after=seconds)
        return self.said

    @property
    def said(self):
        """The bot's latest comment."""
        return "".join(self.world.said(KEY)[-1:])

    @property
    def pull(self):
        (pull,) = self.github.pulls(SHOP)
        return pull

    @property
    def branches(self):
        return sorted(set(self.github.hosted(SHOP).tips) - {"main"})

    @property
    def run(self):
        return self.world.runs("ship")[0]

    @property
    def state(self):
        """What the run waits for, or how it ended. The latest comment must say the same."""
        run = self.run
        assert tells(self.said, status_line(run)), self.said
        return run.shipment.waiting_for if run.state == "waiting" else run.state

    @property
    def next_step(self):
        """What the run asks of a person now, which the latest comment must show."""
        step = "".join(span.text for span in spans(ship_step(self.run)))
        assert tells(self.said, step), self.said
        return step

    @property
    def merged_into(self):
        """Of a run that is done: the branch that it names as holding the ticket, if any."""
        shipment, step = self.run.shipment, self.next_step
        assert self.state == "done", self.said
        return shipment.base_branch if shipment.merged and shipment.base_branch in step else None

    def stopped_at(self, phase):
        """The error of a run that failed in that phase. The latest comment must show it."""
        run = self.run
        assert (self.state, run.shipment.phase) == ("failed", phase), self.said
        assert all(tells(self.said, line[:200]) for line in run.error.splitlines()), self.said
        return run.error

    def noted(self, *facts):
        """The events of the run that name all of these, and that the ticket is told of."""
        said = "".join(self.world.said(KEY))
        events = (event for event in self.run.shipment.log if tells(said, event.splitlines()[0]))
        return [event for event in events if all(fact in event for fact in facts)]

    def read(self, path):
        return self.github.read(SHOP, self.pull.branch, path)


@pytest.fixture
def shop(world):
    return Shop(world)
