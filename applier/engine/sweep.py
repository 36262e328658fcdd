"""Deletes many objects in reverse order, each behind the guards. Prune and delete share it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from applier.engine.cascade import check_cascade
from applier.engine.poller import Poller
from applier.engine.removal import Ladder, Removal
from applier.engine.run import Run
from applier.engine.subject import ObjectFailed, ObjectTask, Subject
from applier.model import CRD, NAMESPACE, PART_OF, POD, Action, Json, ObjectRef, Result, dig, is_terminating
from applier.rules import ordering
from applier.rules.desired import set_of
from applier.rules.prunable import keep_mark, why_still_there
from applier.rules.values import is_built_in


def in_removal_order(subjects: Iterable[Subject]) -> list[Subject]:
    return sorted(subjects, key=lambda subject: (ordering.removal_stage(subject.ref), subject.ref))


@dataclass
class Sweep:
    """After it, a subject's `live` is None if the object is gone or has left the set."""

    run: Run
    action: Action
    objection: Callable[[Json], str | None]  # why an object is not ours to delete
    insists: bool = False  # whether the user named the objects, so that an objection is a failure
    releases: bool = False  # whether a keep annotation takes the object out of its set
    staying: Collection[ObjectRef] = ()  # the input, part of which a preview has not created
    force_cascade: bool = False
    wait: bool = False
    force_after: float | None = None
    doomed: dict[ObjectRef, Json] = field(default_factory=dict)
    _removals: dict[Subject, Removal] = field(default_factory=dict)

    def remove(self, subjects: Sequence[Subject]) -> None:
        self.doomed |= {subject.ref: subject.live for subject in subjects if subject.live}
        poller, dependents = Poller(self.run), _dependents(subjects)
        # What depends on another object must be gone, not just going, before that one is deleted.
        awaited = {dependent for found in dependents.values() for dependent in found}
        # So must a custom resource before any workload is: that may be the operator that has to finalize it.
        has_workloads = any(subject.ref.group == "apps" for subject in subjects)
        custom = {subject for subject in subjects if has_workloads and not is_built_in(subject.api_version)}
        tasks = {
            subject: ObjectTask(
                partial(self._step, subject, poller, self.wait or subject in awaited or subject in custom),
                ordering.removal_stage(subject.ref),
                holds=subject in custom,
                subject=subject,
            )
            for subject in subjects
        }
        contents = _contents(subjects)
        for subject, task in tasks.items():
            task.after = [tasks[first] for first in {*dependents.get(subject, ()), *contents.get(subject.ref, ())}]
        self.run.perform("pruning" if self.action == "pruned" else "deleting", list(tasks.values()))

    def _step(self, subject: Subject, poller: Poller, wait: bool) -> Result:
        if subject not in self._removals:
            if spared := self._guard(subject, wait):
                return spared
            ladder = Ladder(force_after=self.force_after, wait=wait)
            self._removals[subject] = Removal(self.run, poller, subject, self.action, ladder)
        return self._removals[subject].step()

    def _guard(self, subject: Subject, wait: bool) -> Result | None:
        """Judges the object as it is now: after a long wait, the plan may be minutes old."""
        run, planned = self.run, dig(subject.live, "metadata", "uid")
        live = run.api.find(*subject.address)
        if live is None or planned not in (None, live["metadata"].get("uid")):
            subject.live = None
            return subject.outcome(self.action, "already gone")
        if reason := self.objection(live):
            self.doomed.pop(subject.ref, None)
            if self.insists:
                raise ObjectFailed(f"{reason}, and applier deletes only what it applied")
            return subject.outcome("kept", reason)
        subject.live = live
        if is_terminating(live):
            is_awaited = wait or (self.force_after is not None and subject.ref.group_kind == POD)
            return None if is_awaited else subject.outcome("skipped", why_still_there(live) or "already being deleted")
        if mark := keep_mark(live) or keep_mark(subject.manifest):
            self.doomed.pop(subject.ref, None)
            return self._release(subject, live, mark)
        if subject.ref.group_kind in (NAMESPACE, CRD):
            check_cascade(run, live, list(self.doomed.values()), self.staying, forced=self.force_cascade)
        return None

    def _release(self, subject: Subject, live: Json, mark: str) -> Result:
        if not self.releases or not set_of(live):
            return subject.outcome("kept", mark)
        if self.run.dry_run != "client":
            self.run.api.patch(
                *subject.address, {"metadata": {"uid": live["metadata"]["uid"], "labels": {PART_OF: None}}}
            )
        subject.live = None
        return subject.outcome("kept", f"{mark}; it leaves the set")


def _containers(subject: Subject) -> list[ObjectRef]:
    crd_name = f"{subject.address[0].plural}.{subject.ref.group}"
    return [ObjectRef(*NAMESPACE, "", subject.ref.namespace), ObjectRef(*CRD, "", crd_name)]


def _contents(subjects: Sequence[Subject]) -> dict[ObjectRef, list[Subject]]:
    contents: dict[ObjectRef, list[Subject]] = {}
    for subject in subjects:
        for container in _containers(subject):
            contents.setdefault(container, []).append(subject)
    return contents


def _dependents(subjects: Sequence[Subject]) -> dict[Subject, list[Subject]]:
    """By `depends-on`. Live annotations were never checked together, so a cycle among them voids the order."""
    by_ref = {subject.ref: subject for subject in subjects}
    needs = {subject.ref: ordering.depends_on(subject.manifest or subject.live or {})[0] for subject in subjects}
    if not any(needs.values()) or ordering.find_cycle({s.ref: [*needs[s.ref], *_containers(s)] for s in subjects}):
        return {}
    dependents: dict[Subject, list[Subject]] = {}
    for subject in subjects:
        for ref in needs[subject.ref]:
            if ref in by_ref:
                dependents.setdefault(by_ref[ref], []).append(subject)
    return dependents
