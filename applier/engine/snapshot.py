"""Reads live objects, at a cost that follows the input and not the size of the cluster."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from applier.client.api import Api
from applier.engine.run import Run
from applier.engine.targets import Target
from applier.errors import ApiError, TransportError
from applier.model import CRD, GroupKind, Json, ObjectRef, Resource

Place = tuple[Resource, str]  # a kind in one namespace, or with "" in all of them

_FEW = 8  # up to so many objects of one place are fetched by name


def list_wanted(api: Api, place: Place, names: Collection[str], strangers: int = 3) -> dict[str, Json | None]:
    """What a list can tell about the names, if it gives up after so many `strangers` for each.

    None means absent, and a name that is left out needs a GET.
    """
    try:
        listing = api.listing(*place, at_most=(1 + strangers) * len(names) + 20)
    except ApiError as error:
        if error.code not in (403, 404, 405):
            raise
        return {}
    found: dict[str, Json | None] = dict.fromkeys(names) if listing.complete else {}
    return found | {item["metadata"]["name"]: item for item in listing.items if item["metadata"]["name"] in names}


def read_targets(run: Run, targets: Sequence[Target], known: Iterable[Json] = ()) -> None:
    """Fills in `live`. A target that cannot be read now stays unseen, and its own step meets the error."""
    by_ref = {ObjectRef.of(obj): obj for obj in known}
    places: dict[Place, dict[str, Target]] = {}
    for target in targets:
        # Where the input's CRD adds a version, the object may exist at an older one.
        catalog = run.mapper.catalog
        resource = catalog.exact(target.api_version, target.ref.kind) or catalog.preferred(target.ref.group_kind)
        live = by_ref.get(target.ref)
        if resource is None:
            target.live, target.seen = None, target.resource is not None
        elif live is not None and live["apiVersion"] == resource.api_version:
            target.live, target.seen = live, True
        else:
            target.live, target.seen = None, False
            places.setdefault((resource, target.ref.namespace), {})[target.ref.name] = target

    def list_them(place: Place, wanted: dict[str, Target]) -> None:
        for name, live in list_wanted(run.api, place, wanted).items():
            wanted[name].live, wanted[name].seen = live, True

    def get_it(place: Place, target: Target) -> None:
        target.live, target.seen = run.api.find(*place, target.ref.name), True

    def gets(among: Iterable[Place]) -> list[Callable[[], None]]:
        return [partial(get_it, place, t) for place in among for t in places[place].values() if not t.seen]

    # Other people's CRDs can run to megabytes each.
    listed = dict.fromkeys(p for p, wanted in places.items() if len(wanted) > _FEW and p[0].group_kind != CRD)
    lists: list[Callable[[], None]] = [partial(list_them, place, places[place]) for place in listed]
    run.gather([partial(_if_possible, call) for call in (*lists, *gets(p for p in places if p not in listed))])
    run.gather([partial(_if_possible, call) for call in gets(listed)])
    run.hide_secrets(targets)


def _if_possible(read: Callable[[], None]) -> None:
    try:
        read()
    except (ApiError, TransportError):
        return


@dataclass
class Search:
    """The objects that carry a label, and the kinds for which we could not tell."""

    found: list[tuple[Resource, Json]] = field(default_factory=list)
    forbidden: set[GroupKind] = field(default_factory=set)
    unreachable: set[GroupKind] = field(default_factory=set)

    @property
    def unseen(self) -> frozenset[GroupKind]:
        return frozenset(self.forbidden | self.unreachable)

    @property
    def objects(self) -> list[Json]:
        return [obj for _, obj in self.found]


def search(run: Run, places: Sequence[Place], labels: str, in_full: Collection[Resource] = ()) -> Search:
    """Lists each place by label. Only resources that are `in_full` come with more than their metadata."""

    def look(resource: Resource, namespace: str) -> list[Json] | ApiError:
        try:
            return run.api.listing(resource, namespace, labels=labels, metadata_only=resource not in in_full).items
        except ApiError as error:
            return [] if error.code == 404 else error  # its CRD has just gone

    result = Search()
    for (resource, _), listed in zip(places, run.gather([partial(look, *place) for place in places]), strict=True):
        if isinstance(listed, ApiError):
            (result.forbidden if listed.code == 403 else result.unreachable).add(resource.group_kind)
        else:
            result.found += [(resource, obj) for obj in listed]
    return result


def name_kinds(kinds: Collection[object]) -> str:
    names = sorted(map(str, kinds))
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more kinds" if len(names) > 5 else "")


def places_of(resources: Iterable[Resource], namespaces: Collection[str]) -> list[Place]:
    return [(resource, ns) for resource in resources for ns in (sorted(namespaces) if resource.namespaced else [""])]
