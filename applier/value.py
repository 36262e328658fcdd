"""The base of the frozen values that are not public."""

from __future__ import annotations

from typing import Any

from msgspec import Struct


class Value(Struct, frozen=True):
    """Defining a dataclass generates code, which for all of these would take a sixth of a short run.

    The public values stay dataclasses, since callers may rely on that.
    """

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"  # The fields may hold a Secret or a credential.

    def __rich_repr__(self) -> list[Any]:
        return []  # rich prefers this to `repr`, and the inherited one lists the fields.
