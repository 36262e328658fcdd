import pytest

import applier
from applier.client.mapper import Mapper
from applier.client.retry import RetryingClient
from applier.errors import UnknownKindError
from tests.support import objects as o
from tests.support import proxy as faults


@pytest.fixture
def mapper(proxy, tmp_path):
    return Mapper(RetryingClient(applier.connect(kubeconfig=proxy.kubeconfig(tmp_path / "kubeconfig")).client))


def test_aggregated_discovery_is_two_requests(mapper, proxy):
    assert mapper.resolve("apps/v1/Deployment").plural == "deployments"
    assert mapper.resolve("v1/Namespace").namespaced is False
    assert [seen.path for seen in proxy.seen] == ["/api", "/apis"]


def test_legacy_discovery_agrees_and_survives_a_dead_api(mapper, proxy, group, kill_api):
    kill_api(group)
    mapper.refresh()
    aggregated = mapper.catalog
    proxy.spoil = lambda exchange: exchange.headers.replace_header("Accept", "application/json")
    mapper.refresh()
    assert len(proxy.seen) > 20 and mapper.catalog == aggregated and aggregated.unavailable == {f"{group}/v1"}


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("Pod", "v1"),
        ("pods", "v1"),
        ("Event", "v1"),
        ("Event.events.k8s.io", "events.k8s.io/v1"),
        ("HorizontalPodAutoscaler", "autoscaling/v2"),
    ],
)
def test_short_names(mapper, name, found):
    assert mapper.resolve(name).api_version == found


def test_a_miss_asks_again_and_ambiguity_is_refused(mapper, server, group):
    kind = "K" + o.unique("k").replace("-", "")
    with pytest.raises(UnknownKindError):
        mapper.resolve(kind)
    for each in (group, f"other.{group}"):
        server.define(o.crd(each, kind, "things"))
        assert mapper.resolve(f"{kind}.{each}").plural == "things"
    with pytest.raises(UnknownKindError, match="ambiguous"):
        mapper.resolve(kind)


@pytest.mark.parametrize("fault", [faults.status(404, ""), lambda proxy, exchange: exchange.reply(200, {"hello": 1})])
def test_something_else_than_an_api_server(mapper, proxy, fault):
    proxy.spoil = lambda exchange: fault
    with pytest.raises(applier.ConnectError):
        mapper.refresh()
