"""JSON documents, one or a stream. YAML parsers stumble over streams, surrogate pairs and long keys."""

from __future__ import annotations

import json
import re
from typing import Any

from applier.manifests.document import Caution, Document, Finding, Refusal
from applier.manifests.limits import MAX_NODES, MAX_OBJECTS, TOO_DEEP, TOO_MANY_NODES, DocumentLimit
from applier.manifests.values import Copier
from applier.model import Json

_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_PUNCTUATION = re.compile(r'["\[\]{},:]')


def read_json(text: str) -> list[Finding]:
    """Raises JSONDecodeError unless the whole text is JSON."""
    findings: list[Finding] = []
    crowded = sum(map(text.count, ",:[")) > MAX_NODES
    line, start, end = 1, 0, 0
    for _ in range(MAX_OBJECTS + 1):  # one too many is enough for a refusal
        if not (found := _NOT_SPACE.search(text, end)):
            break
        line += text.count("\n", start, found.start())
        start = found.start()
        if crowded and _has_too_many_nodes(text, start):
            raise DocumentLimit(TOO_MANY_NODES, line)
        decoded, end = _document(text, start, line)
        findings += decoded
    return findings


def _document(text: str, start: int, line: int) -> tuple[list[Finding], int]:
    with_repeats: list[Json] = []

    def mapping(pairs: list[tuple[str, Any]]) -> Json:
        built = dict(pairs)
        if len(built) < len(pairs):
            with_repeats.append(built)
        return built

    try:
        value, end = json.JSONDecoder(object_pairs_hook=mapping, parse_int=_integer).raw_decode(text, start)
    except RecursionError:
        raise DocumentLimit(TOO_DEEP, line) from None
    if with_repeats and with_repeats[-1] is value:
        return [Refusal("a top-level key is repeated; remove one", line)], end
    cautions = [Caution("a key is repeated in this document, and the later value wins", line)] if with_repeats else []
    try:
        return [*cautions, Document(Copier().copy(value), line)], end
    except Refusal as refusal:
        return [refusal.at(line)], end


def _integer(digits: str) -> int | float:
    return int(digits) if len(digits) <= 20 else float(digits)  # `int` refuses thousands of digits


def _has_too_many_nodes(text: str, position: int) -> bool:
    """Counts without building, because the decoder cannot be stopped before it has filled the memory."""
    skip_string = json.JSONDecoder().raw_decode
    depth = separators = 0
    while found := _PUNCTUATION.search(text, position):
        mark, position = found[0], found.end()
        if mark == '"':
            position = skip_string(text, found.start())[1]
        elif mark in ",:":
            separators += 1
        else:
            depth += 1 if mark in "[{" else -1
        if depth <= 0 or separators > MAX_NODES or depth > MAX_NODES:
            break
    return separators > MAX_NODES
