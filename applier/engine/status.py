"""The sets of a namespace, or one set's members and their health."""

from __future__ import annotations

from applier.engine.applyset import ApplySet
from applier.engine.run import Run
from applier.engine.snapshot import name_kinds, places_of, search
from applier.engine.subject import Subject
from applier.errors import RunStopped
from applier.model import dig
from applier.rules import record
from applier.rules.desired import applied_to_set_by
from applier.rules.ordering import stage
from applier.rules.prunable import controller_of
from applier.rules.readiness import health, is_exempt


def list_sets(run: Run, all_namespaces: bool) -> None:
    resources = [run.mapper.resolve(kind) for kind in ("v1/Secret", "v1/ConfigMap")]
    parents = search(run, places_of(resources, ["" if all_namespaces else run.namespace]), record.ID)
    if unseen := parents.unseen:
        if len(unseen) == len(resources):
            raise RunStopped(f"cannot list {name_kinds(unseen)}, which hold the records of sets")
        run.warn(f"cannot list {name_kinds(unseen)}, so sets recorded there are not shown")
    subjects = sorted((Subject.found(*parent) for parent in parents.found), key=lambda s: (s.ref.namespace, s.ref))
    for subject in subjects:
        parent = subject.live or {}
        kinds = sorted(kind.kind for kind in record.Record.stored_on(parent).kinds)
        summary = f"by {record.tool_of(parent)}: {', '.join(kinds) or 'empty'}"
        subject.result = subject.outcome("unchanged", f"{summary}\nid {dig(parent, 'metadata', 'labels', record.ID)}")
    run.report_on(subjects)


def list_members(run: Run, name: str) -> None:
    applyset = ApplySet(run, name, adopt=True)
    applyset.read()
    if applyset.live is None:
        raise RunStopped(f"there is no set {name} in namespace {run.namespace}")
    members = applyset.members(in_full={served[0] for served in run.mapper.catalog.versions.values()})
    if unseen := members.unseen:
        run.error = f"cannot list {name_kinds(unseen)}"
    subjects = []
    for resource, live in members.found:
        if applied_to_set_by(live) and not controller_of(live):
            subject = Subject.found(resource, live)
            state, reason = health(live)
            ready = None if is_exempt(live) else state == "ready"
            subject.result = subject.outcome("unchanged", reason or None, ready=ready)
            subjects.append(subject)
    run.hide_secrets(subjects)
    run.report_on(sorted(subjects, key=lambda subject: (stage(subject.ref), subject.ref)))
