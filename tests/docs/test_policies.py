"""Every policy that a page shows is valid. A fragment only has to leave out `version`."""

import re

import pytest
import yaml

from migwarden.policy.model import Tier
from migwarden.problems import PolicyError
from migwarden.programs import run
from migwarden.sandbox import tools
from migwarden.validation import load_policy, parse_policy
from tests.docs.pages import PAGES, ROOT, blocks, prose

# Any YAML is taken for a policy, so that a misspelt section fails, unless it has one of these keys at the top:
# a manifest's, a Pulumi program's, an Argo CD Application's, a workflow's, pre-commit's or JupyterHub's.
OTHER_YAML = {"apiVersion", "runtime", "spec", "jobs", "repos", "singleuser"}
# A block that starts with the name of its file is loaded together with the others of its page.
NAMED = re.compile(r"# ([-\w./]+\.yaml)\n")
TIER_KEYS = {field.alias for field in Tier.model_fields.values()}
INVALID = "# This policy is invalid."

POLICIES = [
    pytest.param(block.text, id=block.place)
    for page in PAGES
    for block in blocks(page)
    if block.language == "yaml"
    and not re.search(rf"^({'|'.join(OTHER_YAML)}):", block.text, re.MULTILINE)
    and not NAMED.match(block.text)
]


def validate(text):
    parse_policy((text if re.search("^version:", text, re.MULTILINE) else f"{text}\nversion: 1").encode())


@pytest.mark.parametrize("text", POLICIES)
def test_a_policy_is_valid_unless_it_says_that_it_is_not(text):
    if text.startswith(INVALID):
        with pytest.raises(PolicyError):
            validate(text)
    else:
        validate(text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_settings_within_sentences_are_valid(page):
    for key, value in re.findall(r"`(\w+): ([^`]+)`", prose(page)):
        if key in TIER_KEYS:
            validate(yaml.safe_dump({"tiers": {"any": {"priority": 1, key: yaml.safe_load(value)}}}))


@pytest.fixture
def teams_page(tmp_path):
    for block in blocks(ROOT / "docs/teams.md"):
        if named := NAMED.match(block.text):
            (tmp_path / named[1]).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / named[1]).write_text(block.text + "version: 1\n" * (named[1] == "policy.yaml"))
    return tmp_path


def test_the_files_of_the_page_for_teams_make_one_policy_and_name_hooks_that_exist(teams_page):
    assert load_policy(teams_page / "policy.yaml").policy.projects.keys() == {"vision", "sci-speech"}
    [used] = yaml.safe_load((teams_page / ".pre-commit-config.yaml").read_text())["repos"]
    offered = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    assert [hook["id"] for hook in used["hooks"]] == [hook["id"] for hook in offered]


@pytest.mark.slow
def test_its_workflow_is_valid(teams_page):
    done = run([tools.program("actionlint"), teams_page / ".github/workflows/policy.yaml"], check=False)
    assert (done.returncode, done.stdout) == (0, "")
