"""Checks the verbs' arguments, before any request. Messages use the command's flags, which have the same names."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Literal

from applier.engine.prune import PruneOptions
from applier.engine.run import DryRun, Settings
from applier.errors import InputError
from applier.model import Event, GroupKind
from applier.rules.record import parent_ref
from applier.rules.selector import parse_selector

OnEvent = Callable[[Event], None] | None
DryRunArgument = bool | Literal["server", "client"]


def run_settings(
    namespace: str | None,
    manager: str,
    timeout: float | None,
    concurrency: int,
    on_event: OnEvent,
    dry_run: DryRunArgument = False,
) -> Settings:
    modes: dict[object, DryRun] = {False: None, True: "server", "server": "server", "client": "client"}
    require(dry_run in modes, f"dry_run is True, False, 'server' or 'client', not {dry_run!r}")
    is_name = namespace is None or re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", namespace)
    require(bool(is_name), f"{namespace!r} cannot be the name of a namespace")
    require(0 < len(manager) <= 128 and manager.isprintable(), f"{manager!r} cannot be the name of a field manager")
    require(1 <= concurrency <= 256, "--concurrency is between 1 and 256")
    require(timeout is None or timeout >= 0, "--timeout cannot be negative")
    return Settings(
        namespace=namespace,
        field_manager=manager,
        timeout=timeout,
        concurrency=concurrency,
        on_event=on_event,
        dry_run=modes[dry_run],
    )


def prune_options(
    applyset: str | None,
    selector: str | None,
    prune: bool,
    allowlist: Iterable[str],
    all_namespaces: bool,
    max_prune: int | None,
    force_cascade: bool,
) -> PruneOptions | None:
    require(applyset is None or selector is None, "use either --applyset or -l, not both")
    if applyset is not None:
        parent_ref(applyset, "")
    if selector is not None:
        parse_selector(selector)
    if not prune:
        return None
    require(
        applyset is not None or selector is not None,
        "--prune needs to know which objects are yours. Name a set, or give a label:\n"
        "  applier apply -f dir/ --prune --applyset NAME\n"
        "  applier apply -f dir/ --prune -l app=NAME",
    )
    require(max_prune is None or max_prune >= 0, "--max-prune cannot be negative")
    kinds = set()
    for entry in strings(allowlist):
        require(
            entry.count("/") == 2, f"--prune-allowlist takes GROUP/VERSION/KIND, such as core/v1/Secret, not {entry!r}"
        )
        group, _, kind = entry.split("/")
        kinds.add(GroupKind("" if group == "core" else group, kind))
    return PruneOptions(
        allowlist=kinds, all_namespaces=all_namespaces, max_prune=max_prune, force_cascade=force_cascade
    )


def node_names(nodes: str | Iterable[str], selector: str | None) -> tuple[str, ...]:
    names = strings(nodes)
    require(bool(names) == (selector is None), "name the Nodes, or select them with -l")
    if selector is not None:
        parse_selector(selector)
    return names


def strings(values: str | Iterable[str]) -> tuple[str, ...]:
    return (values,) if isinstance(values, str) else tuple(values)


def require(condition: bool, message: str) -> None:
    if not condition:
        raise InputError(message)
