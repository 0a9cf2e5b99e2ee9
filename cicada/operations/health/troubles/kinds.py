"""What is said of each kind of trouble, and what mends it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from cicada.core.messages import AtShell, Command, Message
from cicada.core.teams import split_type
from cicada.core.wording import counted
from cicada.store.queries.troubles import Finding

# Remedies for single runs and schedules are given for this many of each trouble's.
MOST_REMEDIED = 3


class Cause(NamedTuple):
    """One trouble's findings, oldest first, and what its subject is called."""

    subject: str
    name: str
    findings: list[Finding]

    def having(self, effect: str | None) -> list[Finding]:
        return [each for each in self.findings if each.effect == effect]

    @property
    def detail(self) -> str:
        return next((each.detail for each in self.findings if each.detail), "").rstrip(".")


class TroubleKind(NamedTuple):
    """How a kind of trouble reads."""

    # A `node`, a `run` or a `channel` is not called by its subject, which is its id. A `name` is.
    subject_is: str
    # How the first line of `status` counts it: "2 nodes silent". Schedules need no noun.
    noun: str
    state: str
    # The rest of the sentence that begins with the subject's name.
    says: Callable[[Cause], str]
    remedies: Callable[[Cause], Iterator[Message]]

    def tally(self, count: int) -> str:
        return f"{counted(count, self.noun) if self.noun else format(count, ',')} {self.state}"


def _mend_node(cause: Cause) -> Iterator[Message]:
    otherwise = f"Check that {cause.name} is up, has room on its disk, and runs cron."
    yield (AtShell(f"On {cause.name}, run: ", Command("doctor"), otherwise=otherwise),)
    yield from _release(cause)
    yield from _move_off(cause)
    yield from _force_move(cause)
    for each in cause.having("failing")[:MOST_REMEDIED]:
        again = Command("retry_run", run_id=each.run_id)
        yield f"To make up for the lost run of {each.schedule_id}: ", again
    yield "If it is out of use: ", Command("drain_server", server_id=int(cause.subject))


def _enable_node(cause: Cause) -> Iterator[Message]:
    enable = Command("update_server", server_id=int(cause.subject), is_enabled=1)
    yield "To take it back into use: ", enable
    yield from _move_off(cause)


def _move_off(cause: Cause) -> Iterator[Message]:
    # The findings about a pool's schedules have facts, and those can't be moved off a node.
    moved = {each.schedule_id for each in cause.having("moving")}
    if any(not each.facts and each.schedule_id not in moved for each in cause.having("stranded")):
        move = Command("move_schedules", from_server_id=int(cause.subject), to_server_id=...)
        yield "To run its schedules elsewhere: ", move


def _force_move(cause: Cause) -> Iterator[Message]:
    for each in cause.having("moving")[:MOST_REMEDIED]:
        facts = each.facts or {}
        target = {"to_server_id": facts["server_id"] or ...}
        if facts["server_tags"]:
            target = {"to_server_tags": ",".join(facts["server_tags"])}
        move = Command("move_schedules", schedule_id=each.schedule_id, **target, force=True)
        yield f"If the node is gone for good, to let {each.schedule_id} move: ", move


def _release(cause: Cause) -> Iterator[Message]:
    for each in cause.having("lost")[:MOST_REMEDIED]:
        release = Command("release_run", run_id=each.run_id)
        yield f"If the job of {each.schedule_id} is dead: ", release


def _fill_pool(cause: Cause) -> Iterator[Message]:
    if team := (cause.findings[0].facts or {}).get("team"):
        yield f"To admit {team} on a node: ", Command("update_server", server_id=..., team=...)
    yield "To give a node those tags: ", Command("update_server", server_id=..., tags=...)
    for each in cause.having("no_live_node")[:MOST_REMEDIED]:
        edit = Command("upsert_schedule", schedule_id=each.schedule_id, server_tags=...)
        yield f"If {each.schedule_id} has them misspelt: ", edit


