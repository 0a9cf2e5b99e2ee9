"""What the pages' buttons do."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from cicada.core.messages import Caveat
from cicada.core.wording import counted
from cicada.operations.fleet import (
    SERVER_SETTINGS,
    Aborted,
    Backfill,
    Selector,
    caveats_of,
    request_notes,
    subject_of,
)
from cicada.operations.fleet import Request as Asked
from cicada.web.access import Form, SignedIn
from cicada.web.api.models import Number
from cicada.web.pages import NodeChoice, nodes_by_id
from cicada.web.rendering import go_to, link, page, run_link, schedule_link, time_tag

router = APIRouter()


@router.post("/do/run")
def run(
    fleet: SignedIn,
    form: Form,
    schedule_id: str,
    scheduled_for: str | None = None,
    alone: bool = False,
    force: bool = False,
) -> Response:
    request = fleet.run_schedule(
        schedule_id,
        parameters=form.get("parameters"),
        scheduled_for=scheduled_for,
        alone=alone,
        force=force,
    )
    return _to_runs(request, schedule_link(schedule_id))


@router.post("/do/retry")
def retry(fleet: SignedIn, run_id: str, alone: bool = False, force: bool = False) -> Response:
    return _to_runs(fleet.retry_run(run_id, alone=alone, force=force), "/runs")


@router.post("/do/backfill")
def backfill(
    fleet: SignedIn,
    form: Form,
    schedule_id: str,
    commit: bool = False,
    alone: bool = False,
    force: bool = False,
) -> Response:
    start, end = form.get("from", ""), form.get("to", "")
    done = fleet.backfill_schedule(schedule_id, start, end, commit=commit, alone=alone, force=force)
    return report_request(
        schedule_link(schedule_id), f"Asked for {counted(done.entered, 'tick')}.", done
    )


@router.post("/do/release")
def release(fleet: SignedIn, run_id: str) -> Response:
    released = fleet.release_run(run_id)
    return go_to(run_link(run_id), f"Released the run. {released.schedule_id} may start again.")


@router.post("/do/dismiss")
def dismiss(
    fleet: SignedIn, form: Form, run_id: str | None = None, schedule_id: str | None = None
) -> Response:
    dismissed = fleet.dismiss_run(run_id, schedule_id=schedule_id, reason=form.get("reason"))
    return go_to("/", dismissed.in_words())


@router.post("/do/abort")
def abort(fleet: SignedIn, schedule_id: str) -> Response:
    return _report_abort(schedule_link(schedule_id), fleet.abort_schedules(Selector([schedule_id])))


@router.post("/do/abort_run")
def abort_run(fleet: SignedIn, run_id: str, schedule_id: str) -> Response:
    aborted = fleet.abort_run(run_id)
    # A run that is withdrawn before it starts has no page.
    address = schedule_link(schedule_id) if aborted.cancelled else run_link(run_id)
    return _report_abort(address, aborted)


@router.post("/do/enable")
def enable(fleet: SignedIn, schedule_id: str, commit: bool = False) -> Response:
    fleet.edit_schedule(schedule_id, {"is_enabled": 1}, commit=commit)
    return go_to(schedule_link(schedule_id), "Enabled.")


@router.post("/do/pause")
def pause(fleet: SignedIn, form: Form, schedule_id: str) -> Response:
    fleet.pause_schedules(
        Selector([schedule_id]), until=form.get("until"), reason=form.get("reason")
    )
    return go_to(schedule_link(schedule_id), "Paused.")


@router.post("/do/resume")
def resume(fleet: SignedIn, schedule_id: str) -> Response:
    resumed, disabled, frozen = fleet.resume_schedules(Selector([schedule_id]))
    caveats = [Caveat("It is disabled, so its ticks still won't run.")] if disabled else []
    caveats += [Caveat("It is frozen, so its ticks still won't run.")] * bool(frozen)
    notice = "Resumed." if resumed else "It was not paused."
    return _report(schedule_link(schedule_id), notice, caveats)


@router.post("/do/delete")
def delete(fleet: SignedIn, schedule_id: str, version: int) -> Response:
    fleet.delete_schedule(schedule_id, version=version)
    return go_to("/schedules", f"Deleted {schedule_id}. You can restore it under Changes.")


@router.api_route("/move", methods=["GET", "POST"])
def move(
    request: Request,
    fleet: SignedIn,
    schedule_id: Annotated[list[str] | None, Query()] = None,
    from_server_id: NodeChoice = None,
    to_server_id: NodeChoice = None,
    to_server_tags: str = "",
    force: bool = False,
) -> Response:
    """GET shows the preview, and POST carries it out."""
    commit = request.method == "POST"
    selector = Selector(schedule_id or (), server_id=from_server_id)
    target = None if to_server_tags.strip() else to_server_id
    plan = fleet.move_schedules(selector, target, to_server_tags, commit=commit, force=force)
    back = schedule_link(schedule_id[0]) if schedule_id else "/servers"
    caveats = caveats_of(plan)
    if not commit:
        return page(
            request, "move", plan=plan, caveats=caveats, back=back, nodes=nodes_by_id(fleet)
        )
    moved = len(plan.settled)
    notice = f"Moved {counted(moved, 'schedule')}." if moved else "Nothing has moved."
    return _report(back, notice, caveats)


@router.post("/do/drain")
def drain(fleet: SignedIn, server_id: Number) -> Response:
    done = fleet.drain_server(server_id)
    state = "is disabled" if done.offline else "starts nothing more"
    return _report("/servers", f"{done.server.hostname} {state}.", caveats_of(done))


@router.post("/do/revoke_server")
def revoke_server(fleet: SignedIn, server_id: Number) -> Response:
    return go_to("/servers", f"Revoked {fleet.revoke_server(server_id).hostname}.")


@router.post("/do/delete_server")
def delete_server(fleet: SignedIn, server_id: Number) -> Response:
    return go_to("/servers", f"Deleted {fleet.delete_server(server_id).hostname}.")


@router.post("/do/update_server")
def update_server(fleet: SignedIn, form: Form, server_id: Number) -> Response:
    """Only what differs from the values that the form began with."""
    given: dict[str, str] = {
        name: form[name]
        for name in SERVER_SETTINGS
        if name in form and form[name] != form.get(f"was_{name}")
    }
    if not given:
        return go_to("/servers", "Nothing was changed.")
    server = fleet.update_server(server_id, given, was_tags=form.get("was_tags"))
    return go_to("/servers", f"Updated {server.hostname}.")


@router.post("/do/enable_server")
def enable_server(fleet: SignedIn, server_id: Number) -> Response:
    server = fleet.update_server(server_id, {"is_enabled": 1})
    return go_to("/servers", f"Enabled {server.hostname}.")


@router.post("/do/upsert_limit")
def upsert_limit(fleet: SignedIn, form: Form) -> Response:
    name = form.get("name", "")
    is_new = fleet.upsert_limit(name, form.get("max_runs", ""))
    return go_to("/limits", f"{'Created' if is_new else 'Updated'} {name}.")


@router.post("/do/delete_limit")
def delete_limit(fleet: SignedIn, name: str) -> Response:
    fleet.delete_limit(name)
    return go_to("/limits", f"Deleted {name}.")


@router.post("/do/revert")
def revert(
    fleet: SignedIn, change_id: Number, force: bool = False, commit: bool = False
) -> Response:
    change = fleet.revert_change(change_id, force=force, commit=commit)
    history = link("/changes", schedule_id=change.schedule_id, server_id=change.server_id)
    return go_to(history, f"Reverted change {change.change_id} of {subject_of(change)}.")


@router.post("/do/mute")
def mute(
    fleet: SignedIn, form: Form, schedule_id: str | None = None, server_id: NodeChoice = None
) -> Response:
    tags = form.get("tag", "").strip()
    fleet.mute_alerts(
        form.get("until"),
        schedule_ids=[] if schedule_id is None else [schedule_id],
        tags=[tags] if tags else [],
        server_id=server_id,
        reason=form.get("reason"),
    )
    return go_to("/mutes", "Muted.")


@router.post("/do/unmute")
def unmute(fleet: SignedIn, mute_id: Number) -> Response:
    fleet.unmute_alerts(mute_id)
    return go_to("/mutes", "The mute has ended.")


def report_request(address: str, notice: str, asked: Asked | Backfill) -> Response:
    notes = request_notes(asked, lambda instant: time_tag(instant).striptags())
    return _report(address, " ".join([notice, *notes]), caveats_of(asked.target))


def _report(address: str, notice: str, caveats: list[Caveat]) -> Response:
    """Without the caveats' remedies, which the page at the address offers while they apply."""
    sentences = [notice, *(each.sentence for each in caveats)]
    return go_to(address, " ".join(sentences).strip(), is_warning=bool(caveats))


def _report_abort(address: str, aborted: Aborted) -> Response:
    notice = "" if any(aborted) else "Nothing was running."
    if aborted.stopped:
        notice = f"Asked for {counted(len(aborted.stopped), 'run')} to stop."
    if aborted.cancelled:
        notice += f" Cancelled {counted(aborted.cancelled, 'waiting run')}."
    return _report(address, notice, caveats_of(aborted))


def _to_runs(asked: Asked, otherwise: str) -> Response:
    run_ids = asked.run_ids
    address = run_link(run_ids[0]) if len(run_ids) == 1 else otherwise
    return report_request(address, f"Asked for {counted(len(run_ids), 'run')}.", asked)
