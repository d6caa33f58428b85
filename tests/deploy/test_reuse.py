"""The component in other people's stacks: installed, with resource options, and from another language."""

import json
import os
import shutil
import sys
import sysconfig
import zipfile

import pytest
import yaml

from migwarden import __version__, names
from migwarden.programs import run
from migwarden.sandbox.embedded import EmbeddedSandbox
from pulumi_migwarden import Governance, GovernanceArgs
from tests.cases import POLICIES
from tests.deploy import scenario
from tests.deploy.scenario import IMAGE, ROOT, SMALL, policy, usable
from tests.deploy.tools import documented

GRANTS = {"lab": {f"nvidia.com/mig-{SMALL}": 1}}
WITH_OPTIONS = """
import os
import pulumi
import pulumi_kubernetes as kubernetes
from pulumi_migwarden import Governance

cluster = kubernetes.Provider("cluster", kubeconfig=os.environ["THE_CLUSTER"])
platform = pulumi.ComponentResource("example:index:Platform", "platform")
here = pulumi.ResourceOptions(provider=cluster)
build = kubernetes.core.v1.ConfigMap("build", opts=here)
policy = {"version": 1, "cluster": {"gpuClass": {"name": "gpu", "priority": 9}, "gpus": {"1g.12gb": 1}}}
policy |= {"tiers": {"batch": {"priority": 5}}, "projects": {"lab": None, "open": {"gpus": None}}}
policy["nodePools"] = {"h100": {"selector": {"a": "b"}, "cards": {"model": "H100-NVL", "nodes": 1, "perNode": 1}}}
arguments = {"policy": policy, "image": build.metadata.uid.apply(lambda uid: f"built:{uid}"), "replicas": 1}
governance = Governance("governance", arguments, pulumi.ResourceOptions(parent=platform, %s))

kubernetes.core.v1.Secret("registry", metadata={"namespace": governance.namespace}, opts=here)
kubernetes.core.v1.ConfigMap("after", metadata={"namespace": "lab"}, data=governance.tier_classes, opts=here)
for name in Governance.__annotations__:
    pulumi.export(name, getattr(governance, name))
pulumi.export("priority", governance.priority_tiers.priority_classes["tier-batch"].value)
pulumi.export("replicas", governance.admission_service.deployment.spec.replicas)
pulumi.export("quota", governance.project_quotas.resource_quotas["lab"].metadata.namespace)
"""


def python_project(folder, program):
    folder.mkdir(exist_ok=True)
    (folder / "Pulumi.yaml").write_text(f"name: {folder.name}\nruntime: python\n")
    (folder / "__main__.py").write_text(program)
    return folder


def outputs(stack):
    return json.loads(stack.run("stack", "output", "--json").stdout)


