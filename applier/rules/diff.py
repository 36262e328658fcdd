"""A diff in the shape of the YAML: each change under the keys that lead to it.

Every line starts with `+`, `-` or a space. The walk follows the structure, so its cost follows the objects' size.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any

from applier.model import Json
from applier.rules.values import identical

_ABSENT: Any = object()
_CONTEXT_LINES = 2
_PLAIN = re.compile(r"([A-Za-z/_*]|--?\w|\d+[A-Za-z%]+$)[\w ./:@=,+*()%-]*(?<![ :])")
_NOT_TEXT = re.compile(r"y|n|yes|no|on|off|true|false|null|-?(\d+|0x[\da-f]+)|.*: .*", re.IGNORECASE)


def render_diff(before: Json, after: Json) -> str:
    return "\n".join(_map(before, after, ""))


def _map(before: Json, after: Json, indent: str) -> Iterator[str]:
    for key in {**before, **after}:
        yield from _entry(f"{_scalar(key)}:", before.get(key, _ABSENT), after.get(key, _ABSENT), indent)


def _entry(label: str, before: Any, after: Any, indent: str) -> Iterator[str]:
    if identical(before, after):
        return
    inner = indent + "  "
    if isinstance(before, dict) and isinstance(after, dict):
        yield f"  {indent}{label}"
        yield from _map(before, after, inner)
    elif isinstance(before, list) and isinstance(after, list):
        yield f"  {indent}{label}"
        yield from _list(before, after, inner)
    elif isinstance(before, str) and isinstance(after, str) and "\n" in before + after:
        yield f"  {indent}{label} |"
        yield from _text(before, after, inner)
    else:
        for sign, value in (("-", before), ("+", after)):
            if value is not _ABSENT:
                yield from (f"{sign} {indent}{line}" for line in _yaml(label, value))


def _list(before: list[Any], after: list[Any], indent: str) -> Iterator[str]:
    old_keys, new_keys = (
        [_name(item) or json.dumps(item, sort_keys=True) for item in items] for items in (before, after)
    )
    for _, old_from, old_to, new_from, new_to in SequenceMatcher(None, old_keys, new_keys).get_opcodes():
        pairs = zip_longest(before[old_from:old_to], after[new_from:new_to], fillvalue=_ABSENT)
        for index, (old, new) in enumerate(pairs, new_from):
            if _name(old) == _name(new):
                both_maps = isinstance(old, dict) and isinstance(new, dict)
                label = f"- {_name(old) or f'# item {index}'}" if both_maps else "-"
                yield from _entry(label, old, new, indent)
            else:
                yield from _entry("-", old, _ABSENT, indent)
                yield from _entry("-", _ABSENT, new, indent)


def _name(item: Any) -> str | None:
    return f"name: {_scalar(item['name'])}" if isinstance(item, dict) and "name" in item else None


def _text(before: str, after: str, indent: str) -> Iterator[str]:
    # A final newline shows as an empty line only where it is the difference.
    if before.endswith("\n") and after.endswith("\n"):
        before, after = before[:-1], after[:-1]
    old, new = before.split("\n"), after.split("\n")
    for hunk in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT_LINES):
        if hunk[0][1]:
            yield f"  {indent}... line {hunk[0][3] + 1}"
        for tag, old_from, old_to, new_from, new_to in hunk:
            yield from (f"{' ' if tag == 'equal' else '-'} {indent}{line}" for line in old[old_from:old_to])
            if tag != "equal":
                yield from (f"+ {indent}{line}" for line in new[new_from:new_to])


def _yaml(label: str, value: Any) -> list[str]:
    if isinstance(value, dict) and value:
        lines = [line for key, part in value.items() for line in _yaml(f"{_scalar(key)}:", part)]
    elif isinstance(value, list) and value:
        lines = [line for item in value for line in _yaml("-", item)]
    elif isinstance(value, str) and "\n" in value:
        return [f"{label} |", *(f"  {line}" for line in value.removesuffix("\n").split("\n"))]
    else:
        return [f"{label} {_scalar(value)}"]
    head, rest = (f"- {lines[0]}", lines[1:]) if label == "-" else (label, lines)
    return [head, *(f"  {line}" for line in rest)]


def _scalar(value: Any) -> str:
    is_plain = isinstance(value, str) and _PLAIN.fullmatch(value) and not _NOT_TEXT.fullmatch(value)
    return str(value) if is_plain else json.dumps(value, ensure_ascii=False)
