"""The guard on deleting a Namespace or a CRD, which takes everything in it along."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

from applier.client.retry import is_transient
from applier.engine.run import Run
from applier.engine.subject import ObjectFailed
from applier.errors import ApiError
from applier.model import NAMESPACE, Json, ObjectRef, Resource, kind_of
from applier.rules import crds
from applier.rules.prunable import TRANSIENT_KINDS, lost_in_cascade

_WAY_OUT = "Pass --force-cascade to delete it with all that it holds."


def check_cascade(
    run: Run, container: Json, doomed: Collection[Json], staying: Collection[ObjectRef], *, forced: bool
) -> None:
    ref = ObjectRef.of(container)
    if kind_of(container) == NAMESPACE:
        ours = [other for other in staying if other.namespace == ref.name]
    else:
        ours = [other for other in staying if other.group_kind == crds.defined_kind(container)]
    if ours:  # even when forced: the run would report them as applied, and destroy them
        raise ObjectFailed(f"it holds {_counted(ours, 'of the input')}. Put it back into the input, or drop them too.")
    if not forced and (lost := lost_in_cascade(ref, _contents(run, container), doomed)):
        raise ObjectFailed(f"it holds {_counted(lost, 'that would be lost')}. {_WAY_OUT}")


def _counted(refs: list[ObjectRef], which: str) -> str:
    kinds = ", ".join(f"{count} {kind}" for kind, count in sorted(Counter(ref.kind for ref in refs).items()))
    return f"{len(refs)} object{'s' * (len(refs) > 1)} {which} ({kinds}), such as {min(refs)}"


def _contents(run: Run, container: Json) -> list[Json]:
    catalog = run.mapper.catalog
    if kind_of(container) == NAMESPACE:
        if catalog.unavailable:
            raise _blind(f"the API {', '.join(sorted(catalog.unavailable))} does not answer")
        resources = [r for r in catalog.deletable() if r.namespaced and r.group_kind not in TRANSIENT_KINDS]
        return [obj for resource in resources for obj in _list(run, resource, container["metadata"]["name"])]
    served = catalog.preferred(crds.defined_kind(container))
    if served is None and crds.was_established(container):
        raise _blind("none of its versions is served")
    return _list(run, served, "") if served else []


def _list(run: Run, resource: Resource, namespace: str) -> list[Json]:
    try:
        return run.api.listing(resource, namespace, metadata_only=True).items
    except ApiError as error:
        if error.code == 404:  # its CRD has just gone
            return []
        if is_transient(error):
            raise
        raise _blind(str(error)) from None


def _blind(reason: str) -> ObjectFailed:
    return ObjectFailed(f"cannot tell what it holds: {reason}. {_WAY_OUT}")