@pytest.fixture
def up(sandbox):
    """Deploys a stack, and destroys it after the test, because a cluster takes only one."""
    stacks = []

    def deploy(stack, *options):
        stacks.append(stack)
        stack.run("up", "--yes", *options)

    yield deploy
    for stack in stacks:
        stack.run("destroy", "--yes", "--skip-preview")
    scenario.wait_until_all_is_gone(sandbox)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the project's sources as they are now."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("service", "components"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    for words in (["init"], ["add", "."], ["commit", "-m", "Sources"]):
        run(["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *words], cwd=folder, env=env)
    return folder


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run([sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder], cwd=ROOT)
    return next(folder.glob("*.whl"))


@pytest.mark.slow
def test_the_wheel_installs_only_our_two_packages(wheel):
    tops = {name.partition("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    assert tops == {"migwarden", "pulumi_migwarden", f"migwarden-{__version__}.dist-info"}


def install(source, venv):
    """An environment with its own copy of the project, which borrows the dependencies of this one."""
    run([sys.executable, "-m", "venv", "--without-pip", venv])
    (next(venv.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    python = venv / "bin/python"
    run(
        [
            python,
            "-m",
            "pip",
            "install",
            "--no-deps",
            "--no-index",
            "--no-build-isolation",
            "--ignore-installed",
            source,
        ]
    )
    where = run([python, "-c", "import migwarden as a, pulumi_migwarden as b; print(a, b)"], cwd=venv).stdout
    assert where.count(str(venv)) == 2
    return python


@pytest.mark.slow
def test_sandbox_up_works_when_installed_from_git(repository, tmp_path):
    python = install(f"git+{repository.as_uri()}", tmp_path / "venv")
    (tmp_path / "policy.yaml").write_text(policy({"lab": [SMALL]}))
    own = EmbeddedSandbox(tmp_path / "sandbox")
    try:
        env = os.environ | {"MIGWARDEN_SANDBOX_DIR": str(tmp_path / "sandbox")}
        run([python.with_name("migwarden"), "sandbox", "up"], cwd=tmp_path, env=env)
        assert usable(own, "lab") == [SMALL]
    finally:
        own.down()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_manuals_ten_line_stack_enforces(sandbox, up, source, wheel, repository, tmp_path):
    program = documented("python", "import Governance")
    assert len(program.splitlines()) <= 10
    project = python_project(tmp_path / f"from-{source}", program)
    (project / "policy.yaml").write_text(policy({"lab": [SMALL]}))
    python = install(wheel if source == "wheel" else f"git+{repository.as_uri()}", tmp_path / "venv")
    stack = sandbox.stack_for(project)
    stack.env["PULUMI_PYTHON_CMD"] = str(python)
    up(stack, "--skip-preview")
    assert (usable(sandbox, "lab"), outputs(stack)) == ([SMALL], {"grants": GRANTS})


def test_the_checkouts_stack_names_a_missing_image_and_previews_with_one(sandbox, tmp_path):
    shutil.copy(ROOT / "Pulumi.yaml", tmp_path)
    shutil.copytree(ROOT / "infra", tmp_path / "infra")
    shutil.copy(POLICIES["tiers"], tmp_path / "infra/policy.yaml")
    (tmp_path / ".venv").symlink_to(sys.prefix)
    stack = sandbox.stack_for(tmp_path)
    refused = stack.run("preview", check=False)
    assert refused.returncode != 0
    assert "`image` must name the service's image" in refused.stdout
    assert "Traceback" not in refused.stdout + refused.stderr
    assert "governance-tier-4-aux create" in stack.run("preview", "--config", f"image={IMAGE}").stdout


def test_a_bad_image_that_is_an_output_is_named_without_a_traceback(sandbox, tmp_path):
    program = documented("python", "import Governance").replace(
        '"registry.example/migwarden:0.3.0"', 'pulumi.Output.concat("")'
    )
    project = python_project(tmp_path / "late", program)
    (project / "policy.yaml").write_text(policy({}))
    refused = sandbox.stack_for(project).run("preview", check=False)
    assert refused.returncode != 0
    assert "`image` must name the service's image" in refused.stdout
    assert "Traceback" not in refused.stdout + refused.stderr


def test_resource_options_an_image_built_in_the_stack_and_the_outputs(sandbox, up, tmp_path):
    project = python_project(tmp_path / "options", WITH_OPTIONS % "provider=cluster")
    stack = sandbox.stack_for(project)
    stack.env |= {"THE_CLUSTER": str(sandbox.kubeconfig)}
    stack.run("config", "set", "--path", "pulumi:disable-default-providers[0]", "kubernetes")
    up(stack)
    assert usable(sandbox, "lab") == [SMALL]

    deployment = sandbox.api.read("Deployment", names.SERVICE, names.NAMESPACE)
    config_maps = sandbox.api.list("ConfigMap", "default")
    [build] = [config_map for config_map in config_maps if config_map["metadata"]["name"].startswith("build")]
    assert deployment["spec"]["template"]["spec"]["containers"][0]["image"] == f"built:{build['metadata']['uid']}"
    exported = outputs(stack)
    configs = yaml.safe_load(exported.pop("mig_parted_config"))["mig-configs"]
    assert configs[exported.pop("mig_parted_labels")["h100-1"]][0]["mig-devices"] == {SMALL: 7}
    assert exported == {
        "namespace": names.NAMESPACE,
        **{name: {} for name in ("per_user", "borrow", "gpu_limits", "runtimes")},
        "loans": [],
        "tier_classes": {"batch": "tier-batch"},
        "priority_classes": {"gpu": 9, "migwarden": names.SERVICE_PRIORITY, "tier-batch": 5},
        "grants": GRANTS,
        "policy_digest": sandbox.api.read("ConfigMap", names.POLICY_CONFIG_MAP, names.NAMESPACE)["data"]["digest"],
        "priority": 5,
        "replicas": 1,
        "quota": "lab",
    }

    resources = json.loads(stack.run("stack", "export").stdout)["deployment"]["resources"]
    by_name = {resource["urn"].rpartition("::")[2]: resource for resource in resources}
    by_type = {resource["type"]: resource for resource in resources}
    assert by_type["migwarden:index:Governance"]["parent"] == by_name["platform"]["urn"]
    assert by_name["governance-migwarden-deploy"]["urn"] in by_name["after"]["dependencies"]
    assert [":Namespace::" in urn for urn in by_name["registry"]["dependencies"]] == [True]

    python_project(project, WITH_OPTIONS % "providers=[cluster]")
    stack.run("preview", "--expect-no-changes")


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    """The files that make a checkout a Pulumi package, after `make install`."""
    folder = tmp_path_factory.mktemp("package") / "migwarden"
    folder.mkdir()
    for name in ("PulumiPlugin.yaml", "__main__.py", "Pulumi.yaml", "pyproject.toml"):
        shutil.copy(ROOT / name, folder)
    for name, target in {"service": ROOT / "service", "components": ROOT / "components", ".venv": sys.prefix}.items():
        (folder / name).symlink_to(target)
    return folder


@pytest.fixture
def yaml_stack(sandbox, package, tmp_path):
    (tmp_path / "Pulumi.yaml").write_text(documented("yaml", "runtime: yaml"))
    (tmp_path / "policy.yaml").write_text(policy({"lab": [SMALL]}))
    stack = sandbox.stack_for(tmp_path, newer_engine=True)
    stack.run("package", "add", str(package))
    return stack


def test_the_schema_describes_every_argument_and_output(yaml_stack, package):
    schema = json.loads(yaml_stack.run("package", "get-schema", str(package)).stdout)
    component = schema["resources"]["migwarden:index:Governance"]
    assert (schema["version"], component["requiredInputs"]) == (__version__, ["image"])
    for described, declared in (("inputProperties", GovernanceArgs), ("properties", Governance)):
        assert len(component[described]) == len(declared.__annotations__)
        assert all(field["description"] for field in component[described].values())


@pytest.mark.parametrize(
    ("instead", "message"),
    [
        ("policy: 'version: 2'", "this release reads version 1 only"),
        ("policy: {version: 1}", "pass it as YAML or JSON text"),
    ],
)
def test_a_yaml_programs_bad_policy_is_named_without_a_traceback(yaml_stack, tmp_path, instead, message):
    program = tmp_path / "Pulumi.yaml"
    program.write_text(program.read_text().replace("policyFile: policy.yaml", instead))
    refused = yaml_stack.run("preview", check=False)
    assert refused.returncode != 0
    assert message in refused.stdout
    assert 'File "' not in refused.stdout + refused.stderr


def test_the_manuals_yaml_program_enforces(sandbox, up, yaml_stack):
    up(yaml_stack)
    assert (usable(sandbox, "lab"), outputs(yaml_stack)) == ([SMALL], {"grants": GRANTS})
    assert len(sandbox.service_pods()) == 1