def _start_worker(cause: Cause) -> Iterator[Message]:
    otherwise = "Start a worker that has a route for it."
    team, _ = split_type(cause.subject)
    flags = {"team": team} if team else {}
    advice = "Start a worker that serves it: "
    yield (AtShell(advice, Command("run_worker", **flags), otherwise=otherwise),)
    yield from _release(cause)


def _start_sender(_cause: Cause) -> Iterator[Message]:
    words = "With the fleet's alerts and retention in its config, run"
    yield (AtShell(f"{words}: ", Command("serve_web"), otherwise=f"{words} the web server."),)


def _explain(cause: Cause) -> Iterator[Message]:
    first = cause.findings[0]
    yield "To see why: ", Command("explain_schedule", schedule_id=first.schedule_id)


def _make_way(cause: Cause) -> Iterator[Message]:
    first = cause.findings[0]
    facts = first.facts or {}
    if facts["waits_for"] == "limit":
        for name in facts["limits"]:
            yield "To let more run at once: ", Command("upsert_limit", name=name, max_runs=...)
    elif facts["waits_for"] == "max_jobs":
        raise_it = Command("update_server", server_id=first.server_id, max_jobs=...)
        yield "To let more run at once: ", raise_it
    yield "To see what is running: ", Command("list_runs", status="running")


def _stop_run(cause: Cause) -> Iterator[Message]:
    yield "To look: ", Command("show_output", run_id=cause.subject)
    yield "If it hangs: ", Command("abort_run", run_id=cause.subject)
    limit = Command("upsert_schedule", schedule_id=cause.name, timeout=...)
    yield "To stop later runs in time, set a timeout: ", limit


def _let_finish(cause: Cause) -> Iterator[Message]:
    yield "To look: ", Command("show_output", run_id=cause.findings[0].run_id)
    edit = Command("upsert_schedule", schedule_id=cause.subject, overlap=...)
    yield "To let its runs finish, give it another overlap, or fewer ticks: ", edit


def _says_failing(cause: Cause) -> str:
    failures, gaps = cause.having("failing"), len(cause.having("gap"))
    where = f" on {len(failures)} nodes" if len(failures) > 1 else ""
    left = f", and has {counted(gaps, 'gap')}" if gaps else ""
    return f"is failing{where}{left}. {failures[-1].detail}."


def _run_again(cause: Cause) -> Iterator[Message]:
    last = cause.having("failing")[-1]
    yield "To look: ", Command("show_output", run_id=last.run_id)
    if (last.facts or {}).get("is_external"):
        yield ("Once it is mended, run it where it lives. Its next success ends this.",)
    else:
        yield "Once it is mended: ", Command("retry_run", run_id=last.run_id)
    if cause.having("gap"):
        dismiss = Command("dismiss_run", schedule_id=cause.subject)
        yield "If the ticks that failed need not run: ", dismiss


def _says_gap(cause: Cause) -> str:
    gaps = cause.having("gap")
    ticks = [each.facts["tick"] for each in gaps if each.facts]
    which = "The tick" if len(gaps) == 1 else "The oldest tick"
    when = f"{min(ticks):%Y-%m-%d %H:%M:%S}"
    return f"has {counted(len(gaps), 'gap')}. {which} that has yet to succeed is {when} UTC."


def _fill_gap(cause: Cause) -> Iterator[Message]:
    gaps = cause.having("gap")
    run_id = min(gaps, key=lambda each: (each.facts or {})["tick"]).run_id
    yield "To look: ", Command("show_output", run_id=run_id)
    yield "To mend it: ", Command("retry_run", run_id=run_id)
    yield "If it need not run: ", Command("dismiss_run", run_id=run_id)
    if len(gaps) > 1:
        yield "If none of them need: ", Command("dismiss_run", schedule_id=cause.subject)


