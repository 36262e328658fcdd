"""Apply, from the snapshot to the prune."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

from applier.engine.application import Application, Policy, application_for
from applier.engine.applyset import ApplySet
from applier.engine.autoscalers import Autoscalers
from applier.engine.diagnose import explain_unready
from applier.engine.poller import Poller
from applier.engine.prune import PruneOptions, Pruning
from applier.engine.run import Run
from applier.engine.snapshot import read_targets
from applier.engine.subject import ObjectTask
from applier.engine.targets import Target, link, place, selected
from applier.engine.wait import readiness_task, wait_for
from applier.errors import InputError, Problem, RunStopped
from applier.model import CRD, Manifests
from applier.rules.fields import entries
from applier.rules.ordering import stage


@dataclass(frozen=True, kw_only=True)
class ApplyOptions:
    applyset: str | None
    selector: str | None
    prune: PruneOptions | None
    adopt: bool
    take_over: Collection[str]
    force_conflicts: bool
    reapply: bool
    wait: bool
    wait_for_dependencies: bool


@dataclass
class _Plan:
    applications: list[Application]
    pruning: Pruning | None


def apply(run: Run, manifests: Manifests, options: ApplyOptions) -> None:
    everything = place(run, manifests)
    targets = selected(run, everything, options.selector)
    link(targets, everything)
    run.report_on(targets)
    _Apply(run, targets, everything, options).execute()


class _Apply:
    def __init__(self, run: Run, targets: list[Target], everything: list[Target], options: ApplyOptions) -> None:
        self._run, self._targets, self._everything, self._options = run, targets, everything, options
        self._refs = {target.ref for target in targets}
        self._applyset = ApplySet(run, options.applyset, adopt=options.adopt) if options.applyset else None
        self._made_home: Target | None = None

    def execute(self) -> None:
        applyset = self._applyset
        if applyset is None:
            self._carry_out(self._plan())
            return
        if clash := next((target for target in self._targets if target.ref == applyset.parent), None):
            problem = Problem(clash.source, f"{clash.ref} would hold the set's record. Give the set another name.")
            raise InputError([problem])
        with applyset.lock:
            plan = applyset.plan_under_lock(self._plan, partial(self._writes, applyset), self._make_home)
            if not self._pending_home(plan):  # which only a preview leaves
                applyset.grow(self._refs)
            self._carry_out(plan)

    def _plan(self) -> _Plan:
        run, options = self._run, self._options
        run.emit("phase", "reading")
        pruning = None
        if options.prune:
            pruning = Pruning(run, self._everything, options.prune, options.selector, self._applyset)
        else:
            read_targets(run, self._targets)
        autoscalers = Autoscalers(run, self._targets, [subject.ref for subject in pruning.doomed] if pruning else ())
        policy = Policy(
            set_id=self._applyset.id if self._applyset else None,
            adopt=options.adopt,
            take_over=options.take_over,
            force_conflicts=options.force_conflicts,
            reapply=options.reapply,
            input_refs=self._refs,
            autoscalers=autoscalers,
        )
        applications = [application_for(run, target, policy) for target in self._targets]
        at_stake = {application.target.ref.namespace for application in applications if application.replicas_at_stake()}
        run.gather([partial(autoscalers.in_namespace, namespace) for namespace in at_stake])
        for application in applications:
            application.prove_unchanged()
        run.gather([application.ask_if_unchanged for application in applications if application.is_in_doubt()])
        return _Plan(applications, pruning)

    def _carry_out(self, plan: _Plan) -> None:
        run = self._run
        if plan.pruning:
            run.report_on(plan.pruning.subjects)
        for name in self._options.take_over:
            if not any(entry.get("manager") == name for t in self._targets for entry in entries(t.live or {})):
                run.warn(f"--take-over {name}: no object has fields of a manager by that name")
        try:
            run.perform("previewing" if run.dry_run else "applying", self._tasks(plan.applications))
        finally:  # the second plan found the Namespace there already
            if (home := self._made_home) and home.result and home.result.ok:
                home.result = home.outcome("created", ready=home.result.ready)
        explain_unready(run, self._targets)
        if self._options.wait and run.ok and not run.dry_run:
            wait_for(run, self._targets)
        if plan.pruning:
            plan.pruning.carry_out(wait=self._options.wait)

    def _writes(self, applyset: ApplySet, plan: _Plan) -> bool:
        applies = any(not application.unchanged for application in plan.applications)
        return applies or bool(plan.pruning and plan.pruning.writes) or not applyset.covers(self._refs)

    def _pending_home(self, plan: _Plan) -> Application | None:
        """The Namespace of the set's parent, if it is in the input and not yet in the cluster."""
        home = self._applyset and self._applyset.home
        return next((a for a in plan.applications if a.target.ref == home and a.target.is_new), None)

    def _make_home(self, plan: _Plan) -> bool:
        """The lock and the record need their namespace, so that one write comes before them."""
        home = self._pending_home(plan)
        if home is None:
            return False
        self._run.perform("creating the set's namespace", [ObjectTask(home.step, subject=home.target)])
        if not self._run.ok:
            raise RunStopped(f"cannot create {home.target.ref}, which holds the set's record")
        self._made_home = home.target
        return True

    def _tasks(self, applications: Sequence[Application]) -> list[ObjectTask]:
        run = self._run
        tasks = {
            a.target: ObjectTask(a.step, stage(a.target.ref), holds=a.target.ref.group_kind == CRD, subject=a.target)
            for a in applications
        }
        gates: dict[Target, ObjectTask] = {}
        poller = Poller(run)

        def gate(needed: Target) -> ObjectTask:
            if run.dry_run or not self._options.wait_for_dependencies:
                return tasks[needed]
            if needed not in gates:
                gates[needed] = readiness_task(run, poller, needed)
                gates[needed].after = [tasks[needed]]
            return gates[needed]

        for application in applications:
            target = application.target
            # An object does not share the failure of a Namespace that exists anyway.
            containers = [target.its_crd, target.its_namespace if application.in_new_namespace else None]
            tasks[target].after = [tasks[container] for container in containers if container]
            tasks[target].after += map(gate, target.depends_on)
        return [*tasks.values(), *gates.values()]
