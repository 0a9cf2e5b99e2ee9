"""The one word for how a tick, a step's part in a round, or a whole round stands."""

from collections.abc import Iterable

# Each state's kind. Any other state is a reason for a skip.
_KINDS = {
    **dict.fromkeys(("failed", "timed_out", "lost", "aborted", "upstream_failed"), "failed"),
    "running": "running",
    **dict.fromkeys(("waiting", "to_come"), "waiting"),
    **dict.fromkeys(("succeeded", "mended"), "succeeded"),
    "not_needed": "not_needed",
}
_WORST_FIRST = ("failed", "running", "waiting", "skipped", "succeeded", "not_needed")


def kind_of_state(state: str) -> str:
    return _KINDS.get(state, "skipped")


def rank_of(state: str) -> int:
    """The worse, the lower."""
    return _WORST_FIRST.index(kind_of_state(state))


def round_state(cells: Iterable[tuple[str, str]], is_whole: bool) -> str:
    """From each schedule's `run_when` and state. `is_whole` is false if any of it was left out."""
    kinds = {
        # A clean-up or an alarm that succeeds says nothing about the work itself.
        kind_of_state(state)
        for run_when, state in cells
        if run_when == "succeeded" or kind_of_state(state) != "succeeded"
    }
    worst = min(kinds, key=_WORST_FIRST.index, default="not_needed")
    if worst == "not_needed":
        return "ended" if is_whole else "unknown"
    return "unknown" if worst == "succeeded" and not is_whole else worst
