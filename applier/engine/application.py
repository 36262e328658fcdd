"""Applies one object, an attempt at a time. A preview takes the same path, with an Api that only rehearses."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from applier.engine.autoscalers import Autoscalers
from applier.engine.queue import NeedsAnother, TooEarly
from applier.engine.run import Run
from applier.engine.subject import ObjectFailed
from applier.engine.targets import Target
from applier.engine.writer import Writer
from applier.errors import ApiError, RetryError, TransportError, UnknownKindError
from applier.model import CRD, Action, Json, ObjectRef, Result, dig, is_terminating
from applier.rules import changes, crds, failures, ownership, replicas
from applier.rules.desired import set_of, set_we_joined, stamped, with_metadata
from applier.rules.predict import predicted
from applier.rules.prunable import reason_not_to_replace, why_still_there
from applier.rules.readiness import health
from applier.rules.unchanged import changes_nothing, proven_unchanged, same_digest

_CRD_SETTLES = 3.0  # for so long after a CRD's update, its conditions and the schema in use may be the old ones


@dataclass(frozen=True, kw_only=True)
class Policy:
    """What all objects of one apply share."""

    set_id: str | None
    adopt: bool
    take_over: Collection[str]
    force_conflicts: bool
    reapply: bool
    input_refs: Collection[ObjectRef]
    autoscalers: Autoscalers


class Application:
    def __init__(self, run: Run, target: Target, policy: Policy) -> None:
        self.target = target
        self.unchanged = False
        self._run, self._policy = run, policy
        self.in_new_namespace = _is_new(target.its_namespace)
        self._of_new_crd = _is_new(target.its_crd)
        if self.in_new_namespace or self._of_new_crd:
            target.live = None  # whatever is there goes with the old Namespace or CRD
        self._before = target.live  # kept across attempts, so that a write whose reply was lost still counts
        self._use_snapshot = target.seen and (
            target.live is None or target.live["apiVersion"] == target.api_version or bool(run.dry_run)
        )
        # Applied without its set, a member stays one.
        self._set_id = policy.set_id or (set_we_joined(target.live, run.manager) if target.live else None)
        self._replacing: str | None = None
        self._notes: dict[str, str] = {}
        self._result: Result | None = None
        self._first_attempt: float | None = None

    def replicas_at_stake(self) -> bool:
        live = self.target.live
        return live is not None and replicas.would_rescale(self.target.manifest, live, self._run.manager)

    def try_to_skip(self) -> bool:
        """Sets `unchanged` where the snapshot proves it. Returns whether it is only likely, and worth `confirm`."""
        live = self.target.live
        if live is None or is_terminating(live) or self._policy.reapply or not self.target.resource:
            return False
        if self._taken_over(live) or self._set_id not in (None, set_of(live)):
            return False
        body = self._body(live)
        self.unchanged = proven_unchanged(body, live, self._run.manager)
        return not self.unchanged and not self._run.dry_run and same_digest(body, live)

    def confirm(self) -> None:
        """Asks the server by a dry run, so that a run with nothing to change needs neither a write nor the lock."""
        live = self.target.live
        assert live is not None
        with suppress(ApiError, TransportError):  # the real attempt will deal with them
            rehearsed = self._run.api.rehearsal.apply(self.target.address[0], self._body(live))
            self.unchanged = changes_nothing(live, rehearsed.data, self._run.manager)

    def step(self) -> Result:
        self._first_attempt = self._first_attempt or self._run.clock.now()
        if self._result is None:
            self._result = self._outcome("unchanged") if self.unchanged else self._attempt()
        elif self.target.ref.group_kind == CRD:
            self.target.live = self._run.api.get(*self.target.address)
        if self.target.ref.group_kind == CRD and (self.unchanged or not self._run.dry_run):
            self._check_established()
        return self._result

    def _attempt(self) -> Result:
        live = self._current()
        if is_terminating(live):
            if not self._run.dry_run:
                raise TooEarly(f"the old object is {why_still_there(live or {}) or 'still terminating'}")
            self._before = None
            return self._prediction(None)
        if live and self._policy.set_id and set_of(live) not in (None, self._set_id) and not self._policy.adopt:
            raise ObjectFailed(f"it is a member of another set ({set_of(live)}). Pass --adopt to move it to this one.")
        try:
            return self._write(live)
        except ApiError as error:
            return self._recover(error, live)

    def _current(self) -> Json | None:
        target, run = self.target, self._run
        if target.resource is None:
            try:
                target.map_to(run.mapper.resolve(f"{target.api_version}/{target.ref.kind}"), run.namespace)
            except UnknownKindError as error:
                raise (TooEarly if error.unavailable else NeedsAnother)(str(error)) from None
        if self._use_snapshot:
            self._use_snapshot = False
            return target.live
        try:
            target.live = run.api.find(*target.address)
        except ApiError as error:
            if error.code != 403 or run.dry_run == "client":
                raise
            return None  # we may be allowed to write what we may not read
        if target.live and (
            not target.seen or (self._before or {}).get("apiVersion", target.api_version) != target.api_version
        ):
            self._before = target.live
            self._set_id = self._set_id or set_we_joined(target.live, run.manager)
        target.seen = True
        return target.live

    def _write(self, live: Json | None) -> Result:
        dry_run, writer = self._run.dry_run, self._writer()
        taken = self._taken_over(live) if live else None
        if live and taken:
            if managers := {
                e["manager"] for e in ownership.predecessors(live, self._run.manager, self._policy.take_over)
            }:
                self._notes["take-over"] = f"fields taken over from {', '.join(sorted(managers))}"
            self._before = self._before and with_metadata(
                self._before, managedFields=taken["metadata"]["managedFields"]
            )
            live = self.target.live = taken if dry_run else writer.take_over(taken)
        if dry_run == "client" or (dry_run and self._of_new_crd):
            return self._prediction(live)
        if dry_run and self.in_new_namespace:
            writer.check_elsewhere(self._body(None))
            return self._prediction(None)
        if dry_run and taken:
            return self._compare(writer.rehearse_take_over(self._body(taken), taken))
        response = writer.apply(self._body(live), live, readable=self.target.seen)
        if is_terminating(response.data):
            raise TooEarly("the old object is still terminating")
        self.target.live = response.data
        if response.status == 201 or dig(self._before, "metadata", "uid") != response.data["metadata"].get("uid"):
            was_unreadable = response.status != 201 and not self.target.seen
            return self._outcome("configured") if was_unreadable else self._creation(response.data)
        return self._compare(response.data)

    def _recover(self, error: ApiError, live: Json | None) -> Result:
        target, dry_run = self.target, self._run.dry_run
        reason = failures.explain(error)
        missing = failures.missing_object(error, target.manifest)
        if self._is_ahead_of_its_crd(error) or (dry_run and missing in self._policy.input_refs):
            if dry_run:
                return self._prediction(live)
            raise TooEarly(f"its CRD is not in effect yet: {reason}")
        if failures.is_stale(error) or failures.heals_with_time(error):
            raise TooEarly(reason)
        if missing:
            raise NeedsAnother(f"{missing} does not exist. Correct the name, or add it to the input.")
        if failures.lacks_rights(error) or failures.is_unserved(error):
            raise NeedsAnother(reason)
        if target.live and (immutable := failures.immutable_fields(error)):
            return self._replace(target.live, f"{', '.join(immutable)} cannot be changed")
        raise error

    def _is_ahead_of_its_crd(self, error: ApiError) -> bool:
        crd = self.target.its_crd
        if crd is None or failures.is_unserved(error):
            return crd is not None
        just_updated = crd.result is not None and crd.result.action == "configured" and self._is_settling()
        is_declared = just_updated and not crds.undeclared_fields(crd.manifest, self.target.manifest)
        return is_declared and failures.is_schema_mistake(error)

    def _replace(self, live: Json, why: str) -> Result:
        if objection := reason_not_to_replace(self.target.manifest, live, self._run.manager):
            raise ObjectFailed(f"{why}. {objection}")
        self._replacing = why
        body = self._body(None)
        self._writer().delete_for_replacement(body, live)
        if self._run.dry_run:
            return self._creation(predicted(live, body, self._run.manager))
        try:
            return self._attempt()  # at once, so that the gap is as short as it can be
        except (ObjectFailed, ApiError) as error:
            self._run.warn(f"{self.target.ref} was deleted in order to replace it, and re-creating it met an error")
            raise error

    def _check_established(self) -> None:
        state, reason = health(self.target.live or {})
        is_final = self._result is not None and (self._result.action != "configured" or not self._is_settling())
        if state == "failed" and is_final:
            raise ObjectFailed(reason)
        if state != "ready":
            # Usually a matter of milliseconds, but seconds on a busy or replicated server, and a CRD can be large.
            raise RetryError(reason, min(0.1 + self._elapsed() / 2, 1.0))

    def _is_settling(self) -> bool:
        return self._elapsed() < _CRD_SETTLES

    def _elapsed(self) -> float:
        return self._run.clock.now() - (self._first_attempt or 0)

    def _taken_over(self, live: Json) -> Json | None:
        return ownership.taken_over(live, self.target.manifest, self._run.manager, self._policy.take_over)

    def _body(self, live: Json | None) -> Json:
        body, manager = stamped(self.target.manifest, self._set_id), self._run.manager
        if live is None or dig(live, "spec", "replicas") is None:
            return body
        # Unforced, an autoscaler that moves after the snapshot causes a conflict, and with it a new attempt.
        at_stake = replicas.would_rescale(body, live, manager)
        if (at_stake or self._policy.force_conflicts) and self._policy.autoscalers.scale(live):
            if at_stake and dig(body, "spec", "replicas") is not None:
                self._notes["replicas"] = f"replicas left at {live['spec']['replicas']}, to its autoscaler"
            return replicas.left_alone(body, live, manager)
        return body

    def _writer(self) -> Writer:
        return Writer(self._run.api, self.target.address[0], self._policy.force_conflicts)

    def _prediction(self, live: Json | None) -> Result:
        crd = self.target.its_crd
        if crd and (undeclared := crds.undeclared_fields(crd.manifest, self.target.manifest)):
            raise ObjectFailed("\n".join(f"{path}: no such field" for path in undeclared))
        if live is None:
            return self._creation(self.target.manifest, verified=False)
        return self._compare(self._writer().predict(self._body(live), live), verified=False)

    def _compare(self, after: Json, *, verified: bool = True) -> Result:
        change = self._change(after)
        return self._outcome("configured" if change else "unchanged", change, verified)

    def _creation(self, after: Json, *, verified: bool = True) -> Result:
        if self._replacing:
            self._notes["replaced"] = self._replacing
            return self._outcome("replaced", self._change(after), verified)
        diff = changes.creation(self.target.manifest) if self._run.dry_run else None
        return self.target.outcome("created", verified=verified, diff=diff)

    def _change(self, after: Json) -> changes.Change | None:
        return (self._before and changes.change(self._before, after, self.target.manifest, self._run.manager)) or None

    def _outcome(self, action: Action, change: changes.Change | None = None, verified: bool = True) -> Result:
        patch, diff = change or (None, None)
        return self.target.outcome(
            action, "; ".join(self._notes.values()) or None, verified=verified, patch=patch, diff=diff
        )


def _is_new(container: Target | None) -> bool:
    return container is not None and container.seen and (container.live is None or is_terminating(container.live))
