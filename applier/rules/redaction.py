"""Keeps the values of Secrets out of every output."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterable
from contextlib import suppress

from applier.model import Json, dig

MASK = "***"
# Elsewhere than in a Secret's own errors, masking shorter values would garble words like `true` and `admin`.
SHORTEST_MASKED = 6


def secret_forms(secret: Json | None) -> set[str]:
    """Each way in which a value of this Secret may be quoted: encoded, plain, escaped, or one line of it."""
    forms: set[str] = set()
    for encoded in dig(secret, "data", default={}).values():
        forms.add(encoded or "")
        with suppress(ValueError, TypeError):
            raw = base64.b64decode(encoded)
            plain = raw.decode(errors="replace")
            forms |= {plain.strip(), json.dumps(plain, ensure_ascii=False)[1:-1], base64.b64encode(raw).decode()}
            forms |= {line.strip() for line in plain.splitlines() if len(line.strip()) >= SHORTEST_MASKED}
    return forms - {""}


def scrub(text: str, forms: Iterable[str]) -> str:
    for form in sorted((form for form in forms if form in text), key=len, reverse=True):
        # A short value is masked only where it stands alone, not inside every word that happens to hold it.
        pattern = re.escape(form) if len(form) >= SHORTEST_MASKED else rf"(?<![\w.-]){re.escape(form)}(?![\w-])"
        text = re.sub(pattern, MASK, text)
    return text


def masked(before: Json, after: Json, manifest: Json) -> tuple[Json, Json]:
    """Two states of a Secret, with masks that differ exactly where the values do.

    Other tools keep copies of the whole object in annotations, so those that the manifest does not set are masked too.
    """
    forms = {form for form in secret_forms(before) | secret_forms(after) if len(form) >= SHORTEST_MASKED}
    own_annotations = dig(manifest, "metadata", "annotations", default={})

    def mask(secret: Json, other: Json, side: str) -> Json:
        def hide(key: str, *path: str) -> str:
            return MASK if dig(secret, *path, key) == dig(other, *path, key) else f"{MASK} ({side})"

        hidden = dict(secret)
        if data := secret.get("data"):
            hidden["data"] = {key: hide(key, "data") for key in data}
        for section in ("labels", "annotations"):
            for key, value in dig(secret, "metadata", section, default={}).items():
                is_foreign = section == "annotations" and key not in own_annotations
                if is_foreign or any(form in str(value) for form in forms):
                    entries = {**hidden["metadata"][section], key: hide(key, "metadata", section)}
                    hidden["metadata"] = {**hidden["metadata"], section: entries}
        return hidden

    return mask(before, after, "before"), mask(after, before, "after")
