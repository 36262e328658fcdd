"""Places the input in the cluster: each object's resource, namespace and dependencies, checked before any write."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from applier.engine.run import Run
from applier.engine.subject import Subject
from applier.errors import InputError, Problem
from applier.manifests import unique
from applier.model import (
    CRD,
    NAMESPACE,
    GroupKind,
    Json,
    Manifest,
    Manifests,
    ObjectRef,
    Resource,
    is_terminating,
    kind_of,
)
from applier.rules import crds, ordering
from applier.rules.selector import parse_selector


@dataclass(eq=False, repr=False)
class Target(Subject):
    """An object of the input."""

    seen: bool = False  # whether `live` comes from the server; if so, None means that the object is not there
    its_namespace: Target | None = None  # where the input has them
    its_crd: Target | None = None
    depends_on: list[Target] = field(default_factory=list)

    @property
    def is_new(self) -> bool:
        return self.seen and (self.live is None or is_terminating(self.live))

    def map_to(self, resource: Resource, namespace: str) -> None:
        self.resource, self.manifest = resource, _scoped(self.manifest, resource.namespaced, namespace)
        self.ref = ObjectRef.of(self.manifest)


def place(run: Run, manifests: Manifests) -> list[Target]:
    """The input's objects, in the order of the report."""
    for warning in manifests.warnings:
        run.warn(warning)
    definitions = {crds.defined_kind(body): body for body in manifests if kind_of(body) == CRD}
    served = {
        gvk: _resource(run, *gvk, definitions.get(kind_of(bodies[0]))) for gvk, bodies in manifests.by_gvk().items()
    }

    def scoped(item: Manifest) -> Manifest:
        kind = kind_of(item.body)
        if resource := served[item.body["apiVersion"], kind.kind] or run.mapper.catalog.preferred(kind):
            namespaced = resource.namespaced
        else:
            namespaced = crds.is_namespaced(definitions.get(kind, {}))
        return Manifest(_scoped(item.body, namespaced, run.namespace), item.source)

    items, problems = unique(map(scoped, manifests._items), lambda item: ObjectRef.of(item.body))
    if problems:
        raise InputError(problems)
    targets = [
        Target(ObjectRef.of(body), body["apiVersion"], served[body["apiVersion"], body["kind"]], source, body)
        for body, source in ((item.body, item.source) for item in items)
    ]
    run.hide_secrets(targets)
    return sorted(targets, key=lambda target: (ordering.stage(target.ref), target.ref))


def selected(run: Run, everything: list[Target], selector: str | None) -> list[Target]:
    if selector is None:
        return everything
    matches = parse_selector(selector)
    targets = [target for target in everything if matches(target.manifest)]
    if not targets:
        raise InputError(f"none of the {len(everything)} objects matches -l {selector}")
    if left_out := len(everything) - len(targets):
        run.warn(f"-l {selector} leaves out {left_out} of the {len(everything)} objects")
    return targets


def link(targets: Sequence[Target], everything: Sequence[Target]) -> None:
    """Connects each target with those that it needs. `everything` also has the objects that a selector left out."""
    by_ref = {target.ref: target for target in targets}
    known = {target.ref for target in everything}
    definitions: dict[GroupKind, Target] = {
        crds.defined_kind(t.manifest): t for t in targets if t.ref.group_kind == CRD
    }
    problems = []
    for target in targets:
        target.its_namespace = by_ref.get(ObjectRef(*NAMESPACE, "", target.ref.namespace))
        target.its_crd = definitions.get(target.ref.group_kind)
        refs, malformed = ordering.depends_on(target.manifest)
        target.depends_on = [by_ref[ref] for ref in refs if ref in by_ref]
        mistakes = [
            f"{item!r} is neither GROUP/KIND/NAME nor GROUP/namespaces/NAMESPACE/KIND/NAME" for item in malformed
        ]
        mistakes += [_unknown(ref, known) for ref in refs if ref not in known]
        problems += [Problem(target.source, f"{ordering.DEPENDS_ON}: {mistake}") for mistake in mistakes]
    if any(target.depends_on for target in targets):
        needs = {t.ref: [o.ref for o in (t.its_namespace, t.its_crd, *t.depends_on) if o] for t in targets}
        if cycle := ordering.find_cycle(needs):
            chain = " needs ".join(map(str, cycle))
            problems.append(Problem(by_ref[cycle[0]].source, f"{ordering.DEPENDS_ON} forms a cycle: {chain}"))
    if problems:
        raise InputError(problems)


def _unknown(ref: ObjectRef, known: set[ObjectRef]) -> str:
    near = next((other for other in known if (other.kind, other.name) == (ref.kind, ref.name)), None)
    hint = f" Did you mean {ordering.as_dependency(near)}?" if near else ""
    return f"{ordering.as_dependency(ref)} is not in the input.{hint}"


def _resource(run: Run, api_version: str, kind: str, definition: Json | None) -> Resource | None:
    return run.mapper.catalog.exact(api_version, kind) or (
        crds.defined_resource(definition, api_version) if definition else None
    )


def _scoped(body: Json, namespaced: bool, default: str) -> Json:
    metadata = dict(body["metadata"])
    if namespaced:
        metadata.setdefault("namespace", default)
    else:
        metadata.pop("namespace", None)
    return {**body, "metadata": metadata}
