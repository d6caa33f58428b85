"""The first release, from the repository's history, to compare this one with."""

import io
import os
import subprocess
import tarfile
from pathlib import Path

from bench.results import Invalid
from migwarden.sandbox.embedded import EmbeddedSandbox

_COMMIT = "99ebc15"
_IMAGE = "migwarden:0.1.0"


def deploy(sandbox: EmbeddedSandbox, policy: str, replicas: int) -> None:
    folder = sandbox.folder.state / "released"
    packed = subprocess.run(
        ["git", "archive", _COMMIT, "service", "components"], cwd=Path(__file__).parents[1], capture_output=True
    )
    if packed.returncode:
        raise Invalid("This needs the repository's history.")
    with tarfile.open(fileobj=io.BytesIO(packed.stdout)) as archive:
        archive.extractall(folder, filter="data")
    sandbox.load_image(_IMAGE, folder / "service")
    sandbox.configure(policy, image=_IMAGE, replicas=replicas)
    stack = sandbox.stack_for(sandbox.stack.program)
    stack.env |= {"PYTHONPATH": f"{folder / 'service'}{os.pathsep}{folder / 'components'}"}
    stack.run("up", "--yes", "--skip-preview")
