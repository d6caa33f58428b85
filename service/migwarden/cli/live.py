"""Read the cluster for a command."""

import asyncio
from collections.abc import Collection
from http import HTTPStatus
from itertools import count
from pathlib import Path

from migwarden.cli import options, terminal
from migwarden.cluster import questions
from migwarden.cluster.api import ClusterError, connect, path
from migwarden.cluster.questions import Answer
from migwarden.cluster.snapshot import READS, Snapshot, take
from migwarden.errors import UserError, printable
from migwarden.kube.meta import Labelled
from migwarden.kube.naming import check_namespace


def snapshot(kubeconfig: Path | None, context: str | None, namespace: str | None, known: bool = False) -> Snapshot:
    """A namespace that does not exist is reported as an error, unless it is `known`, as a project's is."""
    if namespace:
        check_namespace(namespace)

    async def read() -> Snapshot:
        with terminal.progress("Reading the cluster") as show:
            done = count(1)
            async with connect(kubeconfig, context) as api:
                return await take(api, namespace, lambda _: show("Reading the cluster", next(done), READS))

    found = asyncio.run(read())
    if namespace and not known and found.sees("namespaces") and not found.namespaces:
        raise UserError(printable(f'The cluster has no namespace "{namespace}".'))
    return found


class NoLabelsError(UserError):
    """The cluster was reached, but the namespace does not exist or may not be read."""


def labels(name: str, kubeconfig: Path | None, context: str | None) -> dict[str, str]:
    async def read() -> Labelled | None:
        async with connect(kubeconfig, context) as api:
            return await api.get(path("namespaces", name), Labelled)

    try:
        found = asyncio.run(read())
    except ClusterError as error:
        if error.status == HTTPStatus.FORBIDDEN:
            raise NoLabelsError("You may not read it in the cluster.") from None
        raise
    if found is None:
        raise NoLabelsError("The cluster has no such namespace.")
    return found.metadata.labels


def answers(kubeconfig: Path | None, context: str | None, namespaces: Collection[str]) -> dict[str, Answer]:
    """For a command that has no policy file. The empty name stands for the namespace of the context."""

    async def ask() -> dict[str, Answer]:
        async with connect(kubeconfig, context) as api:
            named = sorted({name or api.credentials.namespace for name in namespaces})
            for name in named:
                check_namespace(name)
            return {name: await questions.ask(api, name) for name in named}

    try:
        return asyncio.run(ask())
    except UserError as error:
        raise UserError(f"{options.NO_POLICY}\nThe cluster could not stand in for it. {error}") from None
