"""Run the command in this process, away from the user's own cluster and terminal settings."""

import contextlib
import io
import os
import sys
from subprocess import CompletedProcess
from unittest import mock

from migwarden.cli.app import main


def invoke(*arguments, folder, stdin=b"", env=None):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with (
        contextlib.chdir(folder),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        mock.patch.dict(os.environ, {"HOME": str(folder), **(env or {})}, clear=True),
        mock.patch.multiple(sys, argv=["migwarden", *map(str, arguments)], stdin=io.TextIOWrapper(io.BytesIO(stdin))),
    ):
        try:
            main()
        except SystemExit as end:
            status = end.code
    return CompletedProcess(arguments, status, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())
