"""Runs one verb for a command: input, connection, progress, output and exit code."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import click
from click.core import ParameterSource

import applier
from applier_cli import formats, github
from applier_cli.markdown import as_markdown
from applier_cli.progress import showing_progress
from applier_cli.sandbox import CONNECTION_FLAGS, connect_to_sandbox
from applier_cli.terminal import Line, echo, write
from applier_cli.text import problem_lines, report_lines, status_lines

Flags = dict[str, Any]


class Terminated(KeyboardInterrupt):
    """SIGTERM, which is handled like Ctrl-C."""


def run(command: str, verb: Callable[..., applier.Report], flags: Flags) -> None:
    output, verbose, dry_run = flags.pop("output"), flags.pop("verbose"), bool(flags.get("dry_run"))
    cause: BaseException | None = None
    try:
        with ExitStack() as stack:
            on_event = stack.enter_context(showing_progress(verbose))
            report = verb(**_arguments(command, flags, stack), on_event=on_event)
    except applier.Interrupted as interruption:
        report, cause = interruption.report, interruption
    except (KeyboardInterrupt, applier.ApplierError) as error:
        report, cause = applier.Report(error=str(error) or "interrupted", dry_run=dry_run), error
    code = _exit_code(command, report, cause)
    try:
        _show(command, report, output, verbose)
        github.publish(command, report, cause)
    except KeyboardInterrupt as late:
        code = _exit_code(command, report, late)
    except OSError as error:
        echo([Line(f"cannot write the report: {error.strerror}", "red", "error: ")], err=True)
        code = 2 if command == "diff" else code or 1
    raise SystemExit(code)


def _arguments(command: str, flags: Flags, stack: ExitStack) -> Flags:
    connection = {name: flags.pop(name) for name in CONNECTION_FLAGS}
    timeout = flags.pop("request_timeout")
    in_sandbox, version = flags.pop("sandbox", False), flags.pop("kube_version", None)
    if "files" in flags:
        flags["source"] = _load(flags, required=command != "delete")
    if not in_sandbox:
        if version and _was_typed("kube_version"):
            raise applier.InputError("--kube-version needs --sandbox")
        if empty := [name for name, value in connection.items() if value == ""]:  # most likely an unset variable
            raise applier.InputError(f"{CONNECTION_FLAGS[empty[0]]} is empty")
        return {**flags, "client": applier.connect(**connection, request_timeout=timeout)}
    if flags.get("wait"):
        raise applier.InputError("no Pod runs in the sandbox, so --wait would never end")
    if typed := [flag for name, flag in CONNECTION_FLAGS.items() if _was_typed(name)]:
        raise applier.InputError(f"--sandbox starts a cluster of its own, so it does not go with {typed[0]}")
    client = connect_to_sandbox(stack, version, flags["namespace"], flags["source"])
    return {**flags, "client": client, "wait_for_dependencies": False}


def _load(flags: Flags, required: bool) -> applier.Manifests | None:
    files, more = flags.pop("files"), flags.pop("more_files")
    how = {name: flags.pop(name) for name in ("kustomize", "recursive", "exclude")}
    if more and not _was_typed("files"):
        raise applier.InputError(f"manifests are given with -f, as in: -f {more[0]}")
    if files or how["kustomize"]:
        return applier.load(*files, *more, **how)
    if required:
        raise applier.InputError("give the manifests with -f PATH or -k DIR")
    return None


def _was_typed(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE


def _exit_code(command: str, report: applier.Report, cause: BaseException | None) -> int:
    if isinstance(cause, KeyboardInterrupt):
        return 143 if isinstance(cause, Terminated) or isinstance(cause.__context__, Terminated) else 130
    if command == "diff":
        return int(report.changed) if report.ok else 2
    return 2 if cause else int(not report.ok)


def _show(command: str, report: applier.Report, output: str, verbose: bool) -> None:
    if output == "text" and (report.objects or report.ok):
        echo(status_lines(report) if command == "status" else report_lines(report, verbose))
    elif output == "name":
        echo(formats.names(report))
    elif output != "text":
        write(formats.as_json(report) if output == "json" else as_markdown(command, report))
    # Where stdout is for a program, the person who reads the log still needs to see what failed.
    echo(problem_lines(report, with_objects=output != "text"), err=True)
