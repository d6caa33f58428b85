"""etcd and Kubernetes' three control-plane programs, as local processes on loopback."""

import secrets
import socket
from contextlib import ExitStack
from datetime import UTC, datetime
from ipaddress import IPv4Address

import msgspec

from migwarden.kube.dra import SCHEDULER
from migwarden.sandbox import tools
from migwarden.sandbox.client import write_kubeconfig
from migwarden.sandbox.folder import Folder
from migwarden.server import keys

HOST = "127.0.0.1"
_SCHEDULER_CONFIG = "scheduler.kubeconfig"


class Addresses(msgspec.Struct):
    api_port: int
    etcd_port: int
    etcd_peer_port: int
    # The first three bytes of two neighbouring /24s in 127.0.0.0/8, picked at random so that sandboxes can coexist.
    services: str
    pods: str


def addresses(folder: Folder) -> Addresses:
    return msgspec.json.decode((folder.state / "addresses.json").read_bytes(), type=Addresses)


def prepare(folder: Folder) -> None:
    """Choose the addresses and make the credentials of a new control plane."""
    with ExitStack() as held:
        api, etcd, peer = (held.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(3))
    second, third = 1 + secrets.randbelow(254), 2 * secrets.randbelow(127)
    chosen = Addresses(api, etcd, peer, f"127.{second}.{third}", f"127.{second}.{third + 1}")
    (folder.state / "addresses.json").write_bytes(msgspec.json.encode(chosen))
    # Every program serves with this one certificate, and the API server is etcd's client with it.
    loopback = keys.generate(datetime.now(UTC), IPv4Address(HOST), is_client=True)
    files = {"ca.crt": loopback.authority, "loopback.crt": loopback.certificate, "loopback.key": loopback.key}
    for name, pem in files.items():
        (folder.state / name).write_bytes(pem)
    # The scheduler has the identity that it has in any cluster, since the service knows its claims by that.
    users = {
        "admin,admin,system:masters": folder.kubeconfig,
        f"{SCHEDULER},scheduler": folder.state / _SCHEDULER_CONFIG,
    }
    tokens = {user: secrets.token_urlsafe() for user in users}
    (folder.state / "tokens.csv").write_text("".join(f"{token},{user}\n" for user, token in tokens.items()))
    for user, kubeconfig in users.items():
        write_kubeconfig(kubeconfig, f"https://{HOST}:{api}", loopback.authority, tokens[user])


def command(program: str, folder: Folder) -> list[str]:
    at, state = addresses(folder), folder.state
    authority, certificate, key = state / "ca.crt", state / "loopback.crt", state / "loopback.key"
    etcd, peer = f"https://{HOST}:{at.etcd_port}", f"https://{HOST}:{at.etcd_peer_port}"
    # The default of 20 requests a second would make the controllers the slowest part of most tests.
    client = {"kubeconfig": folder.kubeconfig, "leader-elect": "false", "secure-port": 0}
    client |= {"kube-api-qps": 500, "kube-api-burst": 1000}
    # Without client certificates, every user of the machine could write to etcd.
    etcd_tls = {"cert-file": certificate, "key-file": key, "trusted-ca-file": authority, "client-cert-auth": "true"}
    flags: dict[str, dict[str, object]] = {
        "etcd": {
            "data-dir": state / "etcd",
            "unsafe-no-fsync": "true",
            "listen-client-urls": etcd,
            "advertise-client-urls": etcd,
            "listen-peer-urls": peer,
            "initial-advertise-peer-urls": peer,
            "initial-cluster": f"default={peer}",
            **etcd_tls,
            **{f"peer-{flag}": value for flag, value in etcd_tls.items()},
        },
        "kube-apiserver": {
            "etcd-servers": etcd,
            "etcd-cafile": authority,
            "etcd-certfile": certificate,
            "etcd-keyfile": key,
            "bind-address": HOST,
            "advertise-address": HOST,
            "secure-port": at.api_port,
            "tls-cert-file": certificate,
            "tls-private-key-file": key,
            "endpoint-reconciler-type": "none",
            "authorization-mode": "RBAC",
            "token-auth-file": state / "tokens.csv",
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
            "service-cluster-ip-range": f"{at.services}.0/24",
            "allow-privileged": "true",
        },
        "kube-controller-manager": {
            **client,
            # Fake nodes send no heartbeats.
            "controllers": "*,-node-lifecycle-controller",
            "service-account-private-key-file": key,
            # As in any cluster, since the service tells a controller's pods from a person's by their creator.
            "use-service-account-credentials": "true",
            "root-ca-file": authority,
            "flex-volume-plugin-dir": state / "volume-plugins",
        },
        "kube-scheduler": client | {"kubeconfig": state / _SCHEDULER_CONFIG},
    }
    kubernetes = folder.claimed.kubernetes
    if kubernetes == tools.BUILT_VERSION and program != "etcd":
        # Scheduling groups are in beta there, and off unless asked for.
        flags[program] |= {"feature-gates": "GenericWorkload=true"}
        flags["kube-apiserver"] |= {"runtime-config": "scheduling.k8s.io/v1beta1=true"}
    path = tools.control_plane_program(program, kubernetes)
    return [str(path), *(f"--{flag}={value}" for flag, value in flags[program].items())]
