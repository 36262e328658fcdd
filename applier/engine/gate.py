"""A Client that every request of a run passes, each retry included. It has the last word on writes."""

from __future__ import annotations

from collections.abc import Callable

from applier.client.types import Client, Request, Response
from applier.errors import RunStopped


class WriteGate:
    def __init__(self, inner: Client, dry_run: bool, warn: Callable[[str], None]) -> None:
        self.server, self.namespace = inner.server, inner.namespace
        self.closed = dry_run
        self.wrote = False
        self.unanswered_writes: set[int] = set()
        self.check_lock: Callable[[], None] = lambda: None
        self._inner, self._warn = inner, warn

    def send(self, request: Request) -> Response:
        response = self._write(request) if request.writes else self._inner.send(request)
        if "PartialObjectMetadata" not in request.accept:  # a search through all kinds meets deprecated ones
            for warning in response.warnings:
                self._warn(warning)
        return response

    def _write(self, request: Request) -> Response:
        self.unanswered_writes.add(id(request))  # before the check, so that no write slips past a closing gate unseen
        try:
            if self.closed:
                raise RunStopped("this run may not write")
            self.check_lock()
            self.wrote = True
            return self._inner.send(request)
        finally:
            self.unanswered_writes.remove(id(request))
