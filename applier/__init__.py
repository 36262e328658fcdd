"""Make a Kubernetes cluster match a folder of manifests. Every name in `__all__` is a promise."""

from applier.api import apply, delete, drain, preview, prune, status, uncordon, wait
from applier.client.types import Client, Request, Response
from applier.cluster import Cluster, connect
from applier.errors import (
    ApiError,
    ApplierError,
    ConnectError,
    InputError,
    Interrupted,
    RetryError,
    TransportError,
    UnknownKindError,
)
from applier.manifests import load
from applier.model import Event, Manifests, Report, Result
from applier.sandbox.control_plane import start_sandbox
from applier.version import __version__ as __version__

__all__ = [
    "ApiError",
    "ApplierError",
    "Client",
    "Cluster",
    "ConnectError",
    "Event",
    "InputError",
    "Interrupted",
    "Manifests",
    "Report",
    "Request",
    "Response",
    "Result",
    "RetryError",
    "TransportError",
    "UnknownKindError",
    "apply",
    "connect",
    "delete",
    "drain",
    "load",
    "preview",
    "prune",
    "start_sandbox",
    "status",
    "uncordon",
    "wait",
]
