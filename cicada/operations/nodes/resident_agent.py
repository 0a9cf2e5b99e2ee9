"""Whether `run_agent` is at work on this machine."""

import os
from contextlib import closing, suppress

import psutil

from cicada.config import NodeConfig
from cicada.node.state import node_folder_of
from cicada.system.lock import ProcessLock


def has_resident_agent(node: NodeConfig) -> bool:
    path = node_folder_of(node).agent_lock
    if not os.path.exists(path):
        return False
    with closing(ProcessLock(path)) as lock, suppress(psutil.Error):
        if pid := lock.holder():
            return not {"run_agent", "run-agent"}.isdisjoint(psutil.Process(pid).cmdline())
    return False
