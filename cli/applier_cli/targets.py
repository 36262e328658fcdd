"""Runs a command on several targets: all are previewed at once, and only then are they written, one after another."""

from __future__ import annotations

import os
import stat
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

import applier
from applier_cli.confirming import DECLINED, Confirmation
from applier_cli.job import Flags, Job
from applier_cli.progress import logging_requests, showing_progress
from applier_cli.reporting import Outcome
from applier_cli.running import call, failure
from applier_cli.terminal import Line, echo


def run_all(jobs: Sequence[Job]) -> tuple[list[Outcome], Outcome | None]:
    """An outcome for each job, and one more that says why the run stopped, if it did."""
    rollout = _Rollout(jobs)
    try:
        with ExitStack() as stack:
            stop = rollout.run(stack)
    except KeyboardInterrupt as interruption:
        stop = Outcome(jobs[0].command, applier.Report(error="interrupted"), interruption)
    except Exception as error:
        stop = Outcome.of_error(jobs[0].command, error)
    return rollout.outcomes(), stop


class _Rollout:
    """Only the main thread may touch it, apart from each preview storing its own outcome."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self._jobs = jobs
        self._command = jobs[0].command
        self._arguments: dict[Job, Flags] = {}
        self._outcomes: dict[Job, Outcome] = {}
        self._inputs: dict[Any, applier.Manifests] = {}
        self._pipes: set[str] = set()
        self._confirmation: Confirmation | None = None
        self._abandoned = False
        self._why_not_run = "not run, because the run was stopped"

    def outcomes(self) -> list[Outcome]:
        not_run = applier.ApplierError(self._why_not_run)
        return [self._outcomes.get(job) or failure(job, not_run, self._arguments.get(job, {})) for job in self._jobs]

    def run(self, stack: ExitStack) -> Outcome | None:
        confirming = [job for job in self._jobs if job.confirms]
        self._confirmation = Confirmation(confirming, stack) if confirming else None
        for job in self._jobs:
            self._prepare(job)
        self._refuse_shared_sets()
        self._refuse_shared_plans()
        self._preview_all()
        writers = [job for job in self._jobs if job.writes]
        if writers and (failed := [outcome for outcome in self.outcomes() if not outcome.report.ok]):
            names = ", ".join(str(outcome.target) for outcome in failed)
            message = f"the preview of {names} failed, so nothing was written to any target"
            return self._stop(message, next(filter(None, (outcome.cause for outcome in failed)), None))
        previews = [self._outcomes.pop(job) for job in writers]
        if self._confirmation:
            if not self._confirmation.ask(previews):
                self._why_not_run = DECLINED
                return self._stop(DECLINED, None)
            for job in confirming:
                self._arguments[job] |= self._confirmation.for_apply(job)
        for number, job in enumerate(writers, 1):
            outcome = self._run_alone(job, self._arguments[job])
            if not outcome.report.ok:
                self._why_not_run = f"not run, because {outcome.target} failed"
                rest = ", ".join(_name(later) for later in writers[number:])
                message = f"{outcome.target} failed" + (f", so nothing was written to {rest}" if rest else "")
                # Exit code 2 promises that nothing was written, which holds only for the first.
                return self._stop(message, outcome.cause if number == 1 else None)
        return None

    def _stop(self, message: str, cause: BaseException | None) -> Outcome:
        error = applier.ApplierError(message)
        return replace(Outcome.of_error(self._command, error), cause=cause and error)

    def _prepare(self, job: Job) -> None:
        """The input is loaded once, so what is written is what was previewed. A sandbox is used and ended at once."""
        try:
            with ExitStack() as stack:
                arguments = job.arguments(stack, self._load)
                if job.flags.get("sandbox"):
                    self._run_alone(job, arguments)
                else:
                    self._arguments[job] = arguments
        except applier.ApplierError as error:
            self._outcomes[job] = failure(job, error, {})

    def _load(self, *files: str, **how: Any) -> applier.Manifests:
        """Targets with the same input share it, which also lets them share a pipe."""
        key = (files, *how.items())
        if key not in self._inputs:
            pipes = set(filter(_is_pipe, files))
            if spent := pipes & self._pipes:
                raise applier.InputError(f"-f {min(spent)} can be read only once, and was read for an earlier target")
            self._pipes |= pipes
            self._inputs[key] = applier.load(*files, **how)
        return self._inputs[key]

    def _refuse_shared_sets(self) -> None:
        """This is what comes of a --context or -n that overrules every target's own."""
        owners: dict[object, Job] = {}
        for job, arguments in self._arguments.items():
            if (arguments.get("prune") or arguments.get("prune_first")) and (scope := _prune_scope(arguments)):
                # One address may serve several clusters, by the credentials. So the context counts, unless overruled.
                client = arguments["client"].client
                place = (job.flags["server"] or client.server, arguments["namespace"] or client.namespace, scope)
                if (first := owners.setdefault(place, job)) is not job:
                    raise applier.InputError(
                        f"{_name(first)} and {_name(job)} have the same context, namespace and {scope[0]}, so each "
                        "would prune the other's objects. A flag or an APPLIER_ variable overrules all targets"
                    )

    def _refuse_shared_plans(self) -> None:
        for name, flag in (("plan", "--plan"), ("save_plan", "--save-plan")):
            files = [os.path.abspath(each[name]) for each in self._arguments.values() if each.get(name)]
            if len(set(files)) < len(files):
                raise applier.InputError(f"each target needs a plan of its own, as in: {flag} 'plans/{{target}}.plan'")

    def _preview_all(self) -> None:
        """A preview writes nothing, so on Ctrl-C there is no need to wait for one."""
        threads = [threading.Thread(target=self._preview, args=[job], daemon=True) for job in self._arguments]
        with logging_requests(self._jobs[0].verbose):
            try:
                for thread in threads:
                    thread.start()
                for thread in threads:
                    thread.join()
            finally:
                self._abandoned = True

    def _preview(self, job: Job) -> None:
        arguments = self._arguments[job] | ({"dry_run": "server"} if job.writes else {})
        if self._confirmation and job.confirms:
            arguments |= self._confirmation.for_preview(job)
        outcome = call(job, arguments, partial(self._show_preview, job))
        if not self._abandoned:
            self._outcomes[job] = outcome

    def _show_preview(self, job: Job, event: applier.Event) -> None:
        if self._abandoned:
            raise KeyboardInterrupt
        if event.type == "connected":
            doing = "previewing on" if job.writes else "cluster"
            echo([Line(f"{_name(job)}: {doing} {event.message}", dim=True)], err=True)
        elif event.type == "warning":
            echo([Line(f"{_name(job)}: {event.message}", "yellow", "warning: ")], err=True)

    def _run_alone(self, job: Job, arguments: Flags) -> Outcome:
        echo([Line(f"Target {_name(job)}", dim=True)], err=True)
        with showing_progress(job.verbose) as show:
            outcome = self._outcomes[job] = call(job, arguments, show)
        if isinstance(outcome.cause, KeyboardInterrupt):
            raise outcome.cause
        return outcome


def _prune_scope(arguments: Flags) -> tuple[str, ...]:
    """The set or the selector, in one spelling. It is empty if there is neither."""
    if arguments.get("applyset"):
        resource, _, name = arguments["applyset"].lower().rpartition("/")
        return "set", resource.removesuffix("s") or "secret", name
    return ("selector", *sorted(arguments["selector"].replace(" ", "").split(","))) if arguments.get("selector") else ()


def _name(job: Job) -> str:
    return str(job.target and job.target.name)


def _is_pipe(source: str) -> bool:
    with suppress(OSError, ValueError):
        return source == "-" or stat.S_ISFIFO(os.stat(source).st_mode)
    return False