def _make_up(cause: Cause) -> Iterator[Message]:
    for each in cause.having("missed")[:MOST_REMEDIED]:
        tick = (each.facts or {})["last_tick"].isoformat()
        yield (
            f"To run the last tick that {each.schedule_id} missed: ",
            Command("run_schedule", schedule_id=each.schedule_id, scheduled_for=tick),
        )
        yield "If it need not run: ", Command("dismiss_run", schedule_id=each.schedule_id)


def _look_elsewhere(cause: Cause) -> Iterator[Message]:
    yield ("Check that the job runs, and that it can reach the web server.",)
    yield "If it takes longer: ", Command("upsert_schedule", schedule_id=cause.subject, grace=...)
    yield "If it need not run: ", Command("dismiss_run", schedule_id=cause.subject)


def _start_web_server(_cause: Cause) -> Iterator[Message]:
    yield (AtShell("Run: ", Command("serve_web"), otherwise="See what the web server prints."),)


def _settle_rewind(cause: Cause) -> Iterator[Message]:
    yield "To see the last edits that it still has: ", Command("list_changes")
    ours = [each for each in cause.having("uncertain") if not (each.facts or {}).get("is_external")]
    for each in ours[:MOST_REMEDIED]:
        facts = each.facts or {}
        if facts["is_partly_run"]:  # A backfill of the whole range would repeat those ticks.
            runs = Command("list_runs", schedule_id=each.schedule_id)
            yield f"To see which ticks of {each.schedule_id} have been run since: ", runs
            continue
        period = {"from": facts["first_tick"].isoformat(), "to": facts["last_tick"].isoformat()}
        backfill = Command("backfill_schedule", schedule_id=each.schedule_id, **period)
        yield f"If these ticks of {each.schedule_id} did not run: ", backfill


def _enable_upstream(cause: Cause) -> Iterator[Message]:
    yield "To let them run: ", Command("upsert_schedule", schedule_id=cause.subject, is_enabled=1)
    yield from _pause_steps(cause)


def _run_upstream(cause: Cause) -> Iterator[Message]:
    if (cause.findings[0].facts or {})["has_ended"]:
        mend = Command("upsert_schedule", schedule_id=cause.subject, last_run_date=...)
    else:
        mend = Command("run_schedule", schedule_id=cause.subject)
    yield "To let them run: ", mend
    yield from _pause_steps(cause)


def _pause_steps(cause: Cause) -> Iterator[Message]:
    for each in [each for each in cause.findings if each.detail][:MOST_REMEDIED]:
        pause = Command("pause_schedules", schedule_id=each.schedule_id)
        yield f"If {each.schedule_id} is not meant to run for now: ", pause


def _extend_calendar(cause: Cause) -> Iterator[Message]:
    if (cause.findings[0].facts or {})["is_extended"]:
        otherwise = "Upgrade the holidays package, and save the calendar again."
        yield (AtShell("To extend it, run: ", Command("init_db"), otherwise=otherwise),)
    extend = Command("upsert_calendar", name=cause.subject, dates=..., until=...)
    yield "To give it more days: ", extend


def _edit(cause: Cause) -> Iterator[Message]:
    yield "To mend it: ", Command("upsert_schedule", schedule_id=cause.subject)


def _test_channel(_cause: Cause) -> Iterator[Message]:
    otherwise = "Mend it in the nodes' config. The status command there says what is wrong."
    yield (AtShell("Once it is mended, run: ", Command("send_test_alert"), otherwise=otherwise),)


def _mend_mail(cause: Cause) -> Iterator[Message]:
    for each in cause.findings[:MOST_REMEDIED]:
        yield (
            f"To read what {each.schedule_id} printed: ",
            Command("show_output", run_id=each.run_id),
        )
    edit = Command("upsert_schedule", schedule_id=cause.findings[0].schedule_id, mail_to=...)
    yield "Mend the node's sendmail, or mail elsewhere: ", edit


def _saying(words: str) -> Callable[[Cause], str]:
    return lambda cause: words.format(detail=cause.detail)


