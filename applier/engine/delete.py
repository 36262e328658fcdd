"""Deletes the objects of some manifests, or a whole set."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from applier.engine.applyset import ApplySet
from applier.engine.run import Run
from applier.engine.snapshot import name_kinds, read_targets
from applier.engine.subject import Subject
from applier.engine.sweep import Sweep, in_removal_order
from applier.engine.targets import Target, place
from applier.errors import RunStopped
from applier.model import Manifests, ObjectRef, Result
from applier.rules.prunable import not_a_member, not_ours, stays_on_record
from applier.rules.values import is_built_in


@dataclass(frozen=True, kw_only=True)
class DeleteOptions:
    wait: bool
    force_after: float | None
    force_cascade: bool


def delete_manifests(run: Run, manifests: Manifests, options: DeleteOptions) -> None:
    targets = place(run, manifests)
    run.report_on(in_removal_order(targets))
    read_targets(run, targets)
    for target in targets:
        # Any version will do to delete an object.
        target.resource = run.mapper.catalog.preferred(target.ref.group_kind)
        target.result = _why_not_to_try(run, target)
    sweep = Sweep(run, "deleted", partial(not_ours, manager=run.manager), insists=True, **vars(options))
    sweep.remove([target for target in targets if target.result is None])


def _why_not_to_try(run: Run, target: Target) -> Result | None:
    if target.resource is None:
        miss = run.mapper.catalog.miss(target.gvk)
        if miss.unavailable or (miss.is_near_miss and is_built_in(target.api_version)):
            return target.outcome("failed", str(miss))
        return target.outcome("skipped", "its kind is already gone")
    return target.outcome("skipped", "already gone") if target.seen and target.live is None else None


def delete_set(run: Run, name: str, options: DeleteOptions) -> None:
    applyset = ApplySet(run, name)
    with applyset.lock:
        members = applyset.plan_under_lock(applyset.members, lambda found: applyset.live is not None)
        if applyset.live is None:
            run.warn(f"there is no set {name} in namespace {run.namespace}")
            return
        subjects = in_removal_order(Subject.found(*member) for member in members.found)
        subjects.sort(key=lambda subject: subject.ref == applyset.home)
        run.report_on(subjects)
        sweep = Sweep(
            run,
            "deleted",
            partial(not_a_member, manager=run.manager, set_id=applyset.id),
            releases=True,
            **vars(options),
        )
        sweep.remove([subject for subject in subjects if subject.ref != applyset.home])
        if members.unseen:
            raise RunStopped(f"cannot list {name_kinds(members.unseen)}, so the set's record stays")
        if not run.ok:
            return
        # The namespace takes the lock and the record along, so it goes when nothing else needs them.
        if home := [subject for subject in subjects if subject.ref == applyset.home]:
            if not applyset.live.get("data"):
                sweep.doomed[ObjectRef.of(applyset.live)] = applyset.live
            applyset.lock.release()
            sweep.remove(home)
        elif left := [subject for subject in subjects if stays_on_record(subject.live)]:
            run.warn(
                f"the set's record stays, because {len(left)} of its objects are still there, such as {left[0].ref}"
            )
            return
        if run.ok and run.dry_run != "client":
            applyset.delete_parent()
            applyset.lock.release(delete=True)
