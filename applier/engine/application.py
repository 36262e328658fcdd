"""Applies one object, an attempt at a time. A preview takes the same path, with an Api that only rehearses."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace

from applier.engine.autoscalers import Autoscalers
from applier.engine.queue import NeedsAnother, TooEarly
from applier.engine.run import Run
from applier.engine.subject import ObjectFailed
from applier.engine.targets import Target
from applier.engine.verdict import Verdict
from applier.engine.writer import Writer
from applier.errors import ApiError, RetryError, TransportError, UnknownKindError
from applier.model import CRD, Json, ObjectRef, Result, dig, is_terminating
from applier.rules import crds, failures, ownership, replicas
from applier.rules.desired import set_of, set_we_joined, stamped, with_metadata
from applier.rules.predict import predicted
from applier.rules.prunable import reason_not_to_replace, why_still_there
from applier.rules.readiness import health
from applier.rules.unchanged import changes_nothing, proven_unchanged, same_digest
from applier.rules.values import is_built_in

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


def application_for(run: Run, target: Target, policy: Policy) -> Application:
    return (_CrdApplication if target.ref.group_kind == CRD else Application)(run, target, policy)


class Application:
    def __init__(self, run: Run, target: Target, policy: Policy) -> None:
        self.target = target
        self.unchanged = False  # known before the first attempt, which then makes no request
        self.in_new_namespace = bool(target.its_namespace and target.its_namespace.is_new)
        self._of_new_crd = bool(target.its_crd and target.its_crd.is_new)
        if self.in_new_namespace or self._of_new_crd:
            target.live = None  # whatever is there goes with the old Namespace or CRD
        self._run, self._policy = run, policy
        self._verdict = Verdict(run, target, before=target.live)
        self._use_snapshot = target.seen and (bool(run.dry_run) or not self._at_old_version(target.live))
        # Applied without its set, a member stays one.
        self._set_id = policy.set_id or (set_we_joined(target.live, run.manager) if target.live else None)
        self._began: float | None = None

    def replicas_at_stake(self) -> bool:
        live = self.target.live
        return live is not None and replicas.would_rescale(self.target.manifest, live, self._run.manager)

    def prove_unchanged(self) -> None:
        if live := self._skippable():
            self.unchanged = proven_unchanged(self._body(live), live, self._run.manager)

    def is_in_doubt(self) -> bool:
        """Whether the manifest is the one last applied, although the proof does not hold."""
        live = None if self.unchanged or self._run.dry_run else self._skippable()
        return live is not None and same_digest(self._body(live), live)

    def ask_if_unchanged(self) -> None:
        """By a dry run, so that a run with nothing to change needs neither a write nor the lock."""
        live = self.target.live or {}
        with suppress(ApiError, TransportError):  # the real attempt will deal with them
            rehearsed = self._run.api.rehearsal.apply(self.target.address[0], self._body(live))
            self.unchanged = changes_nothing(live, rehearsed.data, self._run.manager)

    def step(self) -> Result:
        self._began = self._began or self._run.clock.now()
        if self._schema_changes():
            self._check_against_crd()
        result = self._verdict.plain("unchanged") if self.unchanged else self._attempt()
        # A dry run meets the old schema.
        return replace(result, verified=False) if self._run.dry_run and self._schema_changes() else result

    def _skippable(self) -> Json | None:
        live = self.target.live
        if live is None or is_terminating(live) or self._policy.reapply or not self.target.resource:
            return None
        return None if self._taken_over(live) or self._set_id not in (None, set_of(live)) else live

    def _attempt(self) -> Result:
        live = self._current()
        if live and is_terminating(live):
            held = f"the old object is {why_still_there(live) or 'still terminating'}"
            if not self._run.dry_run:
                raise TooEarly(held)
            self._verdict.notes["held"] = f"{held}, so the apply would wait"
            return self._prediction(None)
        if live and self._policy.set_id and set_of(live) not in (None, self._set_id) and not self._policy.adopt:
            raise ObjectFailed(
                f"it is a member of another set, {set_of(live)} (`applier status -A` gives its name). "
                "Pass --adopt to move it to this one."
            )
        try:
            return self._write(live)
        except ApiError as error:
            return self._recover(error)

    def _current(self) -> Json | None:
        target, run = self.target, self._run
        if target.resource is None:
            self._map()
        if self._use_snapshot:
            self._use_snapshot = False
            return target.live
        try:
            target.live = run.api.find(*target.address)
        except ApiError as error:
            if error.code != 403 or run.dry_run == "client":
                raise
            return None  # we may be allowed to write what we may not read
        if target.live and (not target.seen or self._at_old_version(self._verdict.before)):
            self._verdict.before = target.live
            self._set_id = self._set_id or set_we_joined(target.live, run.manager)
        target.seen = True
        return target.live

    def _map(self) -> None:
        target = self.target
        try:
            target.map_to(self._run.mapper.resolve(target.gvk), self._run.namespace)
        except UnknownKindError as error:
            if is_built_in(target.api_version):  # no other object can add a kind there
                raise
            raise (TooEarly if error.unavailable else NeedsAnother)(str(error)) from None

    def _write(self, live: Json | None) -> Result:
        dry_run, writer = self._run.dry_run, self._writer()
        taken = self._plan_take_over(live) if live else None
        if dry_run == "client" or (dry_run and self._of_new_crd):
            return self._prediction(taken or live)
        if dry_run and self.in_new_namespace:
            writer.check_elsewhere(self._body(None))
            return self._prediction(None)
        if taken:
            # Rehearsed in a real run too: an apply that fails must not leave the fields moved.
            rehearsed = writer.rehearse_take_over(self._body(taken), taken)
            if dry_run:
                return self._verdict.compared(rehearsed)
            live = writer.take_over(taken)
        response = writer.apply(self._body(live), live, readable=self.target.seen)
        if is_terminating(response.data):
            raise TooEarly("the old object is still terminating")
        after = self.target.live = response.data
        if response.status != 201 and not self.target.seen:
            return self._verdict.plain("configured")  # we may not read it, so we cannot tell
        is_new = response.status == 201 or dig(self._verdict.before, "metadata", "uid") != dig(after, "metadata", "uid")
        return self._verdict.created(after) if is_new else self._verdict.compared(after)

    def _plan_take_over(self, live: Json) -> Json | None:
        taken, verdict = self._taken_over(live), self._verdict
        if taken:
            self.target.live = taken
            if old := ownership.predecessors(live, self._run.manager, self._policy.take_over):
                verdict.notes["take-over"] = f"fields taken over from {', '.join(sorted({e['manager'] for e in old}))}"
            if verdict.before:  # so that the diff counts their fields as ours
                verdict.before = with_metadata(verdict.before, managedFields=taken["metadata"]["managedFields"])
        return taken

    def _recover(self, error: ApiError) -> Result:
        target, reason = self.target, failures.explain(error)
        missing = failures.missing_object(error, target.manifest)
        lags = self._schema_changes() and self._elapsed() < _CRD_SETTLES and failures.is_schema_mistake(error)
        awaits_crd = lags or (target.its_crd is not None and failures.is_unserved(error))
        if self._run.dry_run and (awaits_crd or missing in self._policy.input_refs):
            return self._prediction(target.live)
        if awaits_crd:
            raise TooEarly(f"its CRD may not be in effect yet: {reason}")
        if failures.is_stale(error) or failures.heals_with_time(error):
            raise TooEarly(reason)
        if missing:
            raise NeedsAnother(f"{missing} does not exist. Correct the name, or add it to the input.")
        if failures.lacks_rights(error) or failures.is_unserved(error):
            raise NeedsAnother(reason)
        if target.live and (immutable := failures.immutable_fields(error)):
            return self._replace(target.live, f"{', '.join(immutable)} cannot be changed")
        raise error

    def _replace(self, live: Json, why: str) -> Result:
        run, verdict = self._run, self._verdict
        if objection := reason_not_to_replace(self.target.manifest, live, run.manager):
            raise ObjectFailed(f"{why}. {objection}")
        if dig(live, "spec", "replicas") is not None and self._policy.autoscalers.scale(live):
            self.target.manifest = replicas.at_live_count(self.target.manifest, live)
        verdict.replacing = True
        verdict.notes["replaced"] = why
        if others := ownership.other_writers(live, run.manager):
            verdict.notes["lost"] = f"the fields set by {', '.join(others)} are lost"
        self._writer().delete_for_replacement(self._body(None), live, why)
        if run.dry_run:
            return verdict.created(predicted(live, self._body(None), run.manager))
        self.target.underway = "deleted"
        return self._attempt()  # at once, so that the gap is as short as it can be

    def _body(self, live: Json | None) -> Json:
        body, manager = stamped(self.target.manifest, self._set_id), self._run.manager
        if live is None or not replicas.may_be_autoscaled(body, live, manager):
            return body
        # Unforced, an autoscaler that moves after the snapshot causes a conflict, and with it a new attempt.
        at_stake = replicas.would_rescale(body, live, manager)
        if (at_stake or self._policy.force_conflicts) and self._policy.autoscalers.scale(live):
            if at_stake and dig(body, "spec", "replicas") is not None:
                self._verdict.notes["replicas"] = f"replicas left at {live['spec']['replicas']}, to its autoscaler"
            return replicas.left_alone(body, live, manager)
        return body

    def _prediction(self, live: Json | None) -> Result:
        self._check_against_crd()
        if live is None:
            return self._verdict.created(self.target.manifest, verified=False)
        return self._verdict.compared(self._writer().predict(self._body(live), live), verified=False)

    def _schema_changes(self) -> bool:
        patch = self.target.its_crd and self.target.its_crd.result and self.target.its_crd.result.patch
        return any(operation["path"].startswith("/spec/versions") for operation in patch or ())

    def _check_against_crd(self) -> None:
        if self.target.its_crd and (
            mistakes := crds.schema_mistakes(self.target.its_crd.manifest, self.target.manifest)
        ):
            raise ObjectFailed("\n".join(mistakes))

    def _at_old_version(self, live: Json | None) -> bool:
        """The snapshot reads an object at another version while the input's CRD has yet to add its own."""
        return live is not None and live["apiVersion"] != self.target.api_version

    def _taken_over(self, live: Json) -> Json | None:
        return ownership.taken_over(live, self.target.manifest, self._run.manager, self._policy.take_over)

    def _writer(self) -> Writer:
        return Writer(self._run.api, self.target.address[0], self._policy.force_conflicts)

    def _elapsed(self) -> float:
        return self._run.clock.now() - (self._began or 0)


class _CrdApplication(Application):
    """A CRD is done only once it is established. One whose names clash is accepted, and never is."""

    _applied: Result | None = None

    def step(self) -> Result:
        if self._applied is None:
            self._applied = super().step()
            self.target.underway = self._applied.action
        else:
            self.target.live = self._run.api.get(*self.target.address)
        if self._run.dry_run and not self.unchanged:
            return self._applied
        state, reason = health(self.target.live or {})
        if state == "failed" and (self._applied.action != "configured" or self._elapsed() > _CRD_SETTLES):
            raise ObjectFailed(reason)
        if state != "ready":
            # Usually a matter of milliseconds, but seconds on a busy or replicated server, and a CRD can be large.
            raise RetryError(reason, min(0.1 + self._elapsed() / 2, 1.0))
        return self._applied
