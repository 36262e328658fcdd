"""The requests that apply one object: take-over, the apply itself, and the test of a conflict."""

from __future__ import annotations

from dataclasses import dataclass

from applier.client.api import Api
from applier.client.types import Response
from applier.engine.queue import TooEarly
from applier.engine.subject import ObjectFailed
from applier.errors import ApiError
from applier.model import Json, ObjectRef, Resource
from applier.rules import failures, ownership
from applier.rules.desired import pinned, with_metadata
from applier.rules.predict import as_json_patch, predicted


@dataclass(frozen=True)
class Writer:
    api: Api
    resource: Resource
    force: bool

    def apply(self, body: Json, live: Json | None, *, readable: bool) -> Response:
        try:
            return self.api.apply(self.resource, body, force=self.force)
        except ApiError as error:
            reported = ownership.reported_conflicts(error)
            if not reported:
                raise
        if live is None:
            raise TooEarly("someone else has just created it") if readable else _conflict(reported)
        try:
            forced = self.api.rehearsal.apply(self.resource, pinned(body, live), force=True)
        except ApiError as error:
            if failures.immutable_fields(error):  # a replacement must not be a way around a conflict
                raise _conflict(reported) from None
            raise
        if real := ownership.real_conflicts(live, forced.data, self.api.manager, reported):
            raise _conflict(real)
        return forced if self.api.dry_run else self.api.apply(self.resource, pinned(body, live), force=True)

    def take_over(self, taken: Json) -> Json:
        """Stores the managedFields of `taken`, unless the object has changed since it was read."""
        paths = ("managedFields", "resourceVersion")
        return self._patch(
            taken, [{"op": "add", "path": f"/metadata/{key}", "value": taken["metadata"][key]} for key in paths]
        )

    def rehearse_take_over(self, body: Json, taken: Json) -> Json:
        """One dry run cannot both move fields and apply. So we merge, and the server defaults and validates."""
        try:
            self.api.rehearsal.apply(self.resource, body, force=True)  # finds mistakes as the real apply would
        except ApiError as error:
            if error.code != 422:  # that one may be about a field that the take-over removes
                raise
        after = self._patch(taken, as_json_patch(taken, predicted(taken, body, self.api.manager)))
        if not self.force and (real := ownership.real_conflicts(taken, after, self.api.manager, [])):
            raise _conflict(real)
        return after

    def predict(self, body: Json, live: Json) -> Json:
        after = predicted(live, body, self.api.manager, keep_defaults=True)
        if not self.force and (conflicts := ownership.predicted_conflicts(live, after, self.api.manager)):
            raise _conflict(conflicts)
        return after

    def check_elsewhere(self, body: Json) -> None:
        """Catches mistakes in an object whose namespace does not exist yet, by a dry run in one that does."""
        # This resourceVersion fails on any namesake there, and is ignored if there is none.
        try:
            self.api.rehearsal.apply(
                self.resource, with_metadata(body, namespace="default", resourceVersion="1"), force=True
            )
        except ApiError as error:
            if failures.is_schema_mistake(error):
                raise

    def delete_for_replacement(self, body: Json, live: Json) -> None:
        try:
            # The server validates and admits a new object before it finds the name taken.
            self.api.rehearsal.create(self.resource, body)
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
        ref = ObjectRef.of(live)
        try:
            self.api.delete(self.resource, ref.namespace, ref.name, uid=live["metadata"]["uid"])
        except ApiError as error:
            if error.code != 404:
                raise

    def _patch(self, live: Json, patch: list[Json]) -> Json:
        ref = ObjectRef.of(live)
        patched: Json = self.api.patch(self.resource, ref.namespace, ref.name, patch)
        return patched


def _conflict(conflicts: list[ownership.Conflict]) -> ObjectFailed:
    return ObjectFailed(ownership.explain_conflicts(conflicts))
