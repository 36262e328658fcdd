"""What may be deleted. Each rule returns its reason against, or None."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from applier.model import CRD, NAMESPACE, GroupKind, Json, ObjectRef, dig, is_terminating, kind_of, maps
from applier.rules import fields
from applier.rules.desired import applied_to_set_by, set_we_joined

RECREATE = "applier/recreate"

_KEEP_MARKS = {
    "applier/keep": ("true",),
    "helm.sh/resource-policy": ("keep",),
    "kustomize.toolkit.fluxcd.io/prune": ("disabled",),
    "argocd.argoproj.io/sync-options": ("prune=false", "delete=false"),
    "cli-utils.sigs.k8s.io/on-remove": ("keep",),
    "client.lifecycle.config.k8s.io/deletion": ("detach",),
}
_CLAIM = GroupKind("", "PersistentVolumeClaim")
_HOLD_DATA = {NAMESPACE, CRD, _CLAIM, GroupKind("", "PersistentVolume")}
# Controllers make and remake these without an owner reference.
TRANSIENT_KINDS = {
    GroupKind("", "Event"),
    GroupKind("events.k8s.io", "Event"),
    GroupKind("coordination.k8s.io", "Lease"),
}
_IN_EVERY_NAMESPACE = {
    ("ServiceAccount", "default"),
    ("ConfigMap", "kube-root-ca.crt"),
    ("ConfigMap", "istio-ca-root-cert"),
    ("ConfigMap", "openshift-service-ca.crt"),
}


def keep_mark(obj: Json) -> str | None:
    for key, wanted in _KEEP_MARKS.items():
        for section in ("annotations", "labels"):
            value = str(dig(obj, "metadata", section, key, default=""))
            if any(option.strip().lower() in wanted for option in value.split(",")):
                return f"marked {key}: {value}"
    return None


def controller_of(live: Json) -> Json | None:
    return next((owner for owner in maps(live, "metadata", "ownerReferences") if owner.get("controller")), None)


def not_ours(live: Json, manager: str) -> str | None:
    if controller := controller_of(live):
        return f"controlled by {controller['kind']} {controller['name']}"
    # Controllers copy labels onto what they make, and Endpoints have no owner reference.
    if fields.our_entry(live, manager) is None:
        return f"not applied by {manager}"
    return None


def not_a_member(live: Json, manager: str, set_id: str) -> str | None:
    if set_we_joined(live, manager) == set_id or controller_of(live):
        return not_ours(live, manager)
    if (other := applied_to_set_by(live)) and other != manager:
        return f"applied to the set by {other}, not {manager}; delete it yourself, or apply it once with applier"
    return not_ours(live, manager) or "not applied to this set"


def stays_on_record(live: Json | None) -> bool:
    """Whether a set must remember where to find this labelled object, as it is after a prune or a delete."""
    if live is None or controller_of(live) or not applied_to_set_by(live):
        return False
    # The server itself finishes off a Namespace or a CRD. Any other finalizer may hold for ever.
    return not (is_terminating(live) and kind_of(live) in (NAMESPACE, CRD))


def reason_not_to_replace(manifest: Json, live: Json, manager: str) -> str | None:
    if kind_of(manifest) in _HOLD_DATA:
        return f"applier never replaces a {manifest['kind']}, since its data would go with it."
    if dig(live, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete":
        return "It cannot be replaced either, since its claims would go with it: first apply whenDeleted: Retain."
    if dig(manifest, "metadata", "annotations", RECREATE) != "true":
        return f'To delete and re-create the object, annotate it {RECREATE}: "true".'
    if reason := not_ours(live, manager) or keep_mark(live) or keep_mark(manifest):
        return f"It is not replaced, because it is {reason}."
    return None


def default_prune_limit(members: int) -> int:
    return max(10, members // 2)


def lost_in_cascade(container: ObjectRef, contents: Iterable[Json], doomed: Collection[Json]) -> list[ObjectRef]:
    """What deleting a Namespace or a CRD would take with it, beyond what we are deleting anyway."""
    doomed_uids = {obj["metadata"]["uid"] for obj in doomed}
    doomed_refs = set(map(ObjectRef.of, doomed))

    def goes_anyway(obj: Json) -> bool:
        owners = [owner.get("uid") for owner in maps(obj, "metadata", "ownerReferences")]
        collected = bool(owners) and doomed_uids.issuperset(owners)
        return obj["metadata"]["uid"] in doomed_uids or is_terminating(obj) or collected

    def made_by_a_controller(obj: Json) -> bool:
        ref = ObjectRef.of(obj)
        if keep_mark(obj):
            return False
        if not ref.group and (ref.kind, ref.name) in _IN_EVERY_NAMESPACE:
            return True
        if ref.group_kind == ("", "Endpoints") and ref._replace(kind="Service") in doomed_refs:
            return True
        # No controller can remake the data of a claim.
        return controller_of(obj) is not None and ref.group_kind != _CLAIM

    remaining = (obj for obj in contents if not goes_anyway(obj))
    # Without its CRD, nothing can be remade.
    return [ObjectRef.of(obj) for obj in remaining if container.group_kind == CRD or not made_by_a_controller(obj)]


def why_still_there(live: Json) -> str | None:
    """What holds an object whose deletion the server accepted, or None if it is gone."""
    if not is_terminating(live):
        return None
    if finalizers := dig(live, "metadata", "finalizers"):
        return f"still terminating, held by finalizer {', '.join(finalizers)}"
    if kind_of(live) == NAMESPACE:
        blockers = [c.get("message", "") for c in maps(live, "status", "conditions") if c.get("status") == "True"]
        return "; ".join(["still terminating", *blockers])
    if grace := dig(live, "metadata", "deletionGracePeriodSeconds"):
        return f"still terminating on node {dig(live, 'spec', 'nodeName')}, with a grace period of {grace} s"
    return None
