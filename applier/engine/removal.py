"""Removes one object by the ladder: evict, delete gracefully, delete with grace period 0.

Each rung is opt-in, and only its deadline moves up to it. Every request names the UID, so a successor is safe.
"""

from __future__ import annotations

from dataclasses import dataclass

from applier.client.retry import is_blocked_eviction
from applier.engine.poller import INTERVAL, Poller
from applier.engine.run import Run
from applier.engine.subject import Subject
from applier.errors import ApiError, RetryError
from applier.model import Action, Json, Result, dig, is_terminating
from applier.rules.failures import is_stale
from applier.rules.prunable import why_still_there

_EVICTION_INTERVAL = 2.0


@dataclass(frozen=True, kw_only=True)
class Ladder:
    evict: bool = False
    delete_after: float | None = None  # from the first eviction that was blocked
    force_after: float | None = None  # from the eviction or delete that was accepted
    grace_period: int | None = None
    wait: bool = True


class Removal:
    def __init__(self, run: Run, poller: Poller, subject: Subject, action: Action, ladder: Ladder) -> None:
        self._run, self._poller, self._subject, self._action, self._ladder = run, poller, subject, action, ladder
        self._uid = dig(subject.live, "metadata", "uid")
        self._began: float | None = None
        self._accepted_at: float | None = None
        self._forced = False
        self._notes: list[str] = []

    def step(self) -> Result:
        run, subject, ladder = self._run, self._subject, self._ladder
        if run.dry_run == "client":
            return subject.outcome(self._action, verified=False)
        if self._accepted_at is None:
            self._ask()
            self._accepted_at = run.clock.now()
        else:
            self._see(self._poller.read(subject))
        if subject.live and not run.dry_run and self._time_to_force() <= 0:
            self._delete(grace_period=0)
            self._forced, self._action = True, "deleted" if ladder.evict else self._action
            self._notes.append(
                f"forced with grace period 0 after {ladder.force_after:g} s, so its processes may still run"
            )
        held = (why_still_there(subject.live) or "still terminating") if subject.live else None
        if held and not run.dry_run and (ladder.wait or ladder.force_after is not None):
            self._poller.watch(subject)
            raise RetryError(held, min(INTERVAL, self._time_to_force()))
        self._poller.forget(subject)
        return subject.outcome(
            self._action, "; ".join(filter(None, [*self._notes, self._dry_run_note() if run.dry_run else held])) or None
        )

    def _ask(self) -> None:
        if is_terminating(self._subject.live):
            return
        if not self._ladder.evict:
            self._delete(self._ladder.grace_period)
            return
        now = self._run.clock.now()
        self._began = self._began or now
        try:
            self._run.api.evict(*self._subject.address[1:], uid=self._uid, grace_period=self._ladder.grace_period)
        except ApiError as error:
            if is_blocked_eviction(error):
                self._blocked(error.causes[0].get("message", str(error)), now - self._began)
            elif any(cause.get("reason") == "NamespaceTerminating" for cause in error.causes):
                self._notes.append("its namespace is being deleted")
            else:
                self._gone_or_raise(error)

    def _blocked(self, budget: str, waited: float) -> None:
        delete_after = self._ladder.delete_after
        if delete_after is not None and (waited >= delete_after or self._run.dry_run):
            self._delete(self._ladder.grace_period)
            self._action = "deleted"
            self._notes.append(f"eviction blocked for {delete_after:g} s: {budget}")
        elif self._run.dry_run:
            self._action = "skipped"
            self._notes.append(f"the drain would wait here: {budget}")
        else:
            left = _EVICTION_INTERVAL if delete_after is None else delete_after - waited
            raise RetryError(f"eviction is blocked: {budget}", min(_EVICTION_INTERVAL, left))

    def _delete(self, grace_period: int | None) -> None:
        try:
            reply = self._run.api.delete(*self._subject.address, uid=self._uid, grace_period=grace_period)
        except ApiError as error:
            self._gone_or_raise(error)
        else:
            self._see(reply if why_still_there(reply) else None)

    def _gone_or_raise(self, error: ApiError) -> None:
        if error.code != 404 and not (is_stale(error) and "UID" in str(error)):
            raise error
        self._subject.live = None

    def _see(self, live: Json | None) -> None:
        self._subject.live = live if dig(live, "metadata", "uid") == self._uid else None

    def _time_to_force(self) -> float:
        if self._ladder.force_after is None or self._accepted_at is None or self._forced:
            return float("inf")
        return self._accepted_at + self._ladder.force_after - self._run.clock.now()

    def _dry_run_note(self) -> str | None:
        finalizers = dig(self._subject.live, "metadata", "finalizers")
        return f"finalizer {', '.join(finalizers)} must let it go" if finalizers else None
