"""Apply, from the snapshot to the prune."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

from applier.engine.application import Application, Policy
from applier.engine.applyset import ApplySet
from applier.engine.autoscalers import Autoscalers
from applier.engine.poller import Poller
from applier.engine.prune import PruneOptions, Pruning
from applier.engine.run import Run
from applier.engine.snapshot import read_targets
from applier.engine.subject import ObjectTask
from applier.engine.targets import Target, link, place
from applier.engine.wait import explain_unready, readiness_task, wait_for
from applier.errors import InputError, Problem, RunStopped
from applier.model import CRD, Manifests, is_terminating
from applier.rules.ordering import stage
from applier.rules.selector import parse_selector


@dataclass(frozen=True, kw_only=True)
class ApplyOptions:
    applyset: str | None
    selector: str | None
    adopt: bool
    wait: bool
    prune: PruneOptions | None
    take_over: Collection[str] = ()
    force_conflicts: bool = False
    reapply: bool = False
    wait_for_dependencies: bool = True
    prune_only: bool = False


@dataclass
class Plan:
    applications: list[Application]
    pruning: Pruning | None


def apply(run: Run, manifests: Manifests, options: ApplyOptions) -> None:
    everything = place(run, manifests)
    targets = _selected(run, everything, options.selector)
    link(targets, everything)
    if not options.prune_only:
        run.report_on(targets)
    apply_ = _Apply(run, targets, everything, options)
    if apply_.applyset is None:
        apply_.carry_out(apply_.plan())
    else:
        with apply_.applyset.lock:
            apply_.carry_out(apply_.plan_under_lock(apply_.applyset))


def _selected(run: Run, everything: list[Target], selector: str | None) -> list[Target]:
    if selector is None:
        return everything
    matches = parse_selector(selector)
    targets = [target for target in everything if matches(target.manifest)]
    if not targets:
        raise InputError(f"none of the {len(everything)} objects matches -l {selector}")
    if left_out := len(everything) - len(targets):
        run.warn(f"-l {selector} leaves out {left_out} of the {len(everything)} objects")
    return targets


class _Apply:
    def __init__(self, run: Run, targets: list[Target], everything: list[Target], options: ApplyOptions) -> None:
        self._run, self._targets, self._everything, self._options = run, targets, everything, options
        self.applyset = ApplySet(run, options.applyset, adopt=options.adopt) if options.applyset else None
        self._home_created: Target | None = None
        if self.applyset and (clash := next((t for t in targets if t.ref == self.applyset.parent), None)):
            raise InputError(
                [Problem(clash.source, f"{clash.ref} would hold the set's record. Give the set another name.")]
            )

    def plan_under_lock(self, applyset: ApplySet) -> Plan:
        """A run that has something to write returns with the lock, and with a plan that no other run has outdated."""
        applyset.open()
        plan = self.plan()
        if self._run.dry_run or applyset.lock.is_ours or not self._writes(plan, applyset):
            return plan
        made_home = self._make_home(plan, applyset)
        if applyset.lock.acquire() and not made_home:
            return plan
        applyset.read()
        return self.plan()

    def plan(self) -> Plan:
        run, options = self._run, self._options
        run.emit("phase", "reading")
        members = None
        if self.applyset and options.prune:
            members = self.applyset.members(in_full={target.resource for target in self._targets if target.resource})
        # What a selector left out is read too, since it must be known by UID to be spared.
        read_targets(run, self._everything if options.prune else self._targets, members.objects if members else ())
        pruning = None
        if options.prune:
            pruning = Pruning(run, self._everything, options.prune, options.selector, self.applyset, members)
            pruning.check_limit()
        return Plan([] if options.prune_only else self._applications(pruning), pruning)

    def carry_out(self, plan: Plan) -> None:
        run, applyset = self._run, self.applyset
        if plan.pruning:
            run.report_on(plan.pruning.subjects)
        if applyset and not self._options.prune_only:
            applyset.grow(
                [target.ref for target in self._targets], home_is_pending=self._pending_home(plan, applyset) is not None
            )
        run.perform("previewing" if run.dry_run else "applying", self._tasks(plan.applications))
        if (home := self._home_created) and home.result and home.result.ok:
            home.result = home.outcome("created", ready=home.result.ready)
        explain_unready(run, self._targets)
        if self._options.wait and run.ok and not run.dry_run and not self._options.prune_only:
            wait_for(run, self._targets)
        if plan.pruning:
            plan.pruning.carry_out(wait=self._options.wait)

    def _applications(self, pruning: Pruning | None) -> list[Application]:
        run, options = self._run, self._options
        autoscalers = Autoscalers(run, self._targets, [subject.ref for subject in pruning.doomed] if pruning else ())
        policy = Policy(
            set_id=self.applyset.id if self.applyset else None,
            adopt=options.adopt,
            take_over=options.take_over,
            force_conflicts=options.force_conflicts,
            reapply=options.reapply,
            input_refs={target.ref for target in self._targets},
            autoscalers=autoscalers,
        )
        applications = [Application(run, target, policy) for target in self._targets]
        at_stake = {application.target.ref.namespace for application in applications if application.replicas_at_stake()}
        run.gather([partial(autoscalers.in_namespace, namespace) for namespace in at_stake])
        run.gather([application.confirm for application in applications if application.try_to_skip()])
        return applications

    def _writes(self, plan: Plan, applyset: ApplySet) -> bool:
        if any(not application.unchanged for application in plan.applications):
            return True
        if plan.pruning and plan.pruning.writes:
            return True
        return not self._options.prune_only and not applyset.covers([target.ref for target in self._targets])

    def _pending_home(self, plan: Plan, applyset: ApplySet) -> Application | None:
        """The Namespace of the set's parent, if it is in the input and not yet in the cluster."""
        home = next((application for application in plan.applications if application.target.ref == applyset.home), None)
        return (
            home
            if home and home.target.seen and (home.target.live is None or is_terminating(home.target.live))
            else None
        )

    def _make_home(self, plan: Plan, applyset: ApplySet) -> bool:
        """The lock and the record need their namespace, so that one write comes before them."""
        home = self._pending_home(plan, applyset)
        if home is None:
            return False
        self._run.perform("creating the set's namespace", [ObjectTask(home.step, subject=home.target)])
        if not self._run.ok:
            raise RunStopped(f"cannot create {applyset.home}, which holds the set's record")
        self._home_created = home.target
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
