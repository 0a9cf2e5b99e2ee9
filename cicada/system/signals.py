"""The signals that `run_agent` and `run_worker` obey. It loads first, so it imports little."""

import signal

STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGQUIT}
RESTART_SIGNALS = {signal.SIGHUP, signal.SIGUSR1}
SIGNALS = {*STOP_SIGNALS, *RESTART_SIGNALS, signal.SIGUSR2}


def hold_signals() -> None:
    """Blocks these signals, so that they wait for a handler and do not kill the process."""
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
