"""What an apply would make of a live object, for the previews that the server cannot give."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from applier.model import LAST_APPLIED, Json, dig
from applier.rules import fields
from applier.rules.values import Comparison


def predicted(live: Json, body: Json, manager: str, *, keep_defaults: bool = False) -> Json:
    """Drops what only we own and no longer want, then lays the body over the rest. Nothing is defaulted.

    Client-side kubectl owns an object's defaults too. `keep_defaults` leaves those, as the server would refill them.
    """
    ours, theirs = fields.owned(live, manager), fields.owned_by_others(live, manager)
    hint = fields.union([ours, theirs, fields.IDENTITY])
    wanted = fields.fields_of(body, hint)
    if keep_defaults and (last_applied := _last_applied(live)):
        wanted = _with_defaults(wanted, ours, fields.fields_of(last_applied, hint))
    remaining = fields.without(live, ours, keep=fields.union([theirs, wanted]))
    merged: Json = _overlay(remaining, body, hint, "", "", Comparison.of(body, any_extra=False))
    return merged


def as_json_patch(live: Json, wanted: Json) -> list[Json]:
    """A patch that turns `live` into `wanted`. It carries the resourceVersion, so it fails on a newer object."""
    removals = [{"op": "remove", "path": _pointer(key)} for key in live if key not in wanted]
    return removals + [{"op": "add", "path": _pointer(key), "value": value} for key, value in wanted.items()]


def _last_applied(live: Json) -> Json:
    with suppress(ValueError, TypeError, RecursionError):
        applied = dict(json.loads(dig(live, "metadata", "annotations", LAST_APPLIED)))
        return {**applied, "data": {**(applied.get("data") or {}), **(applied.get("stringData") or {})}}
    return {}


def _with_defaults(wanted: fields.Fields, owned: fields.Fields, applied: fields.Fields) -> fields.Fields:
    """Adds what is owned although it was never in a manifest, wherever its parent stays."""
    defaults = {step: below for step, below in owned.items() if step not in applied}
    staying = {
        step: _with_defaults(below, owned.get(step, {}), applied.get(step, {})) for step, below in wanted.items()
    }
    return defaults | staying


def _pointer(key: str) -> str:
    return "/" + key.replace("~", "~0").replace("/", "~1")


def _overlay(live: Any, wanted: Any, hint: fields.Fields | None, key: str, parent: str, compare: Comparison) -> Any:
    old, new = fields.parts(live, hint), fields.parts(wanted, hint)
    if old is None or new is None or type(live) is not type(wanted):
        is_default = wanted is None and hint is None  # a null leaves it, as the server would fill it in again
        return live if is_default or compare.same(wanted, live, key, parent) else wanted
    in_order = isinstance(live, dict) or [step for step in old if step in new] == list(new)
    merged = {**old} if in_order else {**new, **old}
    for step, part in new.items():
        merged[step] = _overlay(old.get(step), part, (hint or {}).get(step), step[2:], key, compare)
        if merged[step] is None and old.get(step, "absent") is not None:
            del merged[step]
    return fields.assemble(live, merged)
