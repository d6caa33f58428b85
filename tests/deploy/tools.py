"""Pulumi, OpenTofu and kubectl, run against a sandbox as docs/deploying.md says."""

import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import suppress
from types import MappingProxyType

import pytest
import yaml
from pydantic.alias_generators import to_snake

from migwarden.errors import UserError
from migwarden.programs import run
from migwarden.sandbox import tools
from tests.deploy import scenario

MANAGED_KINDS = {"PriorityClass", "LimitRange", "ResourceQuota"}


def documented(language, containing):
    """The one example in docs/deploying.md that has these words."""
    examples = re.findall(rf"```{language}\n(.*?)```", (scenario.ROOT / "docs/deploying.md").read_text(), re.DOTALL)
    [example] = [example for example in examples if containing in example]
    return example


def with_kubectl(sandbox):
    return sandbox.env | {"PATH": f"{tools.program('kubectl').parent}{os.pathsep}{os.environ['PATH']}"}


def run_documented(sandbox, folder, containing):
    return run(["bash", "-euo", "pipefail", "-c", documented("sh", containing)], env=with_kubectl(sandbox), cwd=folder)


class Tool:
    """Lets tests share one sandbox in any order: each names the policy that it needs with `start_from`."""

    # Keyword arguments of `apply`.
    QUICKLY = REFRESHED = MappingProxyType({})
    BY_SERVICE = MappingProxyType({"managed_by": "service"})

    def __init__(self, sandbox, folder):
        self.sandbox, self.folder = sandbox, folder
        self.deployed = None

    def start_from(self, policy_text):
        """A deploy takes many seconds, so it is skipped where the last one has left just this."""
        if self.deployed != (policy_text, (), {}):
            self.apply(policy_text)
        self.sandbox.wait_for_service()

    def apply(self, policy_text, *options, **arguments):
        self.deployed = None
        self._apply(policy_text, *options, **arguments)
        self.deployed = (policy_text, options, arguments)

    def apply_interrupted(self, policy_text, seconds):
        """With Ctrl-C after that long. Whether it succeeded all the same."""
        self.deployed = None
        command, env, folder = self._command(policy_text)
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, env=env, cwd=folder, start_new_session=True, **quiet) as deploy:
            with suppress(subprocess.TimeoutExpired):
                deploy.wait(seconds)
            with suppress(ProcessLookupError):
                os.killpg(deploy.pid, signal.SIGINT)
        return deploy.returncode == 0

    def switch_to_service(self, policy_text):
        self.apply(policy_text, **self.BY_SERVICE)

    def switch_to_stack(self, policy_text):
        self.apply(policy_text)

    def destroy(self):
        self.deployed = None
        self._destroy()
        scenario.wait_until_all_is_gone(self.sandbox)


def as_options(arguments):
    return [word for name, value in arguments.items() for word in (f"--{name.replace('_', '-')}", value)]


class Pulumi(Tool):
    """The sandbox's own stack."""

    QUICKLY = MappingProxyType({"flags": ["--skip-preview"]})
    REFRESHED = MappingProxyType({"flags": ["--refresh"]})

    def _apply(self, policy_text, flags=(), **arguments):
        self.sandbox.configure(policy_text, **arguments)
        self.sandbox.pulumi("up", "--yes", *flags)

    def _command(self, policy_text):
        self.sandbox.configure(policy_text)
        stack = self.sandbox.stack
        return [tools.program("pulumi"), "up", "--yes", "--skip-preview", "--non-interactive"], stack.env, stack.program

    def switch_to_service(self, policy_text):
        with pytest.raises(UserError, match="First deploy once with"):
            self.apply(policy_text, **self.BY_SERVICE)
        program = self.sandbox.stack.program / "__main__.py"
        plain = program.read_text()
        option = "pulumi.ResourceOptions(retain_on_delete=True)"
        assert option in (scenario.ROOT / "docs/deploying.md").read_text()
        program.write_text(f"import pulumi\n{plain.rstrip().removesuffix(')')}, {option})\n")
        self.apply(policy_text, **self.QUICKLY)
        program.write_text(plain)
        self.apply(policy_text, **self.BY_SERVICE, **self.QUICKLY)

    def held_kinds(self):
        resources = json.loads(self.sandbox.pulumi("stack", "export").stdout)["deployment"]["resources"]
        return {resource["type"].rpartition(":")[2] for resource in resources} & MANAGED_KINDS

    def _destroy(self):
        self.sandbox.destroy()

    def assert_no_changes(self):
        self.sandbox.pulumi("preview", "--refresh", "--expect-no-changes", "--diff")


