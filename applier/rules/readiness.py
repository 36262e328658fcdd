"""Whether an object is ready.

These are the rules of kstatus, made stricter where it calls something ready that no user would: a running Job,
a failed Pod, an unavailable APIService, a load balancer without an address.
"""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime, timezone
from typing import Literal, NamedTuple

from applier.model import CRD, POD, GroupKind, Json, dig, is_terminating, kind_of, maps

WAIT = "applier/wait"
_JOB = GroupKind("batch", "Job")
_UNSCHEDULABLE_SECONDS = 15
_JOB_FAILURES = ("BackoffLimitExceeded", "DeadlineExceeded", "PodFailurePolicy", "MaxFailedIndexesExceeded")
_NO_DEADLINE = 2**31 - 1


class Health(NamedTuple):
    state: Literal["ready", "pending", "failed"]
    reason: str = ""


READY = Health("ready")


def is_exempt(obj: Json) -> bool:
    return bool(dig(obj, "metadata", "annotations", WAIT) == "false")


def health(obj: Json) -> Health:
    if is_terminating(obj):
        return _pending("it is being deleted")
    if behind := _behind(obj, obj.get("status")):
        return behind
    for condition in maps(obj, "status", "conditions"):
        if _is(condition, "True") and condition.get("type") in ("Reconciling", "Stalled"):
            return Health("pending" if condition["type"] == "Reconciling" else "failed", describe(condition))
    return _RULES.get(kind_of(obj), _by_ready_condition)(obj)


def has_reported(obj: Json) -> bool:
    """Whether a controller has written the status. A schema's default has no such entry."""
    return any(entry.get("subresource") == "status" for entry in maps(obj, "metadata", "managedFields"))


def cleans_itself_up(obj: Json) -> bool:
    return kind_of(obj) == _JOB and dig(obj, "spec", "ttlSecondsAfterFinished") is not None


def job_ending(events: list[Json]) -> Health:
    for event in events:
        if event.get("reason") in _JOB_FAILURES:
            return Health("failed", event.get("message", ""))
    return READY if any(event.get("reason") == "Completed" for event in events) else _pending("")


def describe(condition: Json) -> str:
    head = f"{condition.get('type')}={condition.get('status')}"
    return ": ".join(str(part) for part in (head, condition.get("reason"), condition.get("message")) if part)


def age(obj: Json) -> float:
    created = datetime.strptime(obj["metadata"]["creationTimestamp"], "%Y-%m-%dT%H:%M:%S%z")
    return (datetime.now(timezone.utc) - created).total_seconds()


def _pending(reason: str) -> Health:
    return Health("pending", reason)


def _behind(obj: Json, report: object) -> Health | None:
    generation, observed = dig(obj, "metadata", "generation"), str(dig(report, "observedGeneration"))
    # Some operators write the number as a string, and some write a hash, which says nothing.
    if generation is not None and observed.removeprefix("-").isdecimal() and int(observed) != generation:
        return _pending(f"its controller has not seen generation {generation} yet")
    return None


def _condition(obj: Json, kind: str) -> Json:
    return next((found for found in maps(obj, "status", "conditions") if found.get("type") == kind), {})


def _is(condition: Json, status: str) -> bool:
    return str(condition.get("status")) == status


def _short_of(obj: Json, want: int, **counters: str) -> Health | None:
    for counter, word in counters.items():
        if (have := dig(obj, "status", counter, default=0)) < want:
            return _pending(f"{have} of {want} Pods {word}")
    return None


def _surplus(obj: Json, want: int) -> Health | None:
    extra = dig(obj, "status", "replicas", default=0) - want
    return _pending(f"old Pods still running: {extra}") if extra > 0 else None


def _wanted(obj: Json) -> int:
    return int(dig(obj, "spec", "replicas", default=1))


def _deployment(obj: Json) -> Health:
    progressing, want = _condition(obj, "Progressing"), _wanted(obj)
    if progressing.get("reason") == "ProgressDeadlineExceeded":
        return Health("failed", describe(progressing))
    if held := (
        _short_of(obj, want, replicas="created", updatedReplicas="updated")
        or _surplus(obj, want)
        or _short_of(obj, want, availableReplicas="available", readyReplicas="ready")
    ):
        return held
    has_deadline = dig(obj, "spec", "progressDeadlineSeconds", default=_NO_DEADLINE) != _NO_DEADLINE
    if has_deadline and not (_is(progressing, "True") and progressing.get("reason") == "NewReplicaSetAvailable"):
        return _pending("the new ReplicaSet is not available yet")
    return READY if _is(_condition(obj, "Available"), "True") else _pending("not available yet")


