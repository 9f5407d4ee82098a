"""TLS, client certificates and tokens."""

import os
import re
import socket
import subprocess

import pytest

from harness import CONVNET, SERVER, opsmith
from servers import Server

TOKEN = "3f9a1c0e7b5d"


@pytest.fixture(scope="module")
def secrets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secrets")

    def certify(name, authority=None):
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2"
        command += f" -subj /CN={name} -keyout {name}.key -out {name}.crt"
        if authority:
            command += f" -CA {authority}.crt -CAkey {authority}.key"
            command += " -addext subjectAltName=DNS:opsmith.test,IP:127.0.0.1"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)

    certify("ca")
    certify("other-ca")
    certify("server", "ca")
    certify("client", "ca")
    certify("foreign", "other-ca")
    (folder / "tokens").write_bytes(f"\ufeff# old\r\nretired\r\n\r\n {TOKEN} \r\n".encode())
    for name, text in {
        "right": TOKEN,
        "wrong": TOKEN + "0",
        "part": TOKEN[:-1],
        "none": "",
    }.items():
        (folder / name).write_text(text + "\n")
    return folder


@pytest.fixture(scope="module")
def guarded(secrets):
    files = {"tls_cert": "server.crt", "tls_key": "server.key", "tls_client_ca": "ca.crt"}
    files["token_file"] = "tokens"
    with Server(**{name: str(secrets / file) for name, file in files.items()}) as server:
        yield server


GOOD = {
    "tls-ca": "ca.crt",
    "tls-cert": "client.crt",
    "tls-key": "client.key",
    "token-file": "right",
}


def call(secrets, server, command, changes):
    flags = [f"--{name}={value}" for name, value in (GOOD | changes).items() if value]
    return opsmith(*command, "--server", server.address, *flags, cwd=secrets)


@pytest.mark.parametrize(
    "changes", [{}, {"tls-server-name": "opsmith.test"}, {"token-file": "tokens"}]
)
def test_caller_with_everything_is_served(tmp_path, secrets, guarded, changes):
    done = call(secrets, guarded, ["convert", CONVNET, "-o", tmp_path / "out"], changes)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("changes", "status", "message"),
    [
        ({"token-file": None}, 2, "the server wants a token"),
        ({"token-file": "wrong"}, 2, "does not know this token"),
        ({"token-file": "part"}, 2, "does not know this token"),
        ({"tls-cert": "foreign.crt", "tls-key": "foreign.key"}, 3, "the certificates match"),
        ({"tls-server-name": "other.test"}, 3, "name"),
        ({"tls-key": "server.key"}, 1, "is not the key of"),
        ({"tls-key": None}, 2, "needs both"),
        ({"tls-ca": "right"}, 1, "holds no certificate"),
        ({"token-file": "none"}, 1, "holds no token"),
    ],
)
def test_caller_is_rejected(tmp_path, secrets, guarded, changes, status, message):
    served = guarded.log.read_text().count('"status":"OK"')
    done = call(secrets, guarded, ["convert", CONVNET, "-o", tmp_path / "out"], changes)
    assert done.returncode == status
    assert re.fullmatch(f"(?i)error: .*{message}.*\n", done.stderr)
    assert not os.listdir(tmp_path)
    assert guarded.log.read_text().count('"status":"OK"') == served
    assert TOKEN[:-1] not in guarded.log.read_text() + done.stderr


def test_health_needs_no_token_but_does_need_tls(secrets, guarded):
    assert call(secrets, guarded, ["health"], {"token-file": None}).stdout == "SERVING\n"
    for changes, message in [
        ({"tls-cert": None, "tls-key": None}, "the certificates match"),
        ({"tls-ca": "other-ca.crt"}, "certificate chain"),
        ({"tls-ca": None, "tls-cert": None, "tls-key": None}, "without TLS"),
    ]:
        done = call(secrets, guarded, ["health"], changes)
        assert done.returncode == 3
        assert re.fullmatch(f"error: .*{message}.*\n", done.stderr)


