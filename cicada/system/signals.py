"""The signals that `run_agent` and `run_worker` obey. It loads first, so it imports little."""

import signal

STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGQUIT}
RESTART_SIGNALS = {signal.SIGHUP, signal.SIGUSR1}
SIGNALS = {*STOP_SIGNALS, *RESTART_SIGNALS, signal.SIGUSR2}


def hold_signals() -> None:
    """While there are no handlers, any of them would kill the process. Held, they wait."""
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
