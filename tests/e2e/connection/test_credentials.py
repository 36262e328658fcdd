"""Tokens, passwords, legacy providers and what a 401 leads to."""

import base64
import json
import logging
import sys
from urllib.parse import parse_qs

import pytest
from rich.pretty import pretty_repr

from applier.client.http.client import open_client
from applier.errors import TransportError
from tests.e2e.connection.helpers import SECRET, TRUST, VERSION, HttpServer, b64, refusal, whoami
from tests.support.proxy import AUTHORITY, HttpsServer, status
from tests.support.server import write_kubeconfig


def test_a_wrong_token_is_tried_once(proxy, tmp_path):
    message = refusal(kubeconfig=proxy.kubeconfig(tmp_path / "config", user={"token": SECRET}))
    assert "did not accept our credentials" in message
    assert len(proxy.seen) == 1


def test_no_repr_or_log_holds_the_token(server, config, caplog):
    caplog.set_level(logging.DEBUG)
    client = open_client(kubeconfig=config())
    assert whoami(client) == "admin"
    insides = (client, vars(client), vars(client._credentials), client._destination.user, client._credentials.first)
    assert server.token not in repr(insides) + pretty_repr(insides) + caplog.text


def test_a_rotated_token_file_is_read_on_401(server, config, tmp_path):
    (tmp_path / "token").write_text(f"{SECRET}\n")
    path = config({"tokenFile": "token"})
    assert "did not accept our credentials" in refusal(kubeconfig=path)
    client = open_client(kubeconfig=path)
    (tmp_path / "token").write_text(f"{server.token}\r\n")
    assert whoami(client) == "admin"


def test_a_token_file_is_read_each_minute_and_may_vanish(server, other, config, tmp_path, advance):
    (file := tmp_path / "token").write_text(server.token)
    client = open_client(kubeconfig=config({"tokenFile": "token", "token": SECRET}))
    file.write_text(other[1])
    assert whoami(client) == "admin"
    advance(61)
    assert whoami(client) == other[0]
    file.unlink()
    advance(122)
    assert whoami(client) == other[0]


def test_a_second_401_may_pass_if_the_server_has_accepted_us(server, proxy, tmp_path):
    (tmp_path / "token").write_text(server.token)
    client = open_client(kubeconfig=proxy.kubeconfig(tmp_path / "config", user={"tokenFile": "token"}))
    client.send(VERSION)
    proxy.spoil = lambda exchange: status(401, "Unauthorized")
    with pytest.raises(TransportError, match="401"):
        client.send(VERSION)
    assert len(proxy.seen) == 3


def test_basic_auth(proxy, tmp_path):
    open_client(kubeconfig=proxy.kubeconfig(tmp_path / "c", user={"username": "zoë", "password": 1234})).send(VERSION)
    assert proxy.seen[0].headers["Authorization"] == f"Basic {b64('zoë:1234'.encode())}"


def test_a_password_in_the_url_is_used_and_not_shown(proxy):
    client = open_client(server=proxy.url.replace("//", "//me:p%40ss@"), insecure_skip_tls_verify=True)
    client.send(VERSION)
    assert (client.server, proxy.seen[0].headers["Authorization"]) == (proxy.url, f"Basic {b64(b'me:p@ss')}")


@pytest.mark.parametrize("user", [{"token": SECRET}, {"username": "u", "password": SECRET}, {"exec": {"command": "x"}}])
def test_no_credential_goes_over_plain_http(tmp_path, user):
    seen = []
    with HttpServer(lambda exchange: (seen.append(exchange.headers), exchange.reply(401, {}))) as plain:
        message = refusal(kubeconfig=write_kubeconfig(tmp_path / "config", plain.url, None, user))
    assert "never sent over plain http" in message
    assert [headers["Authorization"] for headers in seen] == [None]


def jwt(expires):
    return f"e30.{base64.urlsafe_b64encode(json.dumps({'exp': expires}).encode()).decode().rstrip('=')}.{SECRET}"


def oidc(**settings):
    return {"auth-provider": {"name": "oidc", "config": {k.replace("_", "-"): v for k, v in settings.items()}}}


@pytest.fixture
def issuer(server):
    def answer(exchange):
        running.bodies.append(exchange.body.decode())
        issued = {"access_token": "a", "token_type": "Bearer", "id_token": server.token, "refresh_token": "next"}
        exchange.reply(200, issued if exchange.command == "POST" else {"token_endpoint": f"{running.url}/token"})

    with HttpsServer(answer) as running:
        running.bodies = []
        running.settings = {"idp_issuer_url": running.url, "client_id": "me", "refresh_token": SECRET}
        yield running


def test_an_oidc_token_that_is_still_good(other, config):
    assert whoami(open_client(kubeconfig=config(oidc(id_token=other[1])))) == other[0]


@pytest.mark.parametrize("id_token", [jwt(1), None])
def test_an_oidc_token_is_renewed_in_memory(config, issuer, caplog, id_token):
    caplog.set_level(logging.DEBUG)
    trust = TRUST["certificate-authority-data"]
    path = config(oidc(**issuer.settings, id_token=id_token, idp_certificate_authority_data=trust))
    before = path.read_bytes()
    assert whoami(open_client(kubeconfig=path)) == "admin"
    assert parse_qs(issuer.bodies[-1])["refresh_token"] == [SECRET]
    assert path.read_bytes() == before
    assert SECRET not in caplog.text


def test_an_oidc_issuer_is_verified(config, issuer, tmp_path):
    assert "renewing the token failed" in refusal(kubeconfig=config(oidc(**issuer.settings, id_token=jwt(1))))
    assert issuer.bodies == []
    AUTHORITY.cert_pem.write_to_path(tmp_path / "idp.crt")
    user = oidc(**issuer.settings, id_token=jwt(1), idp_certificate_authority="idp.crt")
    assert whoami(open_client(kubeconfig=config(user))) == "admin"


def test_the_gcp_provider(server, config, tmp_path):
    printed = {"credential": {"access_token": server.token, "token_expiry": "2999-01-01T00:00:00Z"}}
    (tmp_path / "gcloud.py").write_text(f"print({json.dumps(printed)!r})")
    settings = {"cmd-path": sys.executable, "cmd-args": str(tmp_path / "gcloud.py")}
    assert whoami(open_client(kubeconfig=config({"auth-provider": {"name": "gcp", "config": settings}}))) == "admin"


def test_an_unknown_provider_is_not_passed_over(config):
    user = {"auth-provider": {"name": "azure", "config": {"access-token": SECRET}}}
    assert "switch to an exec plugin" in refusal(kubeconfig=config(user))