def _stateful_set(obj: Json) -> Health:
    if dig(obj, "spec", "updateStrategy", "type") == "OnDelete":
        return READY
    want = _wanted(obj)
    if held := _short_of(obj, want, replicas="created", readyReplicas="ready") or _surplus(obj, want):
        return held
    if (partition := dig(obj, "spec", "updateStrategy", "rollingUpdate", "partition")) is not None:
        return _short_of(obj, want - partition, updatedReplicas="updated") or READY
    if dig(obj, "status", "currentRevision") != dig(obj, "status", "updateRevision"):
        return _pending("the update is under way")
    return _short_of(obj, want, currentReplicas="current") or READY


def _daemon_set(obj: Json) -> Health:
    want = dig(obj, "status", "desiredNumberScheduled")
    if want is None or dig(obj, "status", "observedGeneration") is None:
        return _pending("its controller has not seen it yet")
    return (
        _short_of(obj, want, currentNumberScheduled="scheduled", updatedNumberScheduled="updated")
        or _short_of(obj, want, numberAvailable="available", numberReady="ready")
        or READY
    )


def _replica_set(obj: Json) -> Health:
    if _is(failure := _condition(obj, "ReplicaFailure"), "True"):
        return _pending(describe(failure))
    want = _wanted(obj)
    held = _short_of(obj, want, fullyLabeledReplicas="created", availableReplicas="available", readyReplicas="ready")
    return held or _surplus(obj, want) or READY


def _pod(obj: Json) -> Health:
    phase = dig(obj, "status", "phase", default="Pending")
    if phase == "Succeeded" or (phase == "Running" and _is(_condition(obj, "Ready"), "True")):
        return READY
    if phase == "Failed":
        return Health("failed", ": ".join(filter(None, ["the Pod failed", dig(obj, "status", "message")])))
    for container in maps(obj, "status", "containerStatuses"):
        if phase == "Running" and dig(container, "state", "waiting", "reason") == "CrashLoopBackOff":
            return Health("failed", f"container {container['name']} keeps crashing")
    if (scheduled := _condition(obj, "PodScheduled")).get("reason") == "Unschedulable":
        return Health("failed" if age(obj) > _UNSCHEDULABLE_SECONDS else "pending", describe(scheduled))
    return _pending("running, but not ready" if phase == "Running" else f"the Pod is {phase}")


def _job(obj: Json) -> Health:
    if _is(failed := _condition(obj, "Failed"), "True"):
        return Health("failed", describe(failed))
    suspended = dig(obj, "spec", "suspend") and _is(_condition(obj, "Suspended"), "True")
    if suspended or _is(_condition(obj, "Complete"), "True"):
        return READY
    return _short_of(obj, dig(obj, "spec", "completions", default=1), succeeded="completed") or _pending("finishing")


def _claim(obj: Json) -> Health:
    return READY if dig(obj, "status", "phase") == "Bound" else _pending("not bound to a volume")


def _service(obj: Json) -> Health:
    if dig(obj, "spec", "type") == "LoadBalancer" and not dig(obj, "status", "loadBalancer", "ingress"):
        return _pending("the load balancer has no address yet")
    return READY


def _crd(obj: Json) -> Health:
    names, established = _condition(obj, "NamesAccepted"), _condition(obj, "Established")
    if _is(names, "False"):
        return Health("failed", describe(names))
    if _is(established, "False") and established.get("reason") != "Installing":
        return Health("failed", describe(established))
    return READY if _is(established, "True") else _pending("not established yet")


def _api_service(obj: Json) -> Health:
    available = _condition(obj, "Available")
    return READY if _is(available, "True") else _pending(describe(available) if available else "not available yet")


def _by_ready_condition(obj: Json) -> Health:
    ready = _condition(obj, "Ready")
    if behind := _behind(obj, ready):  # many operators keep the generation on the condition alone
        return behind
    return _pending(describe(ready)) if _is(ready, "False") or _is(ready, "Unknown") else READY


_RULES: dict[GroupKind, Callable[[Json], Health]] = {
    GroupKind("apps", "Deployment"): _deployment,
    GroupKind("apps", "StatefulSet"): _stateful_set,
    GroupKind("apps", "DaemonSet"): _daemon_set,
    GroupKind("apps", "ReplicaSet"): _replica_set,
    GroupKind("", "PersistentVolumeClaim"): _claim,
    GroupKind("", "Service"): _service,
    GroupKind("apiregistration.k8s.io", "APIService"): _api_service,
    POD: _pod,
    _JOB: _job,
    CRD: _crd,
}
