"""A real `migwarden console`, and a real Chromium to open it with. The benchmark uses them too."""

import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
from playwright.sync_api import Browser, sync_playwright


@dataclass
class Console:
    address: str
    api: httpx.Client

    def page(self, route: str) -> str:
        return f"{self.address.partition('#')[0]}#/{route}"

    def current(self) -> dict[str, str]:
        """The header that a write to the file as it is now needs."""
        return {"If-Match": self.api.get("policy").headers["ETag"]}


def copied(name: str, folder: Path) -> Path:
    """One of the policies beside this file."""
    return Path(shutil.copy(Path(__file__).with_name(name), folder))


def command(policy: Path, kubeconfig: Path, *options: str) -> list[str | Path]:
    return [sys.executable, "-m", "migwarden", "console", "--policy", policy, "--kubeconfig", kubeconfig, *options]


@contextmanager
def running_console(policy: Path, kubeconfig: Path) -> Iterator[Console]:
    with subprocess.Popen(command(policy, kubeconfig), stdout=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().strip() if process.stdout else ""
            assert address, "The console did not start."
            origin, _, token = address.partition("#token=")
            headers = {"Authorization": f"Bearer {token}"}
            with httpx.Client(base_url=f"{origin}api/", headers=headers, timeout=120, trust_env=False) as api:
                yield Console(address, api)
        finally:
            process.send_signal(signal.SIGTERM)


@contextmanager
def chromium() -> Iterator[Browser]:
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert program, "This needs Chromium on PATH, such as Debian's package chromium."
    quiet = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=quiet)
        try:
            yield browser
        finally:
            browser.close()
