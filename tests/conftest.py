import os
import uuid

import pytest
from hypothesis import settings

from tests.support.proxy import FaultProxy
from tests.support.server import kubectl_binary, running_server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_ambient_cluster(monkeypatch, tmp_path):
    """No test may reach the cluster, or pick up the settings, of whoever runs it."""
    for name in list(os.environ):
        if name.startswith(("KUBERNETES_", "APPLIER_", "GITHUB_")) or name.upper().endswith(("_PROXY", "_COLOR")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))


@pytest.fixture(scope="session")
def server():
    with running_server() as running:
        yield running


@pytest.fixture
def ns(server):
    """A namespace of the test's own."""
    name = f"t-{uuid.uuid4().hex[:8]}"
    server.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    return name


@pytest.fixture
def proxy(server):
    with FaultProxy(server) as running:
        yield running


@pytest.fixture(scope="session")
def kubectl_path():
    return kubectl_binary()
