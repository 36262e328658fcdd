"""Plays the parts that the sandbox lacks: kubelets and operators."""

from tests.support import objects as o
from tests.support.server import eventually

READY = [{"type": "Ready", "status": "True"}]


def node(server, port=None):
    manifest = o.obj("v1", "Node", o.unique("node"))
    server.create(manifest)
    if port:
        address = [{"type": "InternalIP", "address": "127.0.0.1"}]
        server.set_status(manifest, addresses=address, daemonEndpoints={"kubeletEndpoint": {"Port": port}})
    return manifest["metadata"]["name"]


def await_default_account(server, ns):
    eventually(lambda: server.get(("v1", "ServiceAccount", ns, "default")))


def running_pod(server, manifest):
    await_default_account(server, manifest["metadata"]["namespace"])
    server.create(manifest)
    return server.set_status(manifest, phase="Running", conditions=READY)


def pods_of(server, ns, app, count=1):
    def listed():
        found = server.list("v1", "Pod", ns, labelSelector=f"app={app}")
        return len(found) >= count and [{"apiVersion": "v1", "kind": "Pod", **pod} for pod in found]

    return eventually(listed)


def container_status(**fields):
    return {"name": "main", "image": "example/app:1", "imageID": "", "ready": False, "restartCount": 0, **fields}
