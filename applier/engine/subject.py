"""One object that a run reports on, and a task about it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from applier.engine.queue import Task
from applier.errors import ApiError, ApplierError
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

    @classmethod
    def found(cls, resource: Resource, live: Json) -> Subject:
        return cls(ObjectRef.of(live), resource.api_version, resource, live=live)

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

    def describe(self, error: Exception) -> str:
        return scrub(explain(error) if isinstance(error, ApiError) else str(error), self.secret_values())


@dataclass(eq=False, kw_only=True)
class ObjectTask(Task):
    """Its step returns the subject's Result. If it only `awaits` readiness, a failure leaves the action as it is."""

    subject: Subject
    awaits: bool = False

    def failure(self, message: str) -> Result:
        return self.subject.with_readiness(False, message) if self.awaits else self.subject.outcome("failed", message)
