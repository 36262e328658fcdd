"""Under GitHub Actions: errors as annotations on file and line, and the job summary."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator

from applier import InputError, Report
from applier_cli.formats import label
from applier_cli.terminal import Line, echo, harmless, write

_MOST_ANNOTATIONS = 50  # as many as GitHub shows for a job


def publish(report: Report, cause: BaseException | None, markdown: Callable[[], str]) -> None:
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return
    for annotation in list(_annotations(report, cause))[:_MOST_ANNOTATIONS]:
        write(annotation, err=True)  # the runner reads both streams, and stdout may be a document
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(path, "a", encoding="utf-8") as summary:
                summary.write(markdown() + "\n\n")
        except OSError as error:
            echo([Line(f"cannot write the job summary: {error.strerror}", "yellow", "warning: ")], err=True)


def _annotations(report: Report, cause: BaseException | None) -> Iterator[str]:
    if isinstance(cause, InputError):
        yield from (_annotation("applier", problem.message, problem.source) for problem in cause.problems)
    elif report.error:
        yield _annotation("applier", report.error, None)
    yield from (
        _annotation(label(result), result.message or "", result.source) for result in report.objects if not result.ok
    )


def _annotation(title: str, message: str, source: str | None) -> str:
    properties = {"title": title}
    place = re.fullmatch(r"(.*?)(?::(\d+))?", source or "", re.DOTALL)
    if place and os.path.isfile(place[1]):
        properties["file"] = os.path.relpath(place[1], os.environ.get("GITHUB_WORKSPACE") or ".")
        properties["line"] = place[2] or "1"
    elif source:
        message = f"{source}: {message}"
    listed = ",".join(f"{key}={_escaped(value, ':,')}" for key, value in properties.items())
    return f"::error {listed}::{_escaped(message)}"


def _escaped(text: str, also: str = "") -> str:
    return "".join(f"%{ord(c):02X}" if c in "%\n" + also else c for c in harmless(text))
