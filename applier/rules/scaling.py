"""Which workloads have an autoscaler, once this run is through."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from msgspec import field
from msgspec.structs import replace

from applier.model import GroupKind, Json, ObjectRef, kind_of, maps
from applier.rules import replicas
from applier.value import Value

AUTOSCALER = GroupKind("autoscaling", "HorizontalPodAutoscaler")

# The autoscalers of each namespace that was asked. None says that we may not list them there.
ListedAutoscalers = Mapping[str, list[Json] | None]


class Scaling(Value, frozen=True):
    by_input: frozenset[ObjectRef]
    superseded: frozenset[ObjectRef]  # The live autoscalers that this run prunes or overwrites.
    by_cluster: Mapping[str, frozenset[ObjectRef] | None] = field(default_factory=dict)

    @classmethod
    def of_input(cls, manifests: Iterable[Json], pruned: Collection[ObjectRef]) -> Scaling:
        ours = [manifest for manifest in manifests if kind_of(manifest) in (AUTOSCALER, replicas.SCALED_OBJECT)]
        return cls(frozenset(map(replicas.scale_target, ours)), frozenset([*pruned, *map(ObjectRef.of, ours)]))

    def knowing(self, listed: ListedAutoscalers) -> Scaling:
        def targets(found: list[Json]) -> frozenset[ObjectRef]:
            return frozenset(replicas.scale_target(a) for a in found if self.superseded.isdisjoint(self._makers(a)))

        learnt = {namespace: None if found is None else targets(found) for namespace, found in listed.items()}
        return replace(self, by_cluster={**self.by_cluster, **learnt})

    def _makers(self, autoscaler: Json) -> list[ObjectRef]:
        """The autoscaler itself, and the ScaledObject for which KEDA made it."""
        ref, owners = ObjectRef.of(autoscaler), maps(autoscaler, "metadata", "ownerReferences")
        return [ref, *(ObjectRef(*kind_of(owner), ref.namespace, owner["name"]) for owner in owners)]

    def covers(self, ref: ObjectRef, live: Json) -> bool:
        scaled = self.by_cluster.get(ref.namespace, ())
        return ref in self.by_input or (replicas.scaled_by_controller(live) if scaled is None else ref in scaled)
