"""Cordons Nodes and removes their Pods."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from applier.client.api import NODES, PODS
from applier.engine.poller import Poller
from applier.engine.removal import Ladder, Removal
from applier.engine.run import Run
from applier.engine.subject import ObjectTask, Subject
from applier.errors import InputError, RunStopped
from applier.model import Json, Resource, Result, dig
from applier.rules.drainable import DrainFilters, daemon_set_of

_DAEMON_SETS = Resource("apps/v1", "DaemonSet", "daemonsets", namespaced=True)


def uncordon(run: Run, names: Sequence[str], selector: str | None) -> None:
    _set_unschedulable(run, _nodes(run, names, selector), False)


def drain(
    run: Run,
    names: Sequence[str],
    selector: str | None,
    pod_selector: str | None,
    filters: DrainFilters,
    ladder: Ladder,
) -> None:
    nodes = _nodes(run, names, selector)
    _set_unschedulable(run, nodes, True)  # all of them first, or Pods would move from one to the next
    if not run.ok:
        return
    lists = [
        partial(run.api.listing, PODS, "", labels=pod_selector, fields=f"spec.nodeName={n.ref.name}") for n in nodes
    ]
    by_node = [
        sorted((Subject.found(PODS, pod) for pod in found.items), key=lambda s: s.ref) for found in run.gather(lists)
    ]
    pods = [pod for on_node in by_node for pod in on_node]
    run.report_on(pods)
    notes = _judge(run, pods, filters)
    if not run.ok:
        for pod in notes:
            pod.result = pod.outcome("skipped", "no Pod is removed while another is refused")
        raise RunStopped("some Pods may not be removed, so none was")
    poller = Poller(run)
    for node, on_node in zip(nodes, by_node, strict=True):  # one at a time, so that the cluster keeps the rest
        removals = {pod: Removal(run, poller, pod, "evicted", ladder, notes[pod]) for pod in on_node if pod in notes}
        run.perform(f"draining {node.ref.name}", [ObjectTask(r.step, subject=pod) for pod, r in removals.items()])
        if not run.ok:
            return


def _nodes(run: Run, names: Sequence[str], selector: str | None) -> list[Subject]:
    if selector:
        found: Sequence[Json | None] = run.call(partial(run.api.listing, NODES, "", labels=selector)).items
        if not found:
            raise InputError(f"no Node matches -l {selector}")
    else:
        names = list(dict.fromkeys(name.removeprefix("node/").removeprefix("nodes/") for name in names))
        found = run.gather([partial(run.api.find, NODES, "", name) for name in names])
        if missing := [name for name, node in zip(names, found, strict=True) if node is None]:
            raise InputError(f"there is no Node {', '.join(missing)}")
    nodes = [Subject.found(NODES, node) for node in found if node]
    run.report_on(nodes)
    return nodes


def _set_unschedulable(run: Run, nodes: Sequence[Subject], wanted: bool) -> None:
    word = "cordoned" if wanted else "uncordoned"

    def step(node: Subject) -> Result:
        if dig(node.live, "spec", "unschedulable", default=False) == wanted:
            return node.outcome("unchanged", f"already {word}")
        if run.dry_run != "client":
            run.api.patch(*node.address, {"spec": {"unschedulable": wanted or None}})
        return node.outcome("configured", word, verified=run.dry_run != "client")

    run.perform(
        "cordoning" if wanted else "uncordoning", [ObjectTask(partial(step, node), subject=node) for node in nodes]
    )


def _judge(run: Run, pods: Sequence[Subject], filters: DrainFilters) -> dict[Subject, str | None]:
    """Gives a result to each Pod that stays. Returns the others, with what their removal loses."""
    owners = {pod: (pod.ref.namespace, name) for pod in pods if (name := daemon_set_of(pod.live or {}))}
    wanted = sorted(set(owners.values()))
    exists = dict(
        zip(wanted, run.gather([partial(run.api.find, _DAEMON_SETS, *owner) for owner in wanted]), strict=True)
    )
    removable = {}
    for pod in pods:
        outcome, reason = filters.judge(
            pod.live or {}, daemon_set_exists=pod in owners and exists[owners[pod]] is not None
        )
        if outcome == "remove":
            removable[pod] = reason
        else:
            pod.result = pod.outcome("kept" if outcome == "leave" else "failed", reason)
    return removable
