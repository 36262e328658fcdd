"""Words the result of applying one object, across all its attempts."""

from __future__ import annotations

from dataclasses import dataclass, field

from applier.engine.run import Run
from applier.engine.targets import Target
from applier.model import Action, Json, Result
from applier.rules import changes


@dataclass
class Verdict:
    run: Run
    target: Target
    before: Json | None  # as first seen, so that a write whose reply was lost still counts
    replacing: bool = False
    notes: dict[str, str] = field(default_factory=dict)

    def compared(self, after: Json, *, verified: bool = True) -> Result:
        change = self._change(after)
        return self.plain("configured" if change else "unchanged", change, verified=verified)

    def created(self, after: Json, *, verified: bool = True) -> Result:
        if self.replacing:
            return self.plain("replaced", self._change(after), verified=verified)
        diff = changes.creation(self.target.manifest) if self.run.dry_run else None
        return self.target.outcome("created", self._message(), verified=verified, diff=diff)

    def plain(self, action: Action, change: changes.Change | None = None, *, verified: bool = True) -> Result:
        patch, diff = change or (None, None)
        return self.target.outcome(action, self._message(), verified=verified, patch=patch, diff=diff)

    def _message(self) -> str | None:
        return "; ".join(self.notes.values()) or None

    def _change(self, after: Json) -> changes.Change | None:
        return changes.change(self.before, after, self.target.manifest, self.run.manager) if self.before else None
