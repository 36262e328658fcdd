"""The verbs of the library. Each checks its arguments, runs the engine and returns a Report.

Bad input raises InputError and no connection raises ConnectError, both before any write. A failed object, a guard's
refusal or a timeout is in the Report. Ctrl-C raises Interrupted, which carries the Report so far.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import ParamSpec

from applier.arguments import DryRunArgument, OnEvent, node_names, prune_options, require, run_settings, strings
from applier.client.types import Client
from applier.cluster import Cluster, connect
from applier.engine import apply as applying
from applier.engine import delete as deleting
from applier.engine import drain as draining
from applier.engine import status as listing
from applier.engine import wait as waiting
from applier.engine.prune import prune as run_prune
from applier.engine.removal import Ladder
from applier.engine.run import Run, Settings
from applier.errors import InputError
from applier.manifests import Source, load
from applier.model import Report
from applier.rules.drainable import DrainFilters
from applier.rules.selector import parse_selector

P = ParamSpec("P")
Input = Source | Iterable[Source]
Connection = Cluster | Client | None


def apply(
    source: Input,
    *,
    client: Connection = None,
    namespace: str | None = None,
    dry_run: DryRunArgument = False,
    preflight: bool = False,
    applyset: str | None = None,
    selector: str | None = None,
    prune: bool = False,
    prune_allowlist: Iterable[str] = (),
    all_namespaces: bool = False,
    max_prune: int | None = None,
    force_cascade: bool = False,
    adopt: bool = False,
    take_over: Iterable[str] = (),
    force_conflicts: bool = False,
    reapply: bool = False,
    wait: bool = False,
    wait_for_dependencies: bool = True,
    field_manager: str = "applier",
    timeout: float | None = 300,
    concurrency: int = 32,
    on_event: OnEvent = None,
) -> Report:
    """Makes the cluster match `source`: paths, URLs, dicts or the result of `load`.

    The arguments are the flags of `applier apply`. `wait_for_dependencies=False` keeps the order of `depends-on`
    without waiting for readiness, which suits a cluster where no Pod runs.
    """
    pruning = prune_options(applyset, selector, prune, prune_allowlist, all_namespaces, max_prune, force_cascade)
    options = applying.ApplyOptions(
        applyset=applyset,
        selector=selector,
        prune=pruning,
        adopt=adopt,
        take_over=strings(take_over),
        force_conflicts=force_conflicts,
        reapply=reapply,
        wait=wait,
        wait_for_dependencies=wait_for_dependencies,
    )
    settings = run_settings(namespace, field_manager, timeout, concurrency, on_event, dry_run)
    work = partial(applying.apply, manifests=load(source), options=options)
    if preflight and not settings.dry_run:
        began = time.monotonic()
        rehearsal = _run(client, replace(settings, dry_run="server"), work)
        if not rehearsal.ok:
            return replace(rehearsal, error=rehearsal.error or "the preflight failed, so nothing was written")
        settings = replace(settings, spent=time.monotonic() - began)
    return _run(client, settings, work)


def _previewing(verb: Callable[P, Report]) -> Callable[P, Report]:
    def preview(*args: P.args, **kwargs: P.kwargs) -> Report:
        """`apply` that never writes. It takes the same arguments, and `dry_run="client"` needs only read rights."""
        kwargs["dry_run"] = kwargs.get("dry_run") or True
        return verb(*args, **kwargs)

    preview.__wrapped__ = verb  # type: ignore[attr-defined]
    preview.__qualname__ = "preview"  # where pickle looks for it
    return preview


preview = _previewing(apply)


def prune(
    source: Input,
    *,
    client: Connection = None,
    namespace: str | None = None,
    dry_run: DryRunArgument = False,
    applyset: str | None = None,
    selector: str | None = None,
    prune_allowlist: Iterable[str] = (),
    all_namespaces: bool = False,
    max_prune: int | None = None,
    force_cascade: bool = False,
    wait: bool = False,
    field_manager: str = "applier",
    timeout: float | None = 300,
    concurrency: int = 32,
    on_event: OnEvent = None,
) -> Report:
    """Deletes what we applied to `applyset`, or under `selector`, and is not in `source`. It applies nothing."""
    pruning = prune_options(applyset, selector, True, prune_allowlist, all_namespaces, max_prune, force_cascade)
    assert pruning is not None
    settings = run_settings(namespace, field_manager, timeout, concurrency, on_event, dry_run)
    work = partial(run_prune, manifests=load(source), options=pruning, selector=selector, name=applyset, wait=wait)
    return _run(client, settings, work)


def delete(
    source: Input | None = None,
    *,
    applyset: str | None = None,
    client: Connection = None,
    namespace: str | None = None,
    dry_run: DryRunArgument = False,
    wait: bool = False,
    force_after: float | None = None,
    force_cascade: bool = False,
    field_manager: str = "applier",
    timeout: float | None = 300,
    concurrency: int = 32,
    on_event: OnEvent = None,
) -> Report:
    """Deletes the objects in `source`, or the whole of `applyset`, as far as we applied them."""
    require(force_after is None or force_after >= 0, "--force-after cannot be negative")
    options = deleting.DeleteOptions(wait=wait, force_after=force_after, force_cascade=force_cascade)
    settings = run_settings(namespace, field_manager, timeout, concurrency, on_event, dry_run)
    if source is not None and applyset is None:
        return _run(client, settings, partial(deleting.delete_manifests, manifests=load(source), options=options))
    if source is None and applyset is not None:
        return _run(client, settings, partial(deleting.delete_set, name=applyset, options=options))
    raise InputError("delete needs either manifests (-f) or --applyset")


def wait(
    source: Input,
    *,
    client: Connection = None,
    namespace: str | None = None,
    timeout: float | None = 300,
    concurrency: int = 32,
    on_event: OnEvent = None,
) -> Report:
    """Waits until the objects in `source` exist and are ready."""
    settings = run_settings(namespace, "applier", timeout, concurrency, on_event)
    return _run(client, settings, partial(waiting.wait, manifests=load(source)))


def status(
    *,
    applyset: str | None = None,
    client: Connection = None,
    namespace: str | None = None,
    all_namespaces: bool = False,
    timeout: float | None = 300,
    concurrency: int = 32,
    on_event: OnEvent = None,
) -> Report:
    """The members of `applyset` with their health or, without it, the parents of the namespace's sets."""
    settings = run_settings(namespace, "applier", timeout, concurrency, on_event)
    if applyset is None:
        return _run(client, settings, partial(listing.list_sets, all_namespaces=all_namespaces))
    require(not all_namespaces, "a set lives in one namespace: use -n with --applyset, not -A")
    return _run(client, settings, partial(listing.list_members, name=applyset))