class Kubectl(Tool):
    """The documented commands, with these options of `migwarden render`."""

    def __init__(self, sandbox, folder, options):
        super().__init__(sandbox, folder)
        self.options = ["--image", sandbox.image, *options]

    def render(self, policy_text, *options):
        (self.folder / "migwarden.yaml").write_text(scenario.render(self.folder, policy_text, *self.options, *options))

    def _command(self, policy_text, **arguments):
        self.render(policy_text, *as_options(arguments))
        if arguments.get("managed_by") == "service":
            script = f"kubectl apply --server-side -f migwarden.yaml\n{documented('sh', 'kubectl wait -f')}"
        else:
            script = documented("sh", "stage!=projects")
        return ["bash", "-euo", "pipefail", "-c", script], with_kubectl(self.sandbox), self.folder

    def held_kinds(self):
        return {
            manifest["kind"] for manifest in yaml.safe_load_all((self.folder / "migwarden.yaml").read_text())
        } & MANAGED_KINDS

    def _apply(self, policy_text, **arguments):
        command, env, folder = self._command(policy_text, **arguments)
        run(command, env=env, cwd=folder)

    def _destroy(self):
        if scenario.ours(self.sandbox):
            run_documented(self.sandbox, self.folder, "kubectl delete -f")


class Tofu(Tool):
    """A copy of the example in infra/terraform."""

    def __init__(self, sandbox, folder):
        super().__init__(sandbox, folder / "terraform")
        shutil.copytree(
            scenario.ROOT / "infra/terraform", self.folder, ignore=shutil.ignore_patterns(".terraform*", "*.tfstate*")
        )
        # The mirror files the provider under Terraform's registry, and OpenTofu looks under its own.
        [filed] = tools.opentofu_mirror().iterdir()
        mirror = folder / "mirror"
        shutil.copytree(filed, mirror / filed.name.replace("terraform.io", "opentofu.org"), copy_function=os.symlink)
        settings = folder / "tofurc"
        settings.write_text(f'provider_installation {{\n  filesystem_mirror {{ path = "{mirror}" }}\n}}\n')
        self._env = {key: value for key, value in sandbox.env.items() if not key.startswith(("TF_", "TOFU_"))}
        self._env |= {"TF_CLI_CONFIG_FILE": str(settings), "KUBE_CONFIG_PATH": str(sandbox.kubeconfig)}
        self.module = self.folder / "migwarden/main.tf.json"

    def run(self, command, *arguments, **options):
        words = [tools.program("tofu"), command, "-no-color", *arguments]
        return run(words, env=self._env, cwd=self.folder, **options)

    def render(self, policy_text, *options):
        options = ["--image", self.sandbox.image, "--replicas", str(self.sandbox.default_replicas), *options]
        self.module.write_text(scenario.render(self.folder, policy_text, "--format", "terraform", *options))
        if not (self.folder / ".terraform").exists():
            self.run("init")

    def _apply(self, policy_text, *options, **arguments):
        self.render(policy_text, *options, *as_options(arguments))
        self.run("apply", "-auto-approve")

    def _command(self, policy_text):
        self.render(policy_text)
        return [tools.program("tofu"), "apply", "-auto-approve"], self._env, self.folder

    def switch_to_stack(self, policy_text):
        imports = self.folder / "imports.tf"
        blocks = documented("hcl", "jsondecode").split("\n\n")
        # The docs say to leave out the block for a kind that the policy does not have.
        imports.write_text("\n\n".join(each for each in blocks if "DeviceClass" not in each or "dra:" in policy_text))
        self.apply(policy_text)
        imports.unlink()

    def held_kinds(self):
        listed = run([tools.program("tofu"), "state", "list"], env=self._env, cwd=self.folder).stdout
        return {kind for kind in MANAGED_KINDS if f"kubernetes_{to_snake(kind)}_v1" in listed}

    def assert_no_changes(self):
        plan = self.run("plan", "-detailed-exitcode", check=False)
        assert plan.returncode == 0, plan.stdout + plan.stderr

    def _destroy(self):
        self.run("destroy", "-auto-approve")
