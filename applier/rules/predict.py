"""What an apply would make of a live object, for the previews that the server cannot give."""

from __future__ import annotations

from typing import Any

from applier.model import Json
from applier.rules import fields
from applier.rules.values import Comparison


def predicted(live: Json, body: Json, manager: str) -> Json:
    """Drops what only we own and no longer want, then lays the body over the rest. Nothing is defaulted."""
    ours, theirs = fields.owned(live, manager), fields.owned_by_others(live, manager)
    hint = fields.union([ours, theirs, fields.IDENTITY])
    remaining = fields.without(live, ours, keep=fields.union([theirs, fields.fields_of(body, hint)]))
    merged: Json = _overlay(remaining, body, hint, "", "", Comparison.of(body, any_extra=False))
    return merged


def as_json_patch(live: Json, wanted: Json) -> list[Json]:
    """A patch that turns `live` into `wanted`. It carries the resourceVersion, so it fails on a newer object."""
    removals = [{"op": "remove", "path": _pointer(key)} for key in live if key not in wanted]
    return removals + [{"op": "add", "path": _pointer(key), "value": value} for key, value in wanted.items()]


def _pointer(key: str) -> str:
    return "/" + key.replace("~", "~0").replace("/", "~1")


def _overlay(live: Any, wanted: Any, hint: fields.Fields | None, key: str, parent: str, compare: Comparison) -> Any:
    old, new = fields.parts(live, hint), fields.parts(wanted, hint)
    if old is None or new is None or type(live) is not type(wanted):
        return live if wanted is None or compare.same(wanted, live, key, parent) else wanted
    in_order = isinstance(live, dict) or [step for step in old if step in new] == list(new)
    merged = {**old} if in_order else {**new, **old}
    for step, part in new.items():
        merged[step] = _overlay(old.get(step), part, (hint or {}).get(step), step[2:], key, compare)
        if merged[step] is None and step not in old:
            del merged[step]
    return fields.assemble(live, merged)
