import datetime
import socket
import ssl
import threading
import time

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from templates_app.connections import sender
from tests.support.endpoint import Endpoint, running
from tests.support.programs import free_port


@pytest.fixture
def lookups(monkeypatch):
    """Every name resolves to loopback. The list holds the names that were asked for."""
    asked, real = [], socket.getaddrinfo

    def resolver(host, *args, **options):
        asked.extend([host] if host != "127.0.0.1" else [])
        return real("127.0.0.1", *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolver)
    return asked


def failure(url, **options):
    with pytest.raises(sender.SendError) as caught:
        sender.send("GET", url, **options)
    return caught.value


def test_a_name_is_resolved_once_and_the_checked_address_is_used(endpoint, lookups):
    response = sender.send("POST", f"http://llm.test:{endpoint.server_port}/a?b=1", body=b"hello")
    (request,) = endpoint.requests
    assert (response.status, response.read()) == (200, b"{}")
    assert (request.path, request.body) == ("/a?b=1", b"hello")
    assert request.headers.get_all("Host") == [f"llm.test:{endpoint.server_port}"]
    assert request.headers.get_all("Content-Length") == ["5"]
    assert lookups == ["llm.test"]


@pytest.mark.parametrize("host", ["llm.test", "127.0.0.1"])
def test_a_private_address_gets_no_connection(endpoint, lookups, settings, host):
    settings.ONDOL_ALLOWED_PRIVATE_HOSTS = []
    error = failure(f"http://{host}:{endpoint.server_port}")
    assert (error.code, error.retryable, endpoint.requests) == ("address_refused", False, [])
    assert "ONDOL_ALLOWED_PRIVATE_HOSTS" in error.detail


def test_redirects_and_the_environments_proxies_are_not_followed(endpoint, monkeypatch):
    with running(Endpoint()) as other:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, other.url)
        monkeypatch.delenv("no_proxy", raising=False)
        monkeypatch.delenv("NO_PROXY", raising=False)
        endpoint.answers(307, headers={"Location": other.url})
        assert sender.send("GET", endpoint.url).status == 307
        assert other.requests == []


@pytest.mark.parametrize(
    "start", [b"HTTP/1.1 200 OK\r\nSlow: ", b"HTTP/1.1 200 OK\r\n\r\n"], ids=["head", "body"]
)
def test_a_trickle_of_bytes_meets_the_deadline(endpoint, start):
    def trickle(request):
        request.wfile.write(start)
        for _ in range(200):
            request.wfile.write(b"x")
            time.sleep(0.02)

    endpoint.script = trickle
    assert failure(endpoint.url, timeout_s=0.3).code == "timeout"


def test_a_resolver_that_hangs_meets_the_deadline(monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: released.wait(20) and [])
    error = failure("http://slow.test/", timeout_s=0.1)
    released.set()
    assert (error.code, error.maybe_received) == ("timeout", False)


def test_an_answer_past_the_cap_is_refused(endpoint):
    endpoint.answers(body=b"x" * 1001)
    assert failure(endpoint.url, max_bytes=1000).code == "bad_response"


def test_a_failure_says_whether_the_request_may_have_arrived_and_hides_the_path(endpoint):
    endpoint.answers(headers={"Content-Length": 100})
    cut, closed = failure(f"{endpoint.url}/secret"), failure(f"http://127.0.0.1:{free_port()}/secret")
    assert (cut.maybe_received, closed.maybe_received) == (True, False)
    assert "secret" not in cut.detail + closed.detail


def test_tls_verifies_the_name_in_the_url(lookups, tmp_path, monkeypatch, request):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=llm.test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("llm.test")]), critical=False)
    pem, both = serialization.Encoding.PEM, tmp_path / "both.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    both.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem) + private)
    context, server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Endpoint()
    context.load_cert_chain(both)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(both))
    sender._pool.cache_clear()
    request.addfinalizer(sender._pool.cache_clear)

    with running(server):
        assert sender.send("GET", f"https://llm.test:{server.server_port}").status == 200
        assert "certificate" in failure(f"https://other.test:{server.server_port}").detail
