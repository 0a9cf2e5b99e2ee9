"""A node that can be cut off from the database, for `run_offline`."""

from datetime import datetime
from pathlib import Path
from uuid import uuid4

from cicada.system.clock import boot_id
from tests.support.fleet import kill
from tests.support.waiting import wait_until


class Island:
    """A node behind a proxy, whose jobs write down their ticks."""

    def __init__(self, fleet, proxy):
        self.fleet, self.proxy = fleet, proxy
        self.node = fleet.node(database=proxy.settings)
        self.copy = Path(self.node.folder.path, "offline.json")
        self.journal = self.copy.with_suffix(".journal")
        self._witness = fleet.folder / "witness"
        self._witness.touch()
        self.script = f"echo $CICADA_SCHEDULE_ID $CICADA_SCHEDULED_FOR >>{self._witness}"

    def add(self, name="job", then="true", **columns):
        columns = {"interval_mask": "every 1s", "is_enabled": 1, "run_offline": 1, **columns}
        self.node.add(name, f"{self.script}; {then}", **columns)

    def starts(self):
        lines = map(str.split, self._witness.read_text().split("\n")[:-1])
        return [(name, datetime.fromisoformat(tick)) for name, tick in lines]

    def wait_for_more(self, count=2):
        goal = len(self.starts()) + count
        wait_until(lambda: len(self.starts()) >= goal, "more starts")

    def go_offline(self, state="cut"):
        agent = self.node.start()
        self.wait_for_more(1)
        self.proxy.state = state
        self.wait_for_more()
        return agent

    def come_back(self):
        wait_until(self.journal.exists, "the journal")
        self.proxy.state = "up"
        return self.finish()

    def finish(self):
        """Disables every schedule, and checks that the log has each start once."""
        wait_until(lambda: not self.journal.exists(), "the upload")
        self.fleet.sql("UPDATE schedules SET is_enabled = 0")
        wait_until(lambda: not self.fleet.sql("SELECT 1 FROM active_runs"), "the results")
        starts = self.starts()
        assert len(set(starts)) == len(starts)
        runs = self.fleet.runs()
        assert {tick for _, tick in starts} <= {run.scheduled_for for run in runs}
        return runs

    def reboot(self):
        kill(*filter(None, [self.node.agent(), self.node.keeper()]))
        self.fleet.kill_all()
        earlier = f"earlier-{uuid4()}"
        for path in [self.copy, self.journal, *Path(self.node.folder.runs).glob("*.run")]:
            if path.exists():
                path.write_text(path.read_text().replace(boot_id(), earlier))
        self.fleet.sql("UPDATE agents SET boot_id = %s", earlier)
        self.fleet.sql("UPDATE active_runs SET boot_id = %s WHERE boot_id = %s", earlier, boot_id())
