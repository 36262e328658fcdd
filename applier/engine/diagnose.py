"""Finds out why an object is not ready, from its conditions, events, Pods and logs. All of it is best effort."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from applier.client.api import PODS, Api
from applier.engine.queue import Task
from applier.engine.run import Run
from applier.engine.subject import Subject
from applier.errors import ApiError, ApplierError
from applier.model import POD, Json, ObjectRef, dig, kind_of
from applier.rules import causes
from applier.rules.readiness import health
from applier.rules.selector import selector_text

_MOST_DIAGNOSED, _DIAGNOSIS_SECONDS = 20, 5.0
_MOST_EVENTS, _MOST_PODS, _LOG_LINES = 3, 2, 10

Say = Callable[[str], None]


def explain_unready(run: Run, subjects: Sequence[Subject]) -> None:
    """Adds the cause to each result that is not ready. This has a deadline of its own, as the run's may be over."""
    unready = [s for s in subjects if s.live and s.result and s.result.ready is False][:_MOST_DIAGNOSED]
    api = Api(run.client.send, run.manager, dry_run=True)  # one try each
    causes: list[list[str]] = [[] for _ in unready]
    tasks = [
        Task(partial(_diagnose, api, s.live or {}, lines.append)) for s, lines in zip(unready, causes, strict=True)
    ]
    run.queue(tasks, deadline=run.clock.now() + _DIAGNOSIS_SECONDS).run()
    for subject, lines in zip(unready, causes, strict=True):
        message = (subject.result and subject.result.message) or ""
        subject.result = subject.with_readiness(
            False, "\n".join([message, *(line for line in lines if line not in message)])
        )


def _diagnose(api: Api, live: Json, say: Say) -> None:
    """Says each finding as it comes, since the time may run out before the next."""
    for line in causes.bad_conditions(live):
        say(line)
    _events(api, live, say, "event")
    with suppress(ApplierError):
        for pod in _unready_pods(api, live)[:_MOST_PODS]:
            _pod(api, pod, say, is_subject=pod is live)


def events_if_allowed(api: Api, obj: Json) -> list[Json]:
    try:
        return api.events(obj)
    except ApiError as error:
        if error.code != 403:
            raise
        return []


def _events(api: Api, obj: Json, say: Say, label: str) -> None:
    with suppress(ApplierError):
        for line in causes.warnings(api.events(obj))[-_MOST_EVENTS:]:
            say(f"{label} {line}")


def _unready_pods(api: Api, live: Json) -> list[Json]:
    if kind_of(live) == POD:
        return [live]
    selector = selector_text(dig(live, "spec", "selector")) if kind_of(live).group in ("apps", "batch") else ""
    pods = api.listing(PODS, ObjectRef.of(live).namespace, labels=selector, at_most=100).items if selector else []
    unready = (pod for pod in pods if health(pod).state != "ready")
    return sorted(unready, key=lambda pod: not causes.pod_troubles(pod))


def _pod(api: Api, pod: Json, say: Say, is_subject: bool) -> None:
    ref = ObjectRef.of(pod)
    for line in causes.pod_troubles(pod):
        say(f"Pod {ref.name}: {line}")
    if not is_subject:
        _events(api, pod, say, f"Pod {ref.name}: event")
    if crashed := causes.crashed_container(pod):
        container, restarted = crashed
        with suppress(ApplierError):
            options = {"container": container, "previous": restarted, "tailLines": _LOG_LINES, "limitBytes": 16384}
            lines = list(api.logs(ref.namespace, ref.name, **options))
            say("\n".join([f"Pod {ref.name}: last log lines of {container}:", *(f"  | {line}" for line in lines)]))
