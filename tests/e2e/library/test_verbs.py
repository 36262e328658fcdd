import copy
import dataclasses
import json
import threading

import kubernetes.client
import pytest
from rich.pretty import pretty_repr

import applier
from applier.manifests.models import implied_type
from tests.support import objects as o
from tests.support.command import MARKER


@pytest.fixture
def here(server, ns):
    return {"client": applier.connect(kubeconfig=server.kubeconfig), "namespace": ns}


def test_paths_text_and_dicts_and_nothing_is_printed(here, tmp_path, capfd):
    (tmp_path / "a.yaml").write_text("{apiVersion: v1, kind: ConfigMap, metadata: {name: file}}")
    text = applier.load(text="{apiVersion: v1, kind: ConfigMap, metadata: {name: text}}")
    given = o.secret("dict", a=MARKER)
    original = copy.deepcopy(given)
    report = applier.apply([tmp_path / "a.yaml", text, given], **here)
    assert [(result.name, result.action) for result in report.objects] == [
        (name, "created") for name in ("file", "text", "dict")
    ]
    assert given == original and capfd.readouterr() == ("", "")
    loaded = applier.load(given)
    assert o.b64(MARKER) not in repr([report, loaded]) + pretty_repr([report, loaded])
    assert json.dumps([dataclasses.asdict(report), dataclasses.asdict(loaded)])


def test_events_arrive_on_the_calling_thread(here):
    events = []
    applier.apply(
        [o.configmap("a"), o.configmap("b")], on_event=lambda e: events.append((e, threading.current_thread())), **here
    )
    assert {thread for _, thread in events} == {threading.current_thread()}
    assert [event.type for event, _ in events] == ["connected", "phase", "phase", "done", "done"]
    assert sorted(event.result.name for event, _ in events[-2:]) == ["a", "b"]


def test_interruption_carries_the_report(here, server, ns):
    def interrupt(event):
        if event.type == "done":
            raise KeyboardInterrupt

    with pytest.raises(applier.Interrupted) as caught:
        applier.apply([o.role("first"), o.configmap("second")], on_event=interrupt, **here)
    assert [result.action for result in caught.value.report.objects] == ["created", "skipped"]
    assert server.get(o.configmap("second", ns)) is None


def test_preview_never_writes(here, server, ns):
    assert applier.preview(o.configmap("c"), dry_run=False, **here).dry_run
    assert server.get(o.configmap("c", ns)) is None


def test_prune_alone_applies_nothing(here, server, ns):
    applier.apply([o.configmap("a"), o.service("b")], applyset="s", **here)
    report = applier.prune([o.configmap("a", data={"a": "2"}), o.configmap("new")], applyset="s", **here)
    assert [(result.name, result.action) for result in report.objects] == [("b", "pruned")]
    assert server.get(o.configmap("a", ns))["data"] == {"a": "1"} and server.get(o.configmap("new", ns)) is None


def test_prune_alone_refuses_a_misspelt_kind(here, server, ns):
    applier.apply(o.deployment("d"), applyset="s", **here)
    with pytest.raises(applier.InputError, match="Did you mean"):
        applier.prune({**o.deployment("d"), "kind": "Deploymnet"}, applyset="s", **here)
    assert server.get(o.deployment("d", ns))


def test_wait_alone_waits_for_an_object_to_exist(here, server, ns):
    assert "does not exist" in applier.wait(o.configmap("c"), timeout=1, **here).objects[0].message
    create = lambda event: event.type == "waiting" and server.create(o.configmap("c", ns))  # noqa: E731
    assert applier.wait(o.configmap("c"), on_event=create, **here).objects[0].ready


@pytest.mark.parametrize(
    "wrong", [{"dry_run": "yes"}, {"namespace": ""}, {"concurrency": 0}, {"timeout": -1}, {"field_manager": ""}]
)
def test_bad_arguments_raise_before_connecting(wrong):
    with pytest.raises(applier.InputError):
        applier.apply(o.configmap("c"), **wrong)


def test_models_get_the_group_in_which_the_server_has_their_kind(server):
    served = {
        (f"{group['metadata']['name']}/{version['version']}", resource["responseKind"]["kind"])
        for group in server.discovery()
        for version in group["versions"]
        for resource in version.get("resources", ())
        if "patch" in resource["verbs"]
    } | {
        ("v1", resource["kind"])
        for resource in server.call("GET", "/api/v1")["resources"]
        if "/" not in resource["name"] and "patch" in resource["verbs"]
    }
    built_in = [(version, kind) for version, kind in served if "example" not in version]
    models = {(v, k): getattr(kubernetes.client, v.rpartition("/")[2].capitalize() + k, None) for v, k in built_in}
    implied = {key: tuple(implied_type(model.model_construct()).values()) for key, model in models.items() if model}
    assert len(implied) > 40 and [key for key, found in implied.items() if found != key] == []
