"""`plait worker` and `plait doctor`."""

from typing import TYPE_CHECKING, Annotated

import typer

from plait.cli import output
from plait.cli.app import FAILED, command
from plait.cli.logs import log_as_service
from plait.cli.target import Target
from plait_core.errors import InvalidInput

if TYPE_CHECKING:
    from plait.doctor import Diagnosis


@command(
    "worker",
    refuses=["--url", "--key", "--collection"],
    because="a worker indexes every collection, and takes its work from PLAIT_BROKER_URL",
)
def worker(
    target: Target,
    concurrency: Annotated[
        int | None, typer.Option(min=1, help="The number of processes. [default: one for each core, up to 8]")
    ] = None,
    queues: Annotated[str, typer.Option(help="The queues to take work from.")] = "live,admin,bulk,background",
    check: Annotated[bool, typer.Option("--check", help="Only check that this host's workers are healthy.")] = False,
) -> None:
    """Index the documents of every collection, as a Celery worker."""
    from plait.runtime import uses_folder
    from plait_ingest.worker import healthy_processes_here, run_worker

    settings = target.settings
    uses_folder(settings)  # Refuses a broker beside an embedded part.
    if check:
        processes = healthy_processes_here(settings)
        target.show({"processes": processes}, lambda _: output.say(f"Healthy worker processes: {len(processes)}."))
    else:
        log_as_service(settings)
        raise typer.Exit(run_worker(settings, concurrency, [queue.strip() for queue in queues.split(",")]))


@command("doctor", refuses=["--collection"], because="this examines the whole installation")
def doctor(target: Target) -> None:
    """Check every connection, version and model, and say how to mend what is wrong. It changes nothing."""
    from plait.doctor import diagnose

    if target.server:
        hint = "Run it where the server runs, without --url or PLAIT_URL."
        raise InvalidInput("This examines the settings of the machine that it runs on.", hint=hint)
    diagnosis = diagnose(data_dir=target.data)
    target.show(diagnosis, _print_diagnosis)
    if not diagnosis.healthy:
        raise typer.Exit(FAILED)


def _print_diagnosis(diagnosis: "Diagnosis") -> None:
    width = max(len(check.name) for check in diagnosis.checks)
    for check in diagnosis.checks:
        output.say(f"{check.state:7}  {check.name:{width}}  {check.detail}")
        if check.hint:
            output.say(f"{'':{width + 11}}{check.hint}")
