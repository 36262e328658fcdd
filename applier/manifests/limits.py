"""The limits that keep time and memory in proportion to the input."""

from __future__ import annotations

from applier.manifests.document import Refusal

MIB = 1024 * 1024
MAX_BYTES = 256 * MIB
MAX_OBJECTS = 100_000
MAX_DEPTH = 200
MAX_NODES = 1_000_000

# The node limit alone would let through many documents just under it, or one long string repeated.
ALIAS_ALLOWANCE = 16 * MIB
ALIAS_FACTOR = 4
NODE_BYTES = 8  # what a node counts for, beside its text

TOO_MANY_OBJECTS = f"the input has more than the limit of {MAX_OBJECTS:,} objects; apply it in parts"
TOO_DEEP = f"nesting is deeper than the limit of {MAX_DEPTH} levels; flatten the document"
TOO_MANY_NODES = (
    f"the document has more than the limit of {MAX_NODES:,} nodes once aliases are expanded; "
    "split it into several documents, or use fewer aliases"
)


class DocumentLimit(Refusal):
    """One document is too much, so the rest of its file is not read."""


class InputLimit(Refusal):
    """The input as a whole is too much, so nothing more is read."""


class Budget:
    """What one `load` has used."""

    def __init__(self) -> None:
        self._bytes = self._aliased = self._objects = 0

    def add_bytes(self, count: int) -> None:
        self._bytes += count
        if self._bytes > MAX_BYTES:
            raise InputLimit(f"the input is larger than the limit of {MAX_BYTES // MIB} MiB; apply it in parts")

    def add_aliased(self, count: int) -> None:
        self._aliased += count
        if self._aliased > ALIAS_ALLOWANCE + ALIAS_FACTOR * self._bytes or self._aliased + self._bytes > MAX_BYTES:
            raise InputLimit(
                f"aliases expand the input past the limit ({ALIAS_ALLOWANCE // MIB} MiB plus {ALIAS_FACTOR} times "
                f"its size, and {MAX_BYTES // MIB} MiB in all); use fewer aliases"
            )

    def add_object(self) -> None:
        self._objects += 1
        if self._objects > MAX_OBJECTS:
            raise InputLimit(TOO_MANY_OBJECTS)
