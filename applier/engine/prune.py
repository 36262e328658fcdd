"""Finds what has left the input, and prunes it. A label only finds candidates: each must prove to be ours."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

from applier.engine.applyset import ApplySet
from applier.engine.run import Run
from applier.engine.snapshot import Search, name_kinds, places_of, read_targets, search
from applier.engine.subject import Subject
from applier.engine.sweep import Sweep, in_removal_order
from applier.engine.targets import Target, place, selected
from applier.errors import InputError, Problem, RunStopped
from applier.model import NAMESPACE, GroupKind, Json, Manifests, ObjectRef, dig, is_terminating, maps
from applier.rules.desired import set_of
from applier.rules.prunable import default_prune_limit, keep_mark, not_a_member, not_ours, stays_on_record
from applier.rules.record import Record
from applier.rules.selector import parse_selector


@dataclass(frozen=True, kw_only=True)
class PruneOptions:
    allowlist: Collection[GroupKind]
    all_namespaces: bool
    max_prune: int | None
    force_cascade: bool


def prune(
    run: Run, manifests: Manifests, options: PruneOptions, selector: str | None, name: str | None, wait: bool
) -> None:
    """The verb on its own, which applies nothing."""
    targets = place(run, manifests)
    selected(run, targets, selector)  # refuses a selector that matches nothing
    # No apply will fail on a misspelt kind, so the object that it was meant to be would be pruned.
    if unknown := [target for target in targets if target.resource is None]:
        raise InputError(Problem(target.source, str(run.mapper.catalog.miss(target.gvk))) for target in unknown)
    applyset = ApplySet(run, name) if name else None
    plan = partial(Pruning, run, targets, options, selector, applyset)
    with applyset.lock if applyset else nullcontext():
        pruning = applyset.plan_under_lock(plan, lambda planned: planned.writes) if applyset else plan()
        run.report_on(pruning.subjects)
        pruning.carry_out(wait=wait)


class Pruning:
    """A prune, planned before the first write. Planning it takes the snapshot of `targets`, and enforces the limit.

    `targets` is the whole input: what a selector left out must be spared as well.
    """

    def __init__(
        self,
        run: Run,
        targets: Sequence[Target],
        options: PruneOptions,
        selector: str | None,
        applyset: ApplySet | None,
    ) -> None:
        self._run, self._options, self._applyset = run, options, applyset
        self._input = {target.ref for target in targets}
        self._matches = parse_selector(selector) if selector else None
        for kind in options.allowlist:
            if not run.mapper.catalog.preferred(kind):
                run.warn(f"--prune-allowlist: the server has no kind {kind}")
        if applyset:
            self._search = applyset.members(in_full={target.resource for target in targets if target.resource})
        else:
            self._search = self._search_by_label(selector or "")
        read_targets(run, targets, self._search.objects if applyset else ())
        input_uids = {dig(target.live, "metadata", "uid") for target in targets} - {None}
        self._owners = {
            str(owner.get("uid")): target.ref
            for target in targets
            for owner in maps(target.manifest, "metadata", "ownerReferences")
        }
        # By UID, because one object can be served under two groups.
        by_uid = {obj["metadata"].get("uid"): Subject.found(resource, obj) for resource, obj in self._search.found}
        self._members = sum(self._objection(subject.live or {}) is None for subject in by_uid.values())
        self.subjects = in_removal_order(
            s for uid, s in by_uid.items() if uid not in input_uids and s.ref not in self._input
        )
        for subject in self.subjects:
            if reason := self._reason_to_keep(subject):
                subject.result = subject.outcome("kept", reason)
        self._swept = [subject for subject in self.subjects if subject.result is None]
        self.doomed = [s for s in self._swept if not keep_mark(s.live or {}) and not is_terminating(s.live)]
        self._check_limit()

    @property
    def writes(self) -> bool:
        if self._applyset is None or self._applyset.live is None:
            return bool(self.doomed)
        releases = any(keep_mark(subject.live or {}) for subject in self._swept)
        return bool(self.doomed) or releases or not self._applyset.is_stored(self._remaining(self._applyset))

    def _check_limit(self) -> None:
        limit = default_prune_limit(self._members) if self._options.max_prune is None else self._options.max_prune
        if len(self.doomed) > limit:
            self._spare("not pruned, because of --max-prune")
            self._run.report_on(self.subjects)
            raise RunStopped(
                f"this would prune {len(self.doomed)} of {self._members} objects, and the limit is {limit}. "
                f"Nothing was changed. If the input is complete, pass --max-prune {len(self.doomed)}."
            )

    def carry_out(self, *, wait: bool) -> None:
        run, applyset = self._run, self._applyset
        if not run.ok:
            self._spare("not pruned, because of the failures")
            return
        sweep = Sweep(
            run,
            "pruned",
            objection=self._objection,
            releases=applyset is not None,
            staying=self._input,
            force_cascade=self._options.force_cascade,
            wait=wait,
        )
        sweep.remove(self._swept)
        # Without the lock, another run may have grown the record meanwhile. A later run will shrink it.
        if applyset and applyset.live and applyset.lock.was_sought and not run.gate.closed:
            applyset.store(self._remaining(applyset))
        self._report_blind_spots()

    def _search_by_label(self, selector: str) -> Search:
        run, options = self._run, self._options
        resources = [r for r in run.mapper.catalog.deletable() if r.kind != "Event"]
        resources = [r for r in resources if r.group_kind in options.allowlist or not options.allowlist]
        namespaces = {ref.name if ref.group_kind == NAMESPACE else ref.namespace for ref in self._input}
        if options.all_namespaces:
            places = places_of(resources, [""])
        else:
            places = places_of(
                (r for r in resources if r.namespaced), {*namespaces, run.settings.namespace or ""} - {""}
            )
        found = search(run, places, selector)
        # Some aggregated APIs ignore selectors.
        found.found = [(resource, obj) for resource, obj in found.found if self._matches and self._matches(obj)]
        return found

    def _objection(self, live: Json) -> str | None:
        if self._applyset:
            return not_a_member(live, self._run.manager, self._applyset.id)
        if self._matches and not self._matches(live):
            return "it no longer matches the selector"
        return not_ours(live, self._run.manager) or ("a member of a set" if set_of(live) else None)

    def _reason_to_keep(self, subject: Subject) -> str | None:
        if reason := self._objection(subject.live or {}):
            return reason
        if self._applyset and subject.ref == self._applyset.home:
            return "it holds the set's record"
        if self._options.allowlist and subject.ref.group_kind not in self._options.allowlist:
            return "its kind is not in --prune-allowlist"
        if owned := self._owners.get(dig(subject.live, "metadata", "uid")):
            return f"it owns {owned}, which is in the input and would go with it"
        return None

    def _spare(self, reason: str) -> None:
        for subject in self._swept:
            subject.result = subject.outcome("skipped", reason)

    def _remaining(self, applyset: ApplySet) -> Record:
        """The record of the input, of what is still there, and of wherever we could not look."""
        staying: list[ObjectRef] = [
            *self._input,
            *(subject.ref for subject in self.subjects if stays_on_record(subject.live)),
        ]
        unseen = self._search.unseen
        return Record.covering(staying, applyset.parent).plus(
            Record(unseen, applyset.record.namespaces) if unseen else Record()
        )

    def _report_blind_spots(self) -> None:
        run, found = self._run, self._search
        if found.forbidden:
            run.warn(f"no rights to list {name_kinds(found.forbidden)}, so none were pruned")
        if self._applyset and found.unreachable:
            run.error = f"cannot list {name_kinds(found.unreachable)}, so none were pruned. A later run will."
        elif not self._applyset and (silent := {*found.unreachable, *run.mapper.catalog.unavailable}):
            run.warn(f"no answer from {name_kinds(silent)}, so nothing was pruned there")