def test_every_call_needs_the_token(api, secrets):
    with Server("--token-file", secrets / "tokens") as server:
        for method in api.service.methods:
            invoke = server.channel.stream_stream(f"/opsmith.v1.Converter/{method.name}")
            for header in (None, TOKEN, "Bearer", "Bearer # old", f"Basic {TOKEN}"):
                metadata = [("authorization", header)] if header else []
                assert invoke(iter([b""]), metadata=metadata).code().name == "UNAUTHENTICATED"
        stub = api.ConverterStub(server.channel)
        metadata = [("authorization", f"bearer {TOKEN}")]
        assert stub.ListOperators(api.ListOperatorsRequest(), metadata=metadata).operators


def test_token_passes_no_proxy_on_its_way_to_loopback(secrets):
    with (
        Server("--token-file", secrets / "tokens") as server,
        socket.create_server(("127.0.0.1", 0)) as proxy,
    ):
        variables = {
            "http_proxy": "http://{}:{}".format(*proxy.getsockname()),
            "OPSMITH_SERVER": server.address,
            "OPSMITH_TOKEN_FILE": str(secrets / "right"),
        }
        assert opsmith("ops", "Relu", env=variables).returncode == 0
        assert server.events("ListOperators")


def test_token_is_not_sent_in_clear_text_beyond_loopback(secrets):
    # The wildcard address is not loopback, yet would reach only this test's own socket.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        for address in (
            "0.0.0.0:{0}",
            "127.0.0.1:{0},0.0.0.0:{0}",
            "ipv4:127.0.0.1:{0},0.0.0.0:{0}",
        ):
            done = opsmith(
                "ops", "--server", address.format(port), "--token-file", secrets / "right"
            )
            assert done.returncode == 2
            assert "in clear text" in done.stderr
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


TLS = "--tls-cert server.crt --tls-key server.key"


@pytest.mark.parametrize(
    ("flags", "is_allowed"),
    [
        ("", False),
        (TLS, False),
        ("--token-file tokens", False),
        ("--insecure", True),
        (f"{TLS} --token-file tokens", True),
        (f"{TLS} --tls-client-ca ca.crt", True),
    ],
)
def test_listening_beyond_loopback(secrets, flags, is_allowed):
    # The port is taken, so a server that is allowed to listen stops at the next step.
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = [SERVER, "--listen", f"0.0.0.0:{taken.getsockname()[1]}", *flags.split()]
        done = subprocess.run(command, cwd=secrets, capture_output=True, text=True, timeout=60)
    assert done.returncode == (1 if is_allowed else 2)
    assert ("cannot listen" if is_allowed else "give --insecure") in done.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--token-file none", "holds no token"),
        ("--token-file missing", "cannot read missing"),
        ("--tls-client-ca ca.crt", "needs both"),
        ("--tls-cert server.crt --tls-key client.key", "is not the key of"),
    ],
)
def test_server_does_not_start_with_a_bad_secret(secrets, flags, message):
    command = [SERVER, "--listen", "127.0.0.1:0", *flags.split()]
    done = subprocess.run(command, cwd=secrets, capture_output=True, text=True, timeout=60)
    assert done.returncode in (1, 2)
    assert message in done.stderr


def test_weak_certificate_and_missing_port_are_named(tmp_path):
    command = "openssl req -x509 -newkey rsa:1024 -noenc -subj /CN=a -keyout key -out crt"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    for flags, cause in [
        ("--listen 127.0.0.1:0 --tls-cert crt --tls-key key", "key too small"),
        ("--listen 127.0.0.1", "has no port"),
    ]:
        done = subprocess.run(
            [SERVER, *flags.split()], cwd=tmp_path, capture_output=True, text=True, timeout=60
        )
        assert done.returncode != 0 and cause in done.stderr
