"""What every verb shares: the connection, the deadline, the events and the report."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, TypeVar

from applier.client.api import Api
from applier.client.mapper import Mapper
from applier.client.retry import RetryingClient
from applier.client.types import Client
from applier.clock import Clock
from applier.engine.gate import WriteGate
from applier.engine.queue import Task, WorkQueue, note_setback
from applier.engine.subject import ObjectTask, Subject
from applier.errors import ApplierError, ConnectError, InputError, Interrupted, RunStopped
from applier.model import Event, Report, Result
from applier.rules.failures import shortened
from applier.rules.redaction import SHORTEST_MASKED, scrub

T = TypeVar("T")
DryRun = Literal["server", "client"] | None


@dataclass(frozen=True, kw_only=True)
class Settings:
    namespace: str | None
    field_manager: str
    timeout: float | None
    concurrency: int
    on_event: Callable[[Event], None] | None
    dry_run: DryRun = None
    spent: float = 0  # of the timeout, by a preflight


class Run:
    def __init__(self, client: Client, settings: Settings) -> None:
        self.client, self.settings, self.dry_run = client, settings, settings.dry_run
        self.namespace = settings.namespace or client.namespace
        self.manager = settings.field_manager
        self.clock = Clock()
        self.deadline = self.clock.now() + (settings.timeout or float("inf")) - settings.spent
        self.gate = WriteGate(client, bool(self.dry_run), self.warn)
        retrying = RetryingClient(self.gate, concurrency=settings.concurrency, clock=self.clock, on_retry=note_setback)
        self.api = Api(retrying.send, self.manager, dry_run=bool(self.dry_run))
        self.mapper = Mapper(retrying)
        self.error: str | None = None
        self._subjects: list[Subject] = []
        self._secrets: set[str] = set()
        self._warnings: dict[str, None] = {}
        self._warnings_sent = 0

    def execute(self, work: Callable[[Run], None]) -> Report:
        """Bad input or no connection raises, as long as nothing was written. All else ends in a report."""
        try:
            self.emit("connected", f"{self.client.server}, namespace {self.namespace}")
            self._discover()
            work(self)
        except ApplierError as error:
            if isinstance(error, InputError | ConnectError) and not self.gate.wrote:
                raise
            self.error = str(error)
        except KeyboardInterrupt:
            self.error = "interrupted"
            raise Interrupted(self._report()) from None
        finally:
            self.gate.closed = True
            self.clock.stop()
        self._send_warnings()
        return self._report()

    @property
    def ok(self) -> bool:
        return self.error is None and all(subject.result is None or subject.result.ok for subject in self._subjects)

    def report_on(self, subjects: Iterable[Subject]) -> None:
        """The report lists subjects in the order in which they are given here."""
        self._subjects += subjects

    def hide_secrets(self, subjects: Iterable[Subject]) -> None:
        values = {value for subject in subjects for value in subject.secret_values() if len(value) >= SHORTEST_MASKED}
        self._secrets = self._secrets | values

    def warn(self, message: str) -> None:
        """Safe on any thread. Each text is shown once."""
        self._warnings[message] = None

    def emit(
        self,
        type: str,
        message: str = "",
        subject: str | None = None,
        total: int | None = None,
        result: Result | None = None,
    ) -> None:
        if on_event := self.settings.on_event:
            result = result and self._presentable(result)
            on_event(Event(type=type, message=self._safe(message), subject=subject, total=total, result=result))

    def gather(self, calls: Sequence[Callable[[], T]], *, about: str | None = None) -> list[T]:
        """Makes the calls concurrently. The first failure is raised. `about` names what a long wait is for."""
        tasks = [Task(call) for call in calls]
        waited: set[Task] = set()

        def on_change(task: Task) -> None:
            if task.state == "failed" and task.error:
                raise task.error
            if about and task.state == "waiting":
                self.emit("waiting", str(task.error), about)
                waited.add(task)
            elif task in waited:
                self.emit("done", subject=about)

        # Each thread costs a TLS handshake, which a short batch does not earn back.
        self.queue(tasks, most_threads=max(16, len(tasks) // 4)).run(on_change)
        if unfinished := next((task for task in tasks if task.state != "done"), None):
            raise RunStopped(self._timed_out(str(unfinished.error or "")))
        return [task.value for task in tasks]

    def call(self, call: Callable[[], T], *, about: str | None = None) -> T:
        return self.gather([call], about=about)[0]

    def queue(self, tasks: Sequence[Task], *, deadline: float | None = None, most_threads: int = 256) -> WorkQueue:
        threads = min(self.settings.concurrency, most_threads)
        return WorkQueue(tasks, concurrency=threads, clock=self.clock, deadline=deadline or self.deadline)

    def perform(self, phase: str, tasks: Sequence[ObjectTask], *, until_failure: bool = False) -> None:
        """Runs the tasks, and gives each subject its result."""
        if not tasks:
            return
        self.emit("phase", phase, total=len(tasks))
        queue = self.queue(tasks)
        reasons: dict[Task, str] = {}

        def on_change(task: Task) -> None:
            assert isinstance(task, ObjectTask)
            subject = task.subject
            if task.state != "waiting":
                task.conclude()
                self.emit("done", subject=str(subject.ref), result=subject.result)
            elif reasons.get(task) != (reason := task.reason()):
                reasons[task] = reason
                self.emit("waiting", reason, str(subject.ref))
            if until_failure and task.state == "failed":
                queue.end()
            self._send_warnings()

        try:
            queue.run(on_change)
        except BaseException:
            self.gate.closed = True
            self._abandon(tasks, timed_out=False)
            raise
        self._abandon(tasks, timed_out=self.clock.now() >= self.deadline)

    def _discover(self) -> None:
        try:
            self.mapper.refresh(partial(self.gather, about="the API server"))
        except RunStopped as error:
            raise ConnectError(f"no answer from {self.client.server}, or from its credential plugin: {error}") from None

    def _abandon(self, tasks: Sequence[ObjectTask], timed_out: bool) -> None:
        unfinished = [task for task in tasks if task.state in ("new", "running", "waiting")]
        for task in unfinished:
            task.abandon(self._timed_out(None) if timed_out else None)
        if unfinished and timed_out:
            self.gate.closed = True  # abandoned requests must not be retried behind our back
            if self.ok:
                self.error = self._timed_out(None)

    def _timed_out(self, reason: str | None) -> str:
        return f"timed out after {self.settings.timeout:g} s" + (f": {reason}" if reason else "")

    def _send_warnings(self) -> None:
        if len(self._warnings) > self._warnings_sent:
            for warning in list(self._warnings)[self._warnings_sent :]:
                self._warnings_sent += 1
                self.emit("warning", warning)

    def _safe(self, text: str) -> str:
        return text and shortened(scrub(text, self._secrets))

    def _presentable(self, result: Result) -> Result:
        return replace(result, message=self._safe(result.message)) if result.message else result

    def _report(self) -> Report:
        results = (s.result or s.outcome("skipped", "the run ended before its turn") for s in self._subjects)
        return Report(
            objects=tuple(map(self._presentable, results)),
            dry_run=bool(self.dry_run),
            warnings=tuple(sorted(set(map(self._safe, list(self._warnings))))),
            error=self.error and self._safe(self.error),
        )
