"""The benchmark's input: small services of five objects each, twenty to a namespace, one file a service."""

import yaml

APPS_PER_NAMESPACE = 20


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data):
        return True


def write_objects(path, objects):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.dump_all(objects, Dumper=_Dumper, sort_keys=False))
    return path


def write_workload(folder, apps, changed=0):
    """The first `changed` services get a new image. Namespaces sort first, so kubectl needs only one run too."""
    homes = [f"team-{number // APPS_PER_NAMESPACE}" for number in range(apps)]
    namespaces = [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}} for name in dict.fromkeys(homes)
    ]
    write_objects(folder / "00-namespaces.yaml", namespaces)
    for number, home in enumerate(homes):
        name = f"app-{number:05}"
        write_objects(folder / f"{name}.yaml", _service(name, home, "v2" if number < changed else "v1"))
    return folder


def _service(name, namespace, tag):
    metadata, labels, rbac = {"name": name, "namespace": namespace}, {"app": name}, "rbac.authorization.k8s.io"
    container = {
        "name": "main",
        "image": f"registry.example/{name}:{tag}",
        "ports": [{"containerPort": 8080}],
        "envFrom": [{"configMapRef": {"name": name}}],
        "env": [{"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"cpu": 0.5, "memory": "256Mi"}},
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}},
    }
    pod = {"metadata": {"labels": labels}, "spec": {"serviceAccountName": name, "containers": [container]}}
    contents = {
        ("v1", "ServiceAccount"): {},
        ("v1", "ConfigMap"): {"data": {"LOG_LEVEL": "info", "settings.ini": f"[server]\nname = {name}\nport = 8080\n"}},
        (f"{rbac}/v1", "RoleBinding"): {
            "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "view"},
            "subjects": [{"kind": "ServiceAccount", **metadata}],
        },
        ("v1", "Service"): {"spec": {"selector": labels, "ports": [{"name": "http", "port": 80, "targetPort": 8080}]}},
        ("apps/v1", "Deployment"): {
            "metadata": {**metadata, "labels": labels},
            "spec": {"replicas": 2, "selector": {"matchLabels": labels}, "template": pod},
        },
    }
    return [
        {"apiVersion": version, "kind": kind, "metadata": metadata, **rest}
        for (version, kind), rest in contents.items()
    ]
