"""Which workloads a HorizontalPodAutoscaler scales. A namespace is asked only when a replica count is at stake."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from applier.engine.run import Run
from applier.engine.targets import Target
from applier.errors import ApiError
from applier.model import GroupKind, Json, ObjectRef
from applier.rules.replicas import scale_target, scaled_by_controller

_AUTOSCALER = GroupKind("autoscaling", "HorizontalPodAutoscaler")


class Autoscalers:
    def __init__(self, run: Run, targets: Sequence[Target], pruned: Collection[ObjectRef]) -> None:
        ours = [target for target in targets if target.ref.group_kind == _AUTOSCALER]
        self._run = run
        self._from_input = {scale_target(target.manifest) for target in ours}
        self._superseded = {*pruned, *(target.ref for target in ours)}
        self._from_cluster: dict[str, set[ObjectRef] | None] = {}

    def scale(self, live: Json) -> bool:
        ref = ObjectRef.of(live)
        if ref in self._from_input:
            return True
        scaled = self.in_namespace(ref.namespace)
        return scaled_by_controller(live) if scaled is None else ref in scaled

    def in_namespace(self, namespace: str) -> set[ObjectRef] | None:
        """None if we may not look."""
        if namespace not in self._from_cluster:
            resource = self._run.mapper.catalog.preferred(_AUTOSCALER)
            try:
                found = self._run.api.listing(resource, namespace).items if resource and namespace else []
                self._from_cluster[namespace] = {
                    scale_target(a) for a in found if ObjectRef.of(a) not in self._superseded
                }
            except ApiError as error:
                if error.code != 403:
                    raise
                self._from_cluster[namespace] = None
        return self._from_cluster[namespace]
