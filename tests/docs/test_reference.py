"""The reference tables leave out nothing that the code has."""

import re

from migwarden.admission.rules import RULES
from migwarden.audit.findings import TITLES
from migwarden.policy.model import Cluster, Department, Policy, Project, Tier
from migwarden.reports.why import reasons
from tests.docs.pages import ROOT, prose


def in_tables(*pages):
    rows = (row for page in pages for row in prose(ROOT / page).splitlines() if row.startswith("|"))
    return {name for row in rows for name in re.findall(r"`([^`]+)`", row)}


def test_every_policy_key_is_listed():
    models = (Policy, Cluster, Tier, Department, Project)
    keys = {field.alias for model in models for field in model.model_fields.values()}
    assert keys - in_tables("docs/policy.md", "docs/rules.md") == set()


def test_every_denial_code_is_listed():
    assert {code for rule in RULES for code in rule.codes} - in_tables("docs/rules.md") == set()


def test_every_finding_of_audit_is_listed():
    assert TITLES.keys() - in_tables("docs/commands.md") == set()


def test_every_cause_of_why_is_listed():
    assert reasons.TITLES.keys() - in_tables("docs/researchers.md") == set()
