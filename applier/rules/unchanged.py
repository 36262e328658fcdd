"""The proof that applying an object would change nothing. In any doubt the answer is no."""

from __future__ import annotations

from typing import Any

from applier.model import DIGEST, Json, dig
from applier.rules import fields
from applier.rules.values import Comparison, identical


def same_digest(body: Json, live: Json) -> bool:
    return bool(dig(body, "metadata", "annotations", DIGEST) == dig(live, "metadata", "annotations", DIGEST))


def proven_unchanged(body: Json, live: Json, manager: str) -> bool:
    """We last applied this very body, we still own exactly its fields, and they still have its values.

    Whoever edits, extends or removes a field takes it from our entry. So what a live value has beyond ours
    can only be a default.
    """
    entry = fields.our_entry(live, manager)
    if entry is None or entry.get("apiVersion") != body["apiVersion"] or not same_digest(body, live):
        return False
    content = {key: value for key, value in body.items() if key not in ("apiVersion", "kind", "metadata")}
    unowned = ("name", "namespace", "resourceVersion")
    if metadata := {key: value for key, value in body["metadata"].items() if key not in unowned}:
        content["metadata"] = metadata
    return _holds(content, live, entry.get("fieldsV1") or {".": {}}, "", "", Comparison.of(body, any_extra=True))


def changes_nothing(live: Json, rehearsed: Json, manager: str) -> bool:
    """Whether a dry run left the object, and our share of it, as they are."""

    def content(obj: Json) -> Json:
        metadata = {**obj["metadata"], "managedFields": fields.owned(obj, manager), "resourceVersion": None}
        return {**obj, "metadata": metadata, "status": None}

    return identical(content(live), content(rehearsed))


def _holds(wanted: Any, live: Any, owned: fields.Fields, key: str, parent: str, compare: Comparison) -> bool:
    if not owned:
        return compare.same(wanted, live, key, parent)
    if isinstance(wanted, dict):
        return isinstance(live, dict) and _map_holds(wanted, live, owned, key, compare)
    ours, theirs = fields.parts(wanted, owned), fields.parts(live, owned)
    if ours is None or theirs is None:
        return not fields.has_children(owned) and compare.same(wanted, live, key, parent)
    if ours.keys() != owned.keys() - {"."} or [step for step in theirs if step in ours] != list(ours):
        return False  # the order matters, because reordering takes no ownership
    return all(_holds(item, theirs[step], owned[step], key, parent, compare) for step, item in ours.items())


def _map_holds(wanted: Json, live: Json, owned: fields.Fields, key: str, compare: Comparison) -> bool:
    """A no-change run spends much of its time here, so this does without `fields.parts`."""
    unmatched = len(owned) - ("." in owned)
    for name, value in wanted.items():
        below, current = owned.get("f:" + name), live.get(name)
        if below is None:
            if not (compare.built_in and value in (None, []) and current is None):  # these own nothing
                return False
            continue
        unmatched -= 1
        is_same_text = isinstance(value, str) and value == current and not below
        if not is_same_text and not _holds(value, current, below, name, key, compare):
            return False
    return not unmatched