def drain(
    nodes: str | Iterable[str] = (),
    *,
    client: Connection = None,
    selector: str | None = None,
    pod_selector: str | None = None,
    dry_run: DryRunArgument = False,
    ignore_daemonsets: bool = False,
    delete_emptydir_data: bool = False,
    force: bool = False,
    grace_period: int | None = None,
    delete_after: float | None = None,
    force_after: float | None = None,
    timeout: float | None = 300,
    concurrency: int = 32,
    on_event: OnEvent = None,
) -> Report:
    """Cordons the Nodes, evicts their Pods and waits until those are gone."""
    require(all((limit or 0) >= 0 for limit in (delete_after, force_after)), "a duration cannot be negative")
    if pod_selector is not None:
        parse_selector(pod_selector)
    grace_period = None if grace_period is None or grace_period < 0 else grace_period
    work = partial(
        draining.drain,
        names=node_names(nodes, selector),
        selector=selector,
        pod_selector=pod_selector,
        filters=DrainFilters(ignore_daemonsets, delete_emptydir_data, force),
        ladder=Ladder(evict=True, delete_after=delete_after, force_after=force_after, grace_period=grace_period),
    )
    return _run(client, run_settings(None, "applier", timeout, concurrency, on_event, dry_run), work)


def uncordon(
    nodes: str | Iterable[str] = (),
    *,
    client: Connection = None,
    selector: str | None = None,
    dry_run: DryRunArgument = False,
    timeout: float | None = 300,
    concurrency: int = 32,
    on_event: OnEvent = None,
) -> Report:
    """Lets Pods be scheduled on the Nodes again."""
    work = partial(draining.uncordon, names=node_names(nodes, selector), selector=selector)
    return _run(client, run_settings(None, "applier", timeout, concurrency, on_event, dry_run), work)


def _run(client: Connection, settings: Settings, work: Callable[[Run], None]) -> Report:
    if client is None:
        with connect() as cluster:
            return _run(cluster, settings, work)
    return Run(client.client if isinstance(client, Cluster) else client, settings).execute(work)
