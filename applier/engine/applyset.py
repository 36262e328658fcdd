"""A set in the cluster: its parent's record, and its members.

The record is how members are found again. So it grows before the first write, and shrinks only after the deletes.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from applier.engine.lock import Lock
from applier.engine.run import Run
from applier.engine.snapshot import Search, places_of, search
from applier.errors import ApiError, RunStopped
from applier.model import NAMESPACE, PART_OF, GroupKind, Json, ObjectRef, Resource, dig, is_terminating
from applier.rules import record
from applier.rules.desired import set_of
from applier.rules.failures import explain_for_set
from applier.rules.record import Record

T = TypeVar("T")


class ApplySet:
    def __init__(self, run: Run, name: str, *, adopt: bool = False) -> None:
        self.parent = record.parent_ref(name, run.namespace)
        self.home = ObjectRef(*NAMESPACE, "", run.namespace)
        self.id = record.set_id(self.parent)
        self.lock = Lock(run, self.parent)
        self.live: Json | None = None
        self.record = Record()
        self._run, self._adopt = run, adopt
        self._resource = run.mapper.resolve(f"v1/{self.parent.kind}")
        self._api = replace(run.api, manager=record.MANAGER)

    def plan_under_lock(
        self, plan: Callable[[], T], writes: Callable[[T], bool], prepare: Callable[[T], bool] = lambda plan: False
    ) -> T:
        """A plan that writes comes back with the lock held, and no other run has outdated it.

        `prepare` runs just before the lock is taken, and returns whether it changed the cluster.
        """
        if not self._run.dry_run:
            self.lock.queue_if_held()
        self.read()
        planned = plan()
        if self._run.dry_run or self.lock.is_ours or not writes(planned):
            return planned
        prepared = prepare(planned)
        if self.lock.acquire() and not prepared:
            return planned
        self.read()
        return plan()

    def read(self) -> None:
        parent = self.parent
        try:
            self.live = self._run.call(partial(self._api.find, self._resource, parent.namespace, parent.name))
        except ApiError as error:
            hint = (
                " A new set can keep it in a ConfigMap instead: --applyset configmaps/NAME."
                if parent.kind == "Secret"
                else ""
            )
            raise RunStopped(f"cannot read the set's record: {error}.{hint}") from None
        if self.live is not None:
            if dig(self.live, "metadata", "labels", record.ID) != self.id:
                raise RunStopped(f"{parent} exists and is not the record of a set. Give the set another name.")
            if self._is_foreign() and not self._adopt:
                raise RunStopped(
                    f"the set {parent.name} belongs to {record.tool_of(self.live)}. Pass --adopt to take it over."
                )
        self.record = Record.stored_on(self.live)

    def members(self, in_full: Collection[Resource] = ()) -> Search:
        """Everything with the set's label, ours or not. A kind that is no longer served has no objects."""
        catalog = self._run.mapper.catalog
        wanted = {
            resource.group_kind: resource for resource in in_full if catalog.exact(resource.api_version, resource.kind)
        }
        served = {kind: wanted.get(kind) or self._served(kind) for kind in sorted(self.record.kinds)}
        places = places_of(filter(None, served.values()), {self.parent.namespace, *self.record.namespaces})
        members = search(self._run, places, f"{PART_OF}={self.id}", in_full)
        # Some aggregated APIs ignore selectors.
        members.found = [(resource, obj) for resource, obj in members.found if set_of(obj) == self.id]
        members.unreachable |= {
            kind for kind, resource in served.items() if not resource and catalog.is_unavailable(kind.group)
        }
        return members

    def covers(self, refs: Iterable[ObjectRef]) -> bool:
        return self.is_stored(self.record.plus(Record.covering(refs, self.parent)))

    def is_stored(self, wanted: Record) -> bool:
        return self.live is not None and wanted == self.record and not self._is_foreign()

    def grow(self, refs: Iterable[ObjectRef]) -> None:
        self.store(self.record.plus(Record.covering(refs, self.parent)))

    def store(self, wanted: Record) -> None:
        if self.is_stored(wanted) or self._run.dry_run == "client":
            return
        try:
            reply = self._run.call(partial(self._api.apply, self._resource, wanted.as_parent(self.parent), force=True))
        except ApiError as error:
            raise RunStopped(explain_for_set(error, f"cannot write the set's record, {self.parent}")) from None
        if is_terminating(reply.data):
            raise RunStopped(f"the set's record, {self.parent}, is being deleted")
        self.live, self.record = reply.data, wanted

    def delete_parent(self) -> None:
        assert self.live is not None
        if self.live.get("data"):
            self._run.warn(f"{self.parent} holds data that applier did not put there, so it stays")
            return
        delete = partial(
            self._api.delete, self._resource, self.parent.namespace, self.parent.name, uid=self.live["metadata"]["uid"]
        )
        try:
            self._run.call(delete)
        except ApiError as error:
            if error.code != 404:
                raise

    def _is_foreign(self) -> bool:
        return self.live is not None and record.tool_of(self.live) != "applier"

    def _served(self, kind: GroupKind) -> Resource | None:
        catalog = self._run.mapper.catalog
        # The first kubectl releases with sets recorded plurals.
        by_plural = (served[0] for known, served in catalog.versions.items() if (known.group, served[0].plural) == kind)
        return catalog.preferred(kind) or next(by_plural, None)
