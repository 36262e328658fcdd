"""One object that a run reports on, and a task about it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from applier.engine.queue import Task
from applier.errors import ApiError, ApplierError, TransportError
from applier.model import SECRET, Action, Json, ObjectRef, Resource, Result
from applier.rules.failures import explain
from applier.rules.redaction import scrub, secret_forms


class ObjectFailed(ApplierError):
    """One object fails, and the run goes on."""


@dataclass(eq=False, repr=False)
class Subject:
    ref: ObjectRef
    api_version: str
    resource: Resource | None  # None while the server does not serve the kind
    source: str | None = None
    manifest: Json = field(default_factory=dict)  # empty for an object that is not in the input
    live: Json | None = None  # as last seen
    result: Result | None = None
    underway: Action | None = None  # what the server has accepted of a task that is not over

    @classmethod
    def found(cls, resource: Resource, live: Json) -> Subject:
        return cls(ObjectRef.of(live), resource.api_version, resource, live=live)

    @property
    def gvk(self) -> str:
        return f"{self.api_version}/{self.ref.kind}"

    @property
    def address(self) -> tuple[Resource, str, str]:
        assert self.resource is not None
        return self.resource, self.ref.namespace, self.ref.name

    def outcome(self, action: Action, message: str | None = None, **details: Any) -> Result:
        return Result(
            api_version=self.api_version,
            kind=self.ref.kind,
            namespace=self.ref.namespace or None,
            name=self.ref.name,
            source=self.source,
            action=action,
            message=message,
            **details,
        )

    def with_readiness(self, ready: bool, message: str | None = None) -> Result:
        result = self.result or self.outcome("unchanged")
        return replace(result, ready=ready, message=message or result.message)

    def secret_values(self) -> set[str]:
        return secret_forms(self.manifest) | secret_forms(self.live) if self.ref.group_kind == SECRET else set()


@dataclass(eq=False, kw_only=True)
class ObjectTask(Task):
    """Its step returns the subject's Result. If it only `awaits` readiness, a failure leaves the action as it is."""

    subject: Subject
    awaits: bool = False

    def reason(self) -> str:
        text = explain(self.error) if isinstance(self.error, ApiError) else str(self.error or "")
        return scrub(text, self.subject.secret_values())

    def conclude(self) -> None:
        """Gives the subject its result, once the task has settled."""
        subject = self.subject
        if self.state == "done":
            subject.result = self.value
        elif self.state == "failed":
            self._fail(self.reason())
        elif isinstance(self.blocker, ObjectTask) and not self.awaits:
            fate = "is not ready" if self.blocker.awaits else "failed"
            subject.result = subject.outcome("skipped", f"it depends on {self.blocker.subject.ref}, which {fate}")

    def abandon(self, timeout: str | None) -> None:
        """The same for a task that the run has left unfinished, because of `timeout` or something else."""
        subject, reason = self.subject, self.reason()
        if self.state == "running" and (self.error is None or isinstance(self.error, TransportError)):
            reason = (
                "the server has not answered" if self.awaits else "its request got no reply, and may have taken effect"
            )
        if reason and (timeout or self.awaits):
            self._fail(f"{timeout or 'not ready when the wait ended'}: {reason}")
        elif reason:
            subject.result = subject.outcome(subject.underway or "skipped", f"the run ended: {reason}")
        elif not self.awaits:
            unmet = (task.subject.ref for task in self.after if isinstance(task, ObjectTask) and task.state != "done")
            waited = next(unmet, None)
            when = f"while it waited for {waited}" if waited else "before its turn"
            subject.result = subject.outcome("skipped", f"the run ended {when}")

    def _fail(self, message: str) -> None:
        subject = self.subject
        if self.awaits:
            subject.result = subject.with_readiness(False, message)
        else:
            so_far = "" if subject.underway in (None, "unchanged") else f"{subject.underway}, but then: "
            subject.result = subject.outcome("failed", so_far + message)
