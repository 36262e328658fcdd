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


def check_cascade(run: Run, container: Json, doomed: Collection[Json], staying: Collection[ObjectRef]) -> None:
    ref, catalog = ObjectRef.of(container), run.mapper.catalog
    if kind_of(container) == NAMESPACE:
        if catalog.unavailable:
            raise _blind(f"the API {', '.join(sorted(catalog.unavailable))} does not answer")
        resources = [r for r in catalog.deletable() if r.namespaced and r.group_kind not in TRANSIENT_KINDS]
        contents = [obj for resource in resources for obj in _list(run, resource, ref.name)]
        ours = [other for other in staying if other.namespace == ref.name]
    else:
        kind = crds.defined_kind(container)
        served = catalog.preferred(kind)
        if served is None and crds.was_established(container):
            raise _blind("none of its versions is served")
        contents = _list(run, served, "") if served else []
        ours = [other for other in staying if other.group_kind == kind]
    if lost := sorted({*ours, *lost_in_cascade(ref, contents, doomed)}):
        kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(other.kind for other in lost).items())
        count = "1 object that is" if len(lost) == 1 else f"{len(lost)} objects that are"
        raise ObjectFailed(f"it holds {count} not being deleted ({kinds}), such as {lost[0]}. {_WAY_OUT}")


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
