"""A real Prometheus on loopback, with its default limits on queries."""

import json
import socket
import struct
import subprocess
from contextlib import contextmanager, suppress

import urllib3

from migwarden.programs import wait_until
from migwarden.sandbox import tools

# So that it takes samples of any age, in any order of series.
_TAKING_HISTORY = (
    "--web.enable-remote-write-receiver",
    "--storage.tsdb.min-block-duration=5y",
    "--storage.tsdb.max-block-duration=5y",
)


def _varint(number):
    low, rest = number & 127, number >> 7
    return bytes([low | 128]) + _varint(rest) if rest else bytes([low])


def _field(number, content):
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def samples(points):
    """Seconds and values, in the remote-write protocol's protobuf. Series with the same points can share them."""
    return b"".join(
        _field(2, b"\x09" + struct.pack("<d", value) + b"\x10" + _varint(time * 1000)) for time, value in points
    )


def record(url, metric, labels, encoded):
    """Write one series' history. conda-forge has no promtool, which would do that from a file."""
    pairs = sorted((labels | {"__name__": metric}).items())
    named = (_field(1, _field(1, key.encode()) + _field(2, value.encode())) for key, value in pairs)
    message = _field(1, b"".join(named) + encoded)
    # In Snappy's format, this is one stretch that is not compressed.
    body = _varint(len(message)) + b"\xfc" + struct.pack("<I", len(message) - 1) + message
    answer = urllib3.request("POST", f"{url}/api/v1/write", body=body, timeout=120)
    assert answer.status == 204, answer.data


@contextmanager
def prometheus(folder, *flags, config=None):
    """Yields its URL."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    (folder / "prometheus.yml").write_text(json.dumps(config or {}))
    command = [tools.program("prometheus"), f"--web.listen-address={address}", "--storage.tsdb.retention.time=10y"]

    def is_ready():
        assert server.poll() is None, (folder / "log").read_text()
        with suppress(urllib3.exceptions.HTTPError):
            return urllib3.request("GET", f"http://{address}/-/ready", retries=False).status == 200

    with (
        (folder / "log").open("w") as log,
        subprocess.Popen([*command, *_TAKING_HISTORY, *flags], cwd=folder, stderr=log) as server,
    ):
        try:
            wait_until(is_ready, "Prometheus", 120)
            yield f"http://{address}"
        finally:
            server.kill()


def query(url, expression):
    """By each series' labels, as a sorted tuple of their values."""
    answer = urllib3.request("GET", f"{url}/api/v1/query", fields={"query": expression}).json()
    assert answer["status"] == "success", answer
    return {tuple(sorted(each["metric"].values())): float(each["value"][1]) for each in answer["data"]["result"]}
