"""The requests that apply one object: take-over, the apply itself, and the test of a conflict."""

from __future__ import annotations

from dataclasses import dataclass

from applier.client.api import Api
from applier.client.retry import is_transient, is_webhook_outage
from applier.client.types import Response
from applier.engine.queue import TooEarly
from applier.engine.subject import ObjectFailed
from applier.errors import ApiError
from applier.model import POD, Json, ObjectRef, Resource, dig, kind_of, maps
from applier.rules import failures, ownership
from applier.rules.desired import pinned, with_metadata
from applier.rules.predict import as_json_patch, predicted

_POD_TEMPLATES = Resource("v1", "PodTemplate", "podtemplates", namespaced=True)
_POD_REFERENCES = ("serviceAccountName", "serviceAccount", "priorityClassName", "runtimeClassName")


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
        patch = [{"op": "add", "path": f"/metadata/{key}", "value": taken["metadata"][key]} for key in paths]
        return _patch(self.api, self.resource, taken, patch)

    def rehearse_take_over(self, body: Json, taken: Json) -> Json:
        """One dry run cannot both move fields and apply. So we merge, and the server defaults and validates."""
        try:
            self.api.rehearsal.apply(self.resource, body, force=True)  # finds mistakes as the real apply would
        except ApiError as error:
            if error.code != 422:  # that one may be about a field that the take-over removes
                raise
        after = _patch(
            self.api.rehearsal, self.resource, taken, as_json_patch(taken, predicted(taken, body, self.api.manager))
        )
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
        probe = with_metadata(body, namespace="default", resourceVersion="1")
        if kind_of(body) == POD and isinstance(body.get("spec"), dict):  # admission would stop it before validation
            probe["spec"] = {key: value for key, value in body["spec"].items() if key not in _POD_REFERENCES}
        try:
            self.api.rehearsal.apply(self.resource, probe, force=True)
        except ApiError as error:
            if failures.is_schema_mistake(error):
                raise

    def delete_for_replacement(self, body: Json, live: Json, why: str) -> None:
        try:
            self._check_pods_of_stateful_set(body)
            # The server validates and admits a new object before it finds the name taken.
            self.api.rehearsal.create(self.resource, body)
        except ApiError as error:
            if is_transient(error) or is_webhook_outage(error):
                raise
            if error.reason != "AlreadyExists":
                refusal = failures.explain(error)
                raise ObjectFailed(
                    f"{why}. It is not replaced, because a dry run of its successor failed: {refusal}"
                ) from None
        ref = ObjectRef.of(live)
        try:
            self.api.delete(self.resource, ref.namespace, ref.name, uid=live["metadata"]["uid"])
        except ApiError as error:
            if error.code != 404:
                raise

    def _check_pods_of_stateful_set(self, body: Json) -> None:
        """Older servers accept a StatefulSet whatever its template says. They do validate a PodTemplate."""
        if kind_of(body) != ("apps", "StatefulSet"):
            return
        spec = dig(body, "spec", "template", "spec", default={})
        claims = [dig(claim, "metadata", "name") for claim in maps(body, "spec", "volumeClaimTemplates")]
        volumes = [volume for volume in maps(spec, "volumes") if volume.get("name") not in claims]
        volumes += [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]
        metadata = {"generateName": "applier-", "namespace": ObjectRef.of(body).namespace}
        try:
            self.api.rehearsal.create(
                _POD_TEMPLATES, {"metadata": metadata, "template": {"spec": {**spec, "volumes": volumes}}}
            )
        except ApiError as error:
            if error.code != 403:
                raise


def _patch(api: Api, resource: Resource, live: Json, patch: list[Json]) -> Json:
    ref = ObjectRef.of(live)
    patched: Json = api.patch(resource, ref.namespace, ref.name, patch)
    return patched


def _conflict(conflicts: list[ownership.Conflict]) -> ObjectFailed:
    return ObjectFailed(ownership.explain_conflicts(conflicts))
