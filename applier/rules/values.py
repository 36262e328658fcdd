"""Whether a live value is the one in a manifest, allowing for what the server does to values it stores."""

from __future__ import annotations

import re
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any

from applier.model import Json, group_of

# Groups with a dot are custom, but for these.
_BUILT_IN_DOMAIN = re.compile(
    r"(admissionregistration|apiextensions|apiregistration|certificates|coordination|discovery|events"
    r"|flowcontrol\.apiserver|networking|node|rbac\.authorization|resource|scheduling|storage)\.k8s\.io"
)
_QUANTITY_MAPS = {"limits", "requests", "hard", "capacity", "podFixed", "default", "defaultRequest", "max", "min"}
_QUANTITY_FIELDS = {"sizeLimit", "averageValue", "divisor"}
_QUANTITY = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,2})?)([numkMGTPE]|[KMGTPE]i)?", re.ASCII)
_SUFFIXES = {
    **{suffix: Decimal(1000) ** power for power, suffix in enumerate(["n", "u", "m", None, *"kMGTPE"], -3)},
    **{f"{letter}i": Decimal(1024) ** power for power, letter in enumerate("KMGTPE", 1)},
}
# What the server adds inside the atomic values of built-in kinds.
_USUAL_DEFAULTS: dict[str, list[Any]] = {
    "apiVersion": ["v1"],
    "apiGroup": ["", "rbac.authorization.k8s.io"],
    "kind": ["PersistentVolumeClaim"],
    "protocol": ["TCP"],
    "volumeMode": ["Filesystem"],
    "status": [{"phase": "Pending"}],
    "scope": ["*"],
    "divisor": ["0"],
}


@lru_cache(maxsize=1024)
def is_built_in(api_version: str) -> bool:
    group = group_of(api_version)
    return "." not in group or bool(_BUILT_IN_DOMAIN.fullmatch(group))


def identical(a: Any, b: Any) -> bool:
    """JSON equality. Python's own takes True for 1."""
    if a != b:
        return False
    if isinstance(a, dict):
        return all(identical(value, b[key]) for key, value in a.items() if not isinstance(value, str))
    if isinstance(a, list):
        return all(map(identical, a, b))
    return isinstance(a, bool) == isinstance(b, bool)


@dataclass(frozen=True)
class Comparison:
    """`any_extra` takes every further key in a live map for a default, not only the usual ones."""

    built_in: bool
    any_extra: bool

    @classmethod
    def of(cls, manifest: Json, *, any_extra: bool) -> Comparison:
        return cls(is_built_in(manifest["apiVersion"]), any_extra)

    def same(self, wanted: Any, live: Any, key: str, parent: str) -> bool:
        """Compares the values of `key`, in a map that is itself under `parent`."""
        if wanted is None:
            return live is None or (self.built_in and live in ("", {}))
        if live is None:  # Go leaves out zero values
            return self.built_in and not wanted
        if isinstance(wanted, dict) and isinstance(live, dict):
            return self._same_maps(wanted, live, key)
        if isinstance(wanted, list) and isinstance(live, list):
            pairs = zip(wanted, live, strict=False)
            return len(wanted) == len(live) and all(self.same(a, b, key, parent) for a, b in pairs)
        if identical(wanted, live):
            return True
        is_quantity = parent in _QUANTITY_MAPS or (key in _QUANTITY_FIELDS and parent != "data")
        return self.built_in and is_quantity and _quantity(live) is not None and _quantity(wanted) == _quantity(live)

    def _same_maps(self, wanted: Json, live: Json, key: str) -> bool:
        if not all(self.same(value, live.get(name), name, key) for name, value in wanted.items()):
            return False
        # An empty struct gets defaults, but an empty selector means something.
        if self.any_extra or (not wanted and not key.lower().endswith("selector")):
            return True
        extras = (name for name in live if name not in wanted)
        return all(self.built_in and live[name] in (None, {}, *_USUAL_DEFAULTS.get(name, ())) for name in extras)


def _quantity(value: Any) -> Decimal | None:
    match = _QUANTITY.fullmatch(str(value))
    return Decimal(match[1]) * _SUFFIXES[match[2]] if match else None
