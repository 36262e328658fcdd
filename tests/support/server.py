"""The real API server that tests share, and a view of it that does not go through applier."""

import json
import os
import time
import uuid
from contextlib import contextmanager
from datetime import datetime, timezone
from urllib.parse import urlencode

import urllib3

from applier.sandbox.binaries import server_binaries
from applier.sandbox.control_plane import ControlPlane

KUBE_VERSION = os.environ.get("KUBE_VERSION")
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived", "ResponseStarted"],
    "rules": [
        {"level": "None", "users": ["controllers", "system:apiserver"]},
        {"level": "Request", "verbs": ["delete"]},  # a DELETE says in its body whether it is a dry run
        {"level": "Metadata"},
    ],
}


def eventually(check, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, f"not true within {seconds} s"
        time.sleep(0.05)
    return value


@contextmanager
def running_server(*flags, controllers=True):
    with ControlPlane(server_binaries(KUBE_VERSION, print)) as plane:
        (plane.folder / "audit.json").write_text(json.dumps(_AUDIT_POLICY))
        flags = ["--audit-policy-file=audit.json", "--audit-log-path=audit.log", *flags]
        plane.start(flags)
        if controllers:
            plane.start_controllers()
        yield Server(plane, flags)


class Server:
    """Objects are named by `(apiVersion, kind, namespace, name)` or by a manifest; errors are assertion failures."""

    def __init__(self, plane, flags):
        self.plane, self.flags, self.kubeconfig = plane, flags, plane.kubeconfig
        config = json.loads(plane.kubeconfig.read_text())
        self.url = config["clusters"][0]["cluster"]["server"]
        self.ca = config["clusters"][0]["cluster"]["certificate-authority"]
        self.token = config["users"][0]["user"]["token"]
        self._http = urllib3.PoolManager(ca_certs=self.ca, maxsize=16, timeout=60, retries=False)
        self._resources = {}

    def call(self, method, path, body=None, content_type="application/json", allow=(), **query):
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": content_type, "User-Agent": "test"}
        data = None if body is None else json.dumps(body, ensure_ascii=False).encode()
        reply = self._http.request(method, f"{self.url}{path}?{urlencode(query)}", body=data, headers=headers)
        if reply.status in allow:
            return None
        assert reply.status < 300, f"{method} {path}: {reply.status} {reply.data[:600]}"
        return reply.json()

    def discovery(self):
        versions = (f"application/json;g=apidiscovery.k8s.io;v={v};as=APIGroupDiscoveryList" for v in ("v2", "v2beta1"))
        headers = {"Authorization": f"Bearer {self.token}", "Accept": ",".join(versions), "User-Agent": "test"}
        return self._http.request("GET", f"{self.url}/apis", headers=headers).json()["items"]

    def path(self, obj):
        api_version, kind, namespace, name = _identity(obj)
        root = "/api/v1" if api_version == "v1" else f"/apis/{api_version}"

        def resource():
            listed = (self.call("GET", root, allow=[404]) or {}).get("resources", [])
            return next((r for r in listed if r["kind"] == kind and "/" not in r["name"]), None)

        if (api_version, kind) not in self._resources:
            self._resources[api_version, kind] = eventually(resource)
        found = self._resources[api_version, kind]
        scope = f"/namespaces/{namespace}" if found["namespaced"] and namespace else ""
        return f"{root}{scope}/{found['name']}" + (f"/{name}" if name else "")

    def get(self, obj):
        """The live object, or None."""
        return self.call("GET", self.path(obj), allow=[404])

    def uid(self, obj):
        return (self.get(obj) or {"metadata": {}})["metadata"].get("uid")

    def list(self, api_version, kind, namespace=None, **query):
        return self.call("GET", self.path((api_version, kind, namespace, None)), **query)["items"]

    def create(self, obj, manager="someone"):
        return self.call("POST", self.path((*_identity(obj)[:3], None)), obj, fieldManager=manager)

    def define(self, crd):
        """Creates a CRD, and waits until a new client finds its kind. Aggregated discovery lags behind the rest."""
        self.create(crd)
        group, plural = crd["spec"]["group"], crd["spec"]["names"]["plural"]

        def is_discovered():
            versions = (v for each in self.discovery() if each["metadata"]["name"] == group for v in each["versions"])
            return any(resource["resource"] == plural for v in versions for resource in v.get("resources", ()))

        eventually(is_discovered)
        eventually(
            lambda: self.call("GET", f"/apis/{group}/{crd['spec']['versions'][0]['name']}/{plural}", allow=[404])
        )

    def apply(self, obj, manager="someone", **query):
        kind = "application/apply-patch+yaml"
        return self.call("PATCH", self.path(obj), obj, kind, fieldManager=manager, force="true", **query)

    def patch(self, obj, patch, manager="someone", subresource="", allow=()):
        """A list is a JSON patch, a dict a merge patch."""
        kind = "application/json-patch+json" if isinstance(patch, list) else "application/merge-patch+json"
        path = self.path(obj) + (f"/{subresource}" if subresource else "")
        return self.call("PATCH", path, patch, kind, allow, fieldManager=manager)

    def set_status(self, obj, **status):
        return self.patch(obj, {"status": status}, "kubelet", "status")

    def delete(self, obj, **options):
        return self.call("DELETE", self.path(obj), {"propagationPolicy": "Background", **options}, allow=[404])

    def user(self, namespace, rules, cluster_rules=()):
        """A new ServiceAccount with these RBAC rules. Returns its name and a token."""
        name = f"user-{uuid.uuid4().hex[:6]}"
        account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": namespace}}
        self.create(account)
        self.grant(namespace, name, rules)
        self.grant(namespace, name, cluster_rules, "ClusterRole")
        return name, self.call("POST", self.path(account) + "/token", {"spec": {}})["status"]["token"]

    def grant(self, namespace, account, rules, kind="Role"):
        if not rules:
            return
        group = "rbac.authorization.k8s.io"
        scope = namespace if kind == "Role" else None
        metadata = {"name": f"grant-{uuid.uuid4().hex[:6]}", "namespace": scope}
        self.create({"apiVersion": f"{group}/v1", "kind": kind, "metadata": metadata, "rules": list(rules)})
        subjects = [{"kind": "ServiceAccount", "name": account, "namespace": namespace}]
        binding = {"roleRef": {"apiGroup": group, "kind": kind, "name": metadata["name"]}, "subjects": subjects}
        self.create({"apiVersion": f"{group}/v1", "kind": f"{kind}Binding", "metadata": metadata, **binding})
        rule = rules[0]
        asked = {"namespace": scope, "verb": rule["verbs"][0], "group": rule["apiGroups"][0]}
        spec = {
            "user": f"system:serviceaccount:{namespace}:{account}",
            "resourceAttributes": {**asked, "resource": rule["resources"][0]},
        }
        review = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        eventually(lambda: self.call("POST", review, {"spec": spec})["status"]["allowed"])

    @contextmanager
    def audit(self, agent="applier"):
        """Gives a list that, after the block, holds the audit events of the requests that `agent` made in it."""
        events = []
        with (self.plane.folder / "audit.log").open() as log:
            log.seek(0, os.SEEK_END)
            began = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
            yield events
            time.sleep(0.1)  # an event is logged just after its reply
            marker = uuid.uuid4().hex
            self.call("GET", "/version", marker=marker)
            chunks = []
            eventually(lambda: chunks.append(log.read()) or marker in "".join(chunks))
        lines = [line for line in "".join(chunks).split("\n")[:-1] if line.startswith('{"kind":"Event"')]
        # The last request before the block may be logged only within it.
        recent = (event for event in map(json.loads, lines) if event["requestReceivedTimestamp"] >= began)
        events.extend(event for event in recent if event.get("userAgent", "").startswith(agent))
        assert events, f"the audit log saw no request from {agent}, so it can prove nothing"

    def restart(self):
        self.plane.stop("kube-apiserver")
        self.plane.start_apiserver(self.flags)


def real_writes(events):
    def rehearsed(event):
        if event["verb"] == "delete":
            refused_unread = event["responseStatus"]["code"] == 403
            return refused_unread or event["requestObject"].get("dryRun") == ["All"]
        return "dryRun=All" in event["requestURI"]

    writes = [event for event in events if event["verb"] not in ("get", "list", "watch") and not rehearsed(event)]
    return [f"{event['verb']} {event['requestURI']}" for event in writes]


def write_kubeconfig(path, server, ca, user, namespace=None, **cluster):
    if ca:
        cluster["certificate-authority"] = str(ca)
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": {"server": server, **cluster}}],
        "users": [{"name": "test", "user": user}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": namespace or ""}}],
    }
    path.write_text(json.dumps(config))
    return path


def _identity(obj):
    if isinstance(obj, tuple):
        return obj
    return obj["apiVersion"], obj["kind"], obj["metadata"].get("namespace"), obj["metadata"].get("name")
