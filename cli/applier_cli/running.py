"""Runs one job, and turns however it ends into an Outcome."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from contextlib import ExitStack

from msgspec.structs import replace

import applier
from applier_cli.confirming import DECLINED, Confirmation
from applier_cli.job import Flags, Job
from applier_cli.progress import showing_progress
from applier_cli.reporting import Outcome


def run(job: Job) -> Outcome:
    arguments: Flags = {}
    try:
        with ExitStack() as stack:
            if job.confirms:
                confirmation = Confirmation([job], stack)
                arguments = job.arguments(stack)
                return _confirmed(job, arguments, confirmation)
            show = stack.enter_context(showing_progress(job.verbose))
            arguments = job.arguments(stack)
            return call(job, arguments, show)
    except (Exception, KeyboardInterrupt) as error:
        return failure(job, error, arguments)


def _confirmed(job: Job, arguments: Flags, confirmation: Confirmation) -> Outcome:
    with showing_progress(job.verbose) as show:
        preview = call(job, arguments | confirmation.for_preview(job), show)
    if not preview.report.ok:
        return preview
    if not confirmation.ask([preview]):
        return declined(job, arguments)
    with showing_progress(job.verbose) as show:
        return call(job, arguments | confirmation.for_apply(job), show)


def declined(job: Job, arguments: Flags) -> Outcome:
    return _placed(Outcome(job.command, applier.Report(error=DECLINED)), job, arguments)


def call(job: Job, arguments: Flags, on_event: Callable[[applier.Event], None]) -> Outcome:
    try:
        report = job.verb(**arguments, on_event=on_event)
    except (Exception, KeyboardInterrupt) as error:
        return failure(job, error, arguments)
    return _placed(Outcome(job.command, report), job, arguments)


def failure(job: Job, error: BaseException, arguments: Flags) -> Outcome:
    dry_run = bool(arguments.get("dry_run") or job.flags.get("dry_run"))
    return _placed(Outcome.of_error(job.command, error, dry_run), job, arguments)


def _placed(outcome: Outcome, job: Job, arguments: Flags) -> Outcome:
    """Adds where the job ran, as far as it got to know."""
    outcome = replace(outcome, title=job.title, target=job.target.name if job.target else None)
    if "client" not in arguments:
        return outcome
    client = arguments["client"].client
    address, _, origin = client.server.partition(" ")  # as in `https://host (context prod)`
    namespace, applyset = arguments.get("namespace") or client.namespace, arguments.get("applyset")
    if outcome.report.cluster is None:  # The verb raised, so the report is of our own making.
        report = dataclasses.replace(outcome.report, cluster=client.server, namespace=namespace, applyset=applyset)
        outcome = replace(outcome, report=report)
    where = [origin[1:-1], f"namespace {namespace}", applyset and f"set {applyset}"]
    where += ["simulated Pods"] if job.flags.get("sandbox") and arguments["wait_for_dependencies"] else []
    return replace(outcome, address=address, where=", ".join(filter(None, where)))
