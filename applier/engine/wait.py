"""Waits until objects are ready."""

from __future__ import annotations

from collections.abc import Sequence

from applier.engine.diagnose import events_if_allowed, explain_unready
from applier.engine.poller import INTERVAL, Poller
from applier.engine.run import Run
from applier.engine.snapshot import read_targets
from applier.engine.subject import ObjectFailed, ObjectTask, Subject
from applier.engine.targets import place
from applier.errors import RetryError
from applier.model import Json, Manifests, Result, dig, is_terminating
from applier.rules.readiness import age, cleans_itself_up, has_reported, health, is_exempt, job_ending
from applier.rules.values import is_built_in

STATUS_GRACE = 10.0
_EVENT_LAG = 3.0


def wait(run: Run, manifests: Manifests) -> None:
    """The verb on its own, for objects that were applied earlier."""
    targets = place(run, manifests)
    run.report_on(targets)
    read_targets(run, targets)
    for target in targets:
        if target.resource is None:
            target.result = target.outcome("failed", str(run.mapper.catalog.miss(target.gvk)))
        else:
            target.result = target.outcome("unchanged")
    if run.ok:
        wait_for(run, targets)


def wait_for(run: Run, subjects: Sequence[Subject]) -> None:
    poller = Poller(run)
    tasks = [readiness_task(run, poller, subject) for subject in subjects]
    for subject in filter(_can_change, subjects):
        poller.watch(subject)
    run.perform("waiting", tasks, until_failure=True)
    explain_unready(run, [task.subject for task in sorted(tasks, key=lambda task: task.state != "failed")])


def readiness_task(run: Run, poller: Poller, subject: Subject) -> ObjectTask:
    return ObjectTask(_Readiness(run, poller, subject).step, subject=subject, awaits=True)


def _can_change(subject: Subject) -> bool:
    """An object without a status is ready by existing, and needs no second look."""
    has_status = subject.address[0].has_status or "status" in (subject.live or {})
    return not is_exempt(subject.manifest) and (subject.live is None or has_status)


class _Readiness:
    def __init__(self, run: Run, poller: Poller, subject: Subject) -> None:
        self._run, self._poller, self._subject = run, poller, subject
        self._began: float | None = None
        self._vanished_at: float | None = None

    def step(self) -> Result:
        subject = self._subject
        if is_exempt(subject.manifest):
            return subject.result or subject.outcome("unchanged")
        self._began = self._began or self._run.clock.now()
        # What the snapshot or the apply saw may be minutes old.
        reason = self._why_not_ready(self._poller.read(subject) if _can_change(subject) else subject.live)
        if reason is None:
            self._poller.forget(subject)
            return subject.with_readiness(True)
        self._poller.watch(subject)
        raise RetryError(reason, INTERVAL)

    def _why_not_ready(self, live: Json | None) -> str | None:
        last = self._subject.live
        if last and live and dig(last, "metadata", "uid") != dig(live, "metadata", "uid"):
            raise ObjectFailed("someone replaced it while we waited")
        self._subject.live = live or last
        if last and (live is None or is_terminating(live)) and cleans_itself_up(last):
            return self._vanished_job(live or last)
        if live is None:
            if last is not None:
                raise ObjectFailed("it was deleted while we waited")
            return "it does not exist"
        state, reason = health(live)
        if state == "failed":
            raise ObjectFailed(reason)
        return self._awaited_status(live) if state == "ready" else reason

    def _vanished_job(self, job: Json) -> str | None:
        """A Job that failed, or that someone deleted, vanishes too. Its last state or its events tell which."""
        state, reason = health({**job, "metadata": {}})
        if state == "pending":
            state, reason = job_ending(events_if_allowed(self._run.api, job))
        if state == "failed":
            raise ObjectFailed(f"it failed and was cleaned up: {reason}")
        self._vanished_at = self._vanished_at or self._run.clock.now()
        if state == "ready":
            return None
        if self._run.clock.now() - self._vanished_at < _EVENT_LAG:
            return "it is gone, and no event says why yet"
        if job["spec"]["ttlSecondsAfterFinished"] > self._vanished_at - (self._began or 0) + _EVENT_LAG:
            raise ObjectFailed("it was deleted before it completed")
        self._run.warn(f"{self._subject.ref} was cleaned up with no sign of failure, and was taken as complete")
        return None

    def _awaited_status(self, live: Json) -> str | None:
        """A custom resource looks ready before its operator has seen it, with no status or with a default one."""
        subject, result = self._subject, self._subject.result
        if is_built_in(subject.api_version) or not subject.address[0].has_status or has_reported(live):
            return None
        is_new = result is not None and result.action in ("created", "replaced")
        if (result and result.ready) or (not is_new and age(live) > 6 * STATUS_GRACE):
            return None
        if self._run.clock.now() - (self._began or 0) < STATUS_GRACE:
            return "no controller has written its status yet"
        self._run.warn(f"a {subject.ref.kind} got no status within {STATUS_GRACE:g} s, and was taken as ready")
        return None
