"""A new keeper tells its agent of every run that it has found in the state folder."""

import select

import psutil

from cicada.agent.launch.keeper_link import KeeperLink
from cicada.keeper.record import Record, create_record
from cicada.store.connection.database import wait_for_descriptor
from tests.support.waiting import wait_until

# Far more than a socket holds.
RESULTS = 3000


def test_an_idle_keeper_sends_all_of_a_long_list_of_results(node):
    node.folder.run_ids("")  # That makes the folder.
    for number in range(RESULTS):
        ticket = {"fleet_id": "", "schedule_id": "job"}
        record = Record(f"run-{number}", ticket, "earlier", 0, 0, 0, has_ended=True)
        create_record(node.folder.record(record.run_id), record)
    link = KeeperLink(node.folder, node.env, wait_for_descriptor)
    link.begin_connecting()
    # The agent is slow to read, so the keeper fills the socket and goes to sleep.
    wait_until(lambda: select.select([link.stream], [], [], 0)[0], "the greeting to begin")
    keeper = node.keeper()
    wait_until(lambda: keeper.status() == psutil.STATUS_SLEEPING, "the keeper to wait")

    def is_greeted():
        link.listen()
        return link.is_connected

    wait_until(is_greeted, "the rest of the greeting")
    assert (len(link.records), node.keeper()) == (RESULTS, keeper)
    link.disconnect()