# In the order in which they are listed: what stops the most comes first.
KINDS = {
    "database_went_back": TroubleKind(
        "database", "database", "gone back", _saying("went back. {detail}."), _settle_rewind
    ),
    "node_silent": TroubleKind("node", "node", "silent", _saying("is silent."), _mend_node),
    "no_pass_yet": TroubleKind(
        "node", "node", "with no pass yet", _saying("has never had a pass."), _mend_node
    ),
    "no_disk": TroubleKind(
        "node",
        "node",
        "with no disk",
        _saying("has no disk for its state folder ({detail})."),
        _mend_node,
    ),
    "drained": TroubleKind(
        "node",
        "node",
        "drained",
        _saying("is disabled, and enabled schedules have nowhere to run."),
        _enable_node,
    ),
    "no_live_node": TroubleKind(
        "name", "pool", "with no live node", _saying("has no live node."), _fill_pool
    ),
    "no_worker": TroubleKind(
        "name", "task type", "with no worker", _saying("has no live worker."), _start_worker
    ),
    "no_sender": TroubleKind(
        "name",
        "fleet",
        "with no sender",
        _saying("has joined nodes, and nobody sends its alerts or deletes its old history."),
        _start_sender,
    ),
    "no_web_server": TroubleKind(
        "name",
        "fleet",
        "with no web server",
        _saying("has no web server to take pings, or to notice those that don't come."),
        _start_web_server,
    ),
    "broken_channel": TroubleKind(
        "channel", "alert channel", "broken", _saying("can't deliver alerts."), _test_channel
    ),
    "lost": TroubleKind(
        "name",
        "node or worker",
        "with lost runs",
        _saying("has lost runs, which keep their slots since their jobs may still be going."),
        _release,
    ),
    "overdue": TroubleKind(
        "name", "place", "overdue", _saying("has left ticks unclaimed that are due."), _explain
    ),
    "held_up": TroubleKind(
        "name", "line", "held up", _saying("keeps runs from starting."), _make_way
    ),
    "slow": TroubleKind("run", "run", "slow", _saying("may be hanging. {detail}."), _stop_run),
    "replaced": TroubleKind(
        "name", "", "not finishing", _saying("does not get to finish. {detail}."), _let_finish
    ),
    "failing": TroubleKind("name", "", "failing", _says_failing, _run_again),
    "gap": TroubleKind("name", "", "with gaps", _says_gap, _fill_gap),
    "missed": TroubleKind("name", "place", "with missed ticks", _saying("missed ticks."), _make_up),
    "no_ping": TroubleKind(
        "name", "", "with no ping", _saying("is silent. {detail}."), _look_elsewhere
    ),
    "upstream_disabled": TroubleKind(
        "name",
        "upstream",
        "disabled",
        _saying("is disabled, and enabled steps run after it."),
        _enable_upstream,
    ),
    "upstream_idle": TroubleKind(
        "name",
        "upstream",
        "idle",
        _saying("is idle, so steps after it skip their ticks. {detail}."),
        _run_upstream,
    ),
    "calendar_ending": TroubleKind(
        "name",
        "calendar",
        "ending",
        _saying("is a calendar that runs out, and ticks past its end are skipped. {detail}."),
        _extend_calendar,
    ),
    "invalid": TroubleKind("name", "", "invalid", _saying("is invalid. {detail}."), _edit),
    "needs_shell": TroubleKind(
        "name", "", "in need of a shell", _saying("needs a shell. {detail}."), _edit
    ),
    "needs_mask": TroubleKind(
        "name", "", "in need of a mask", _saying("needs a mask. {detail}."), _edit
    ),
    "not_mailed": TroubleKind(
        "node", "node", "with unsent mail", _saying("fails to mail output. {detail}."), _mend_mail
    ),
    "moving": TroubleKind(
        "node",
        "node",
        "yet to see a move",
        _saying("keeps schedules that were moved, until it has seen the move."),
        _force_move,
    ),
}
