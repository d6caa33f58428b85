"""Serve the console on loopback, and nowhere else."""

import gc
import os
import secrets
import socket
from collections.abc import Callable
from pathlib import Path

import uvicorn

from migwarden.console.app import create_app
from migwarden.console.live import Cluster
from migwarden.console.policy_file import PolicyFile
from migwarden.console.versions import BrokenFileError
from migwarden.errors import UserError
from migwarden.validation import load_policy


def serve(policy: Path, kubeconfig: Path | None, context: str | None, port: int, ready: Callable[[str], None]) -> None:
    """`ready` is told the address, with its token, once that can be opened."""
    file = PolicyFile(policy)
    try:
        _ = file.read().data
    except BrokenFileError:
        # This raises the same errors, with the files named from the working directory.
        load_policy(policy)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise UserError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Pass another --port."
        ) from None
    token = secrets.token_urlsafe(32)
    app = create_app(file, Cluster(kubeconfig, context), token)
    config = uvicorn.Config(app, log_level="warning", ws="none", proxy_headers=False, timeout_graceful_shutdown=5)
    config.load()
    # A report makes many small objects, and each full collection would walk every module and the policy again.
    gc.freeze()
    with listener:
        ready(f"http://127.0.0.1:{listener.getsockname()[1]}/#token={token}")
        uvicorn.Server(config).run([listener])
