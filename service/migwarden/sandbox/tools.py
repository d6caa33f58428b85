"""The programs that sandboxes run, fetched on first use into one cache."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

from anyio.from_thread import start_blocking_portal
from filelock import FileLock, Timeout

from migwarden.errors import UserError
from migwarden.programs import run, say

KUBERNETES = "1.34.3"
# conda-forge has the first. The second is built from the Go module of that name beside this file.
DEFAULT_VERSION, BUILT_VERSION = VERSIONS = ("1.34", "1.37")
BUILT_KUBERNETES = "1.37.2"
CONTROL_PLANE = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
# The conda packages of each program. They get a prefix of their own, named after the first.
GROUPS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(CONTROL_PLANE, (f"kubernetes-server=={KUBERNETES}", "etcd>=3.4.16,<3.7")),
    "kubectl": (f"kubernetes-client=={KUBERNETES}",),
    "pulumi": ("pulumi-core==3.125.0", "pulumi-sdk-python==3.125.0"),
    "kind": ("kubernetes-kind==0.31.0",),
    "tofu": ("opentofu==1.11.5", "terraform-provider-kubernetes==3.1.0"),
    "opa": ("opa==1.17.0",),
    "prometheus": ("prometheus==2.34.0",),
    "actionlint": ("actionlint",),
}

GO_MODULE = Path(__file__).with_name("gotools")
# The versions that gotools/go.mod requires.
BUILT_PROVIDER = "4.25.0"
BUILT_ENGINE = "3.215.0"
PROVIDER = "pulumi-resource-kubernetes"
PROVIDER_MODULE = "github.com/pulumi/pulumi-kubernetes/provider/v4"
NO_DOWNLOADS = "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION"


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "migwarden"


@contextmanager
def locked(name: str, what: str) -> Iterator[None]:
    path = cache_folder() / f"{name}.lock"
    lock = FileLock(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        say(f"Waiting for another process that is working on {what}")
        lock.acquire()
    except OSError as error:
        raise UserError(f"Cannot use {cache_folder()} as a cache: {error.strerror}. Set XDG_CACHE_HOME.") from None
    try:
        yield
    finally:
        lock.release()


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """A folder of the cache that `fill` has filled, once, however many processes ask at a time."""
    folder = cache_folder() / name
    finished = folder / ".finished"
    if finished.exists():
        return folder
    with locked(name, name):
        if not finished.exists():
            # Conda prefixes cannot be moved, so the folder is filled in place and marked afterwards.
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            finished.touch()
    return folder


def program(name: str) -> Path:
    """The path of one of the programs in GROUPS."""
    specs = GROUPS[name]
    return cached(specs[0].replace("==", "-"), lambda prefix: _install(specs, prefix)) / "bin" / name


def control_plane_program(name: str, kubernetes: str) -> Path:
    """One etcd serves every version."""
    if kubernetes == DEFAULT_VERSION or name == "etcd":
        return program(name)

    def build(folder: Path) -> None:
        say(f"Building Kubernetes {BUILT_KUBERNETES} with Go. This takes about 15 minutes of CPU time, once.")
        major, minor = kubernetes.split(".")
        fields = {"gitVersion": f"v{BUILT_KUBERNETES}", "gitMajor": major, "gitMinor": minor}
        stamp = {f"k8s.io/component-base/version.{field}": value for field, value in fields.items()}
        _go_build(GO_MODULE.with_name(f"kubernetes-{kubernetes}"), "tool", stamp, f"{folder}/")

    return cached(f"kubernetes-{BUILT_KUBERNETES}-built", build) / name


def _install(specs: tuple[str, ...], prefix: Path) -> None:
    import rattler
    from rattler.exceptions import FetchRepoDataError, GatewayError, InstallerError, IoError, SolverError

    async def solve_and_install() -> None:
        downloads = cache_folder() / "downloads"
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=sys.stderr.isatty())

    say(f"Fetching {', '.join(specs)} from conda-forge")
    try:
        # In a thread, since the caller may be a test that runs an event loop of its own.
        with start_blocking_portal() as portal:
            portal.call(solve_and_install)
    except (FetchRepoDataError, GatewayError, InstallerError, IoError, SolverError) as error:
        raise UserError(f"Could not fetch {', '.join(specs)} from conda-forge: {error}") from None


def kubernetes_provider() -> Path:
    """Pulumi's Kubernetes provider: Pulumi's own download where that works, else our build."""
    built = f"{PROVIDER}-{BUILT_PROVIDER}-built"
    wanted = version("pulumi-kubernetes")
    already_built = wanted == BUILT_PROVIDER and (cache_folder() / built / ".finished").exists()
    if not already_built and os.environ.get(NO_DOWNLOADS, "").lower() not in ("1", "true"):
        try:
            home = cached(f"{PROVIDER}-{wanted}", lambda folder: _download_provider(wanted, folder))
            return home / "plugins" / f"resource-kubernetes-v{wanted}" / PROVIDER
        except UserError as error:
            say(str(error))
    return cached(built, _build_provider) / PROVIDER


def _download_provider(wanted: str, home: Path) -> None:
    say(f"Downloading Pulumi's Kubernetes provider {wanted}")
    env = os.environ | {"PULUMI_HOME": str(home), "PULUMI_SKIP_UPDATE_CHECK": "1"}
    run([program("pulumi"), "plugin", "install", "resource", "kubernetes", wanted], env=env)


def _build_provider(folder: Path) -> None:
    say(f"Building Pulumi's Kubernetes provider {BUILT_PROVIDER} with Go. This takes about 8 minutes, once.")
    with tempfile.TemporaryDirectory() as scratch:
        module = shutil.copytree(GO_MODULE, Path(scratch, "gotools"))
        _go(module, "mod", "download", PROVIDER_MODULE)
        upstream = Path(_go(module, "list", "-m", "-f", "{{.Dir}}", PROVIDER_MODULE).strip())
        shutil.copyfile(upstream / "cmd" / PROVIDER / "schema.json", module / "provider" / "schema.json")
        stamp = {f"{PROVIDER_MODULE}/pkg/version.Version": BUILT_PROVIDER}
        _go_build(module, "./provider", stamp, str(folder / PROVIDER))


def newer_engine() -> Path:
    """A folder with a Pulumi that can serve a Python component to other languages, and its YAML host."""

    def build(folder: Path) -> None:
        say(f"Building Pulumi {BUILT_ENGINE} and its YAML host with Go. This happens once, and takes minutes.")
        stamp = {"github.com/pulumi/pulumi/sdk/v3/go/common/version.Version": f"v{BUILT_ENGINE}"}
        _go_build(GO_MODULE, "tool", stamp, f"{folder}/")

    return cached(f"pulumi-{BUILT_ENGINE}-built", build)


def _go_build(module: Path, packages: str, stamp: dict[str, str], output: str) -> None:
    """`stamp` sets the variables from which a program reports its version."""
    flags = " ".join(f"-X {variable}={value}" for variable, value in stamp.items())
    _go(module, "build", "-ldflags", f"-s -w {flags}", "-o", output, packages)


def _go(module: Path, *arguments: str) -> str:
    if not shutil.which("go"):
        raise UserError("This build needs Go 1.26 or later, and there is no `go` on PATH.")
    env = os.environ | {"CGO_ENABLED": "0", "GOWORK": "off", "GOFLAGS": "-buildvcs=false"}
    return run(["go", *arguments], cwd=module, env=env).stdout


def opentofu_mirror() -> Path:
    """The folder to name as OpenTofu's `filesystem_mirror`; it holds hashicorp/kubernetes."""
    return program("tofu").parents[1] / "plugins"
