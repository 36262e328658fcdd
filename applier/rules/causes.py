"""Picks out of statuses and events what explains an object that is not ready."""

from __future__ import annotations

from applier.model import Json, dig, maps
from applier.rules.readiness import describe

_BAD_WHEN_TRUE = ("ReplicaFailure", "Failed", "FailureTarget", "Stalled", "Degraded")
# The first only repeat the replica counts, and the others are good news when false.
_NO_NEWS = ("MinimumReplicasUnavailable", "ContainersNotReady", "ContainersNotInitialized")
_FINE_WHEN_FALSE = (*_BAD_WHEN_TRUE, "Reconciling", "Suspended")


def bad_conditions(obj: Json) -> list[str]:
    def is_bad(condition: Json) -> bool:
        if condition.get("status") == "True":
            return condition.get("type") in _BAD_WHEN_TRUE
        says_why = condition.get("message") and condition.get("reason") not in _NO_NEWS
        return bool(says_why) and condition.get("type") not in _FINE_WHEN_FALSE

    return [describe(condition) for condition in maps(obj, "status", "conditions") if is_bad(condition)]


def warnings(events: list[Json]) -> list[str]:
    """The latest warning of each reason."""
    latest = {event.get("reason"): event.get("message") for event in events if event.get("type") == "Warning"}
    return [f"{reason}: {message}" for reason, message in latest.items()]


def pod_troubles(pod: Json) -> list[str]:
    troubles = [describe(c) for c in maps(pod, "status", "conditions") if c.get("reason") == "Unschedulable"]
    for container in _containers(pod):
        waiting, ended = dig(container, "state", "waiting", default={}), _last_failure(container)
        if waiting.get("reason") not in (None, "PodInitializing"):
            troubles.append(
                ": ".join(filter(None, [f"container {container['name']}", waiting["reason"], waiting.get("message")]))
            )
        if ended:
            troubles.append(
                f"container {container['name']} exited with code {ended['exitCode']} ({ended.get('reason', 'Error')})"
            )
    return troubles


def crashed_container(pod: Json) -> tuple[str, bool] | None:
    """Its name, and whether the crash is in its previous run."""
    crashed = (container for container in _containers(pod) if _last_failure(container))
    return next(((c["name"], dig(c, "state", "terminated") is None) for c in crashed), None)


def _containers(pod: Json) -> list[Json]:
    return maps(pod, "status", "initContainerStatuses") + maps(pod, "status", "containerStatuses")


def _last_failure(container: Json) -> Json | None:
    ended: Json = dig(container, "state", "terminated") or dig(container, "lastState", "terminated", default={})
    return ended if ended.get("exitCode") and not container.get("ready") else None
