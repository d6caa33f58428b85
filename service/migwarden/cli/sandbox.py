"""`migwarden sandbox up`, `down` and `demo`."""

import hashlib
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from migwarden.cli import options
from migwarden.errors import printable

if TYPE_CHECKING:
    from migwarden.sandbox.base import Sandbox

app = typer.Typer(help="Try the policy on a throwaway cluster with fake GPUs.", no_args_is_help=True)

KindOption = Annotated[bool, typer.Option("--kind", help="Run on kind, with the service's image. Needs Docker.")]
KubernetesOption = Annotated[
    str | None,
    options.kubernetes("The Kubernetes version: 1.34, or 1.37, which is built with Go on first use.", "1.34"),
]


@app.command()
def up(
    policy: options.Policy = None,
    kind: KindOption = False,
    kubernetes: KubernetesOption = None,
    replicas: Annotated[
        int | None,
        typer.Option(
            min=1, max=9, metavar="N", help="The number of replicas of the service.", show_default="1, or 2 on kind"
        ),
    ] = None,
) -> None:
    """Start the sandbox if needed, and deploy the policy to it.

    Prints the path of its kubeconfig. Its state is in the folder $MIGWARDEN_SANDBOX_DIR, or else in .sandbox.
    """
    from migwarden.sandbox.choice import choose_sandbox

    options.load(policy, warn=True)
    sandbox = choose_sandbox(kind=kind, kubernetes=kubernetes)
    with _alone_in(sandbox):
        is_new = sandbox.folder.record() is None
        try:
            _deploy(sandbox, options.policy_path(policy), replicas)
        except BaseException:
            if is_new:
                sandbox.down()
            raise
    print(sandbox.kubeconfig)


@app.command()
def down() -> None:
    """Stop the sandbox and delete its state."""
    from migwarden.programs import say
    from migwarden.sandbox.choice import choose_sandbox

    sandbox = choose_sandbox()
    with _alone_in(sandbox):
        existed = sandbox.folder.record()
        sandbox.down()
    say(f"Removed the sandbox in {sandbox.folder.path}" if existed else f"There is no sandbox in {sandbox.folder.path}")


@app.command()
def demo(policy: options.Policy = None, kind: KindOption = False, kubernetes: KubernetesOption = None) -> None:
    """Try three MIG pods in a temporary sandbox, see a borrowed slice taken back, and clean up.

    It uses your policy if a project there has a MIG grant that the fake nodes can serve, or else an example.
    """
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from migwarden.programs import say
    from migwarden.sandbox.choice import choose_sandbox

    own = options.load(policy, warn=True).resolver if options.has_policy(policy) else None
    with tempfile.TemporaryDirectory(prefix="migwarden-demo-") as scratch:
        sandbox = choose_sandbox(Path(scratch), kind=kind, kubernetes=kubernetes)
        from migwarden.sandbox.demo import SHARING_POLICY, plan_for, take_a_slice_back, try_three_pods

        with _alone_in(sandbox), sandbox:
            plan = plan_for(sandbox, own)
            if plan.note:
                say(plan.note)
            _deploy(
                sandbox,
                plan.resolver.policy.canonical_json().decode() if plan.note else options.policy_path(policy),
                None,
            )
            attempts = try_three_pods(sandbox, plan)
            say("Next, an example policy in which one project may borrow what another is granted.")
            _deploy(sandbox, SHARING_POLICY, None)
            borrowing = take_a_slice_back(sandbox, plan)
    for title, rows in (
        (f"Pods in {plan.project}", attempts),
        ("vision borrows, then speech needs its slice", borrowing),
    ):
        table = Table("pod", "asks for", "result", "why", title=title, show_lines=True)
        table.columns[-1].overflow = "fold"
        for row in rows:
            result = Text(row.result, {"scheduled": "green", "refused": "red", "evicted": "yellow"}[row.result])
            table.add_row(row.pod, row.asks, result, Text(" ".join(map(printable, row.detail.splitlines()))))
        Console().print(table)
    if not all(attempt.is_right for attempt in (*attempts, *borrowing)):
        raise typer.Exit(1)


def _deploy(sandbox: "Sandbox", policy: Path | str, replicas: int | None) -> None:
    """`policy` is a file, or the policy's text."""
    from migwarden.programs import say
    from migwarden.sandbox.stack import end_abandoned_updates

    sandbox.start()
    end_abandoned_updates(sandbox.folder, sandbox.processes)
    what = printable(str(policy)) if isinstance(policy, Path) else "the policy"
    say(f"The cluster is up. Deploying {what} with `pulumi up`")
    output = sandbox.deploy(policy, replicas=replicas or sandbox.default_replicas).stdout
    say("Resources:" + output.rpartition("Resources:")[2].rstrip())


@contextmanager
def _alone_in(sandbox: "Sandbox") -> Iterator[None]:
    """Lock the sandbox's folder against other commands, and make SIGTERM clean up as Ctrl-C does."""
    from migwarden.sandbox.tools import locked

    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with locked(f"locks/{hashlib.sha256(bytes(sandbox.folder.path)).hexdigest()[:16]}", "this sandbox"):
        yield
