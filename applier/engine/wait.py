"""Waits until objects are ready."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from applier.client.api import Api
from applier.engine.diagnose import diagnose, job_failures
from applier.engine.poller import INTERVAL, Poller
from applier.engine.queue import Task
from applier.engine.run import Run
from applier.engine.snapshot import read_targets
from applier.engine.subject import ObjectFailed, ObjectTask, Subject
from applier.engine.targets import place
from applier.errors import RetryError
from applier.model import Json, Manifests, Result, dig, is_terminating
from applier.rules.readiness import JOB, age, health, is_exempt
from applier.rules.values import is_built_in

STATUS_GRACE = 10.0
_MOST_DIAGNOSED = 20
_DIAGNOSIS_SECONDS = 5.0


def wait(run: Run, manifests: Manifests) -> None:
    """The verb on its own, for objects that were applied earlier."""
    targets = place(run, manifests)
    run.report_on(targets)
    read_targets(run, targets)
    for target in targets:
        if target.resource is None:
            target.result = target.outcome(
                "failed", str(run.mapper.catalog.miss(f"{target.api_version}/{target.ref.kind}"))
            )
        else:
            target.result = target.outcome("unchanged")
    if run.ok:
        wait_for(run, targets)


def wait_for(run: Run, subjects: Sequence[Subject]) -> None:
    poller = Poller(run)
    tasks = [
        readiness_task(run, poller, subject) for subject in subjects if not (subject.result and subject.result.ready)
    ]
    run.perform("waiting", tasks, until_failure=True)
    explain_unready(run, [task.subject for task in sorted(tasks, key=lambda task: task.state != "failed")])


def readiness_task(run: Run, poller: Poller, subject: Subject) -> ObjectTask:
    return ObjectTask(_Readiness(run, poller, subject).step, subject=subject, awaits=True)


def explain_unready(run: Run, subjects: Sequence[Subject]) -> None:
    """Adds the cause to each result that is not ready. This has a deadline of its own, as the run's may be over."""
    unready = [s for s in subjects if s.live and s.result and s.result.ready is False][:_MOST_DIAGNOSED]
    api = Api(run.client.send, run.manager, dry_run=True)  # one try each
    causes: list[list[str]] = [[] for _ in unready]
    tasks = [Task(partial(diagnose, api, s.live or {}, lines.append)) for s, lines in zip(unready, causes, strict=True)]
    run.queue(tasks, deadline=run.clock.now() + _DIAGNOSIS_SECONDS).run()
    for subject, lines in zip(unready, causes, strict=True):
        message = (subject.result and subject.result.message) or ""
        subject.result = subject.with_readiness(
            False, "\n".join([message, *(line for line in lines if line not in message)])
        )


class _Readiness:
    def __init__(self, run: Run, poller: Poller, subject: Subject) -> None:
        self._run, self._poller, self._subject = run, poller, subject
        self._began: float | None = None

    def step(self) -> Result:
        subject = self._subject
        if is_exempt(subject.manifest):
            return subject.result or subject.outcome("unchanged")
        last = subject.live  # at first, what the apply or the snapshot gave
        live = last if self._began is None else self._poller.read(subject)
        self._began = self._began or self._run.clock.now()
        subject.live = live or last
        reason = self._why_not_ready(live, last)
        if reason is None:
            self._poller.forget(subject)
            return subject.with_readiness(True)
        self._poller.watch(subject)
        raise RetryError(reason, INTERVAL)

    def _why_not_ready(self, live: Json | None, last: Json | None) -> str | None:
        if last and (live is None or is_terminating(live)) and self._cleans_itself_up(last):
            self._check_vanished_job(live or last)
            return None
        if live is None:
            if last is not None:
                raise ObjectFailed("it was deleted while we waited")
            return "it does not exist"
        state, reason = health(live)
        if state == "failed":
            raise ObjectFailed(reason)
        if state == "ready":
            return self._awaited_status(live)
        return reason

    def _cleans_itself_up(self, last: Json) -> bool:
        return self._subject.ref.group_kind == JOB and dig(last, "spec", "ttlSecondsAfterFinished") is not None

    def _check_vanished_job(self, job: Json) -> None:
        """A failed Job vanishes too. Its last state or its events may still tell."""
        state, reason = health({**job, "metadata": {}})
        events = job_failures(self._run.api, job) if state == "pending" else []
        if state == "failed" or events:
            raise ObjectFailed(f"it failed and was cleaned up: {events[-1] if events else reason}")

    def _awaited_status(self, live: Json) -> str | None:
        """A custom resource without a status looks ready, even before its operator has seen it."""
        subject = self._subject
        if live.get("status") or is_built_in(subject.api_version) or not subject.address[0].has_status:
            return None
        is_new = subject.result is not None and subject.result.action in ("created", "replaced")
        if not is_new and age(live) > 6 * STATUS_GRACE:
            return None
        if self._run.clock.now() - (self._began or 0) < STATUS_GRACE:
            return "no controller has written its status yet"
        self._run.warn(f"a {subject.ref.kind} got no status within {STATUS_GRACE:g} s, and was taken as ready")
        return None
