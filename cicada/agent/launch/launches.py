"""From a run that has its slot to what the keeper needs in order to start it."""

from datetime import UTC

from cicada.agent.launch.job_setting import SettingError, with_setting
from cicada.config import NodeConfig
from cicada.core.errors import InvalidScheduleError
from cicada.core.schedule.command import arguments_of
from cicada.keeper.launch import Launch, Surroundings
from cicada.store.queries.agent import UnlaunchedRun

INVALID_RETURNCODE = 2


def launch_of(
    run: UnlaunchedRun,
    node: NodeConfig,
    surroundings: Surroundings,
    fleet_id: str,
    clock_offset: float,
) -> Launch:
    schedule = run.schedule
    tick = run.scheduled_for.astimezone(UTC).isoformat() if run.scheduled_for else None
    launch = Launch(
        run_id=run.run_id,
        ticket={
            "fleet_id": fleet_id,
            "schedule_id": run.schedule_id,
            "full_command": run.full_command,
            "scheduled_for": tick,
            "attempt": run.attempt,
            "slot": run.slot,
            "origin": run.origin,
        },
        clock_offset=clock_offset,
        kill_after=node.kill_after,
        arguments=[],
        variables={
            "CICADA_SCHEDULE_ID": run.schedule_id,
            "CICADA_RUN_ID": run.run_id,
            "CICADA_SCHEDULED_FOR": tick or "",
            "CICADA_ATTEMPT": str(run.attempt),
        },
    )
    if run.stop_cause:
        return launch._replace(refusal={"stop_cause": run.stop_cause})
    try:
        arguments = arguments_of(schedule.exec_command, schedule.parameters, schedule.shell)
        return with_setting(launch._replace(arguments=arguments), schedule, node, surroundings)
    except InvalidScheduleError as error:
        return launch._replace(refusal={"exit_code": INVALID_RETURNCODE, "failure": str(error)})
    except SettingError as error:
        return launch._replace(refusal={"exit_code": error.returncode, "failure": str(error)})
