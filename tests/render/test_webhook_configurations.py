import pytest

from migwarden.problems import PolicyError
from migwarden.render import stored_policy, webhook_configurations
from migwarden.render.service import ServiceOptions
from migwarden.render.stack import render
from migwarden.validation import check_policy, load_policy
from tests.cases import POLICIES


def rendered(resolver, kind):
    """With the webhooks that the service writes."""
    deployed = [manifest for stage in render(resolver, ServiceOptions("image")).values() for manifest in stage]
    objects = webhook_configurations.configurations(resolver) if "Webhook" in kind else deployed
    return [manifest for manifest in objects if manifest["kind"] == kind]


def test_mutation_fails_open_and_is_reinvoked():
    webhooks = rendered(load_policy(POLICIES["tiers"]).resolver, "MutatingWebhookConfiguration")[0]["webhooks"]
    assert {(webhook["failurePolicy"], webhook["reinvocationPolicy"]) for webhook in webhooks} == {
        ("Ignore", "IfNeeded")
    }
    assert [(rule["resources"], rule["operations"]) for webhook in webhooks for rule in webhook["rules"]] == [
        (["pods"], ["CREATE"]),
        (["pods", "pods/ephemeralcontainers"], ["UPDATE"]),
        (["resourceclaims"], ["CREATE", "UPDATE"]),
        (["configmaps"], ["CREATE"]),
    ]


@pytest.mark.parametrize("kind", ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"])
def test_no_path_is_rendered_and_aks_is_told_to_leave_the_selectors(kind):
    (configuration,) = rendered(load_policy(POLICIES["tiers"]).resolver, kind)
    assert configuration["metadata"]["annotations"]["admissions.enforcer/disabled"] == "true"
    assert [webhook for webhook in configuration["webhooks"] if "path" in webhook["clientConfig"]["service"]] == []


@pytest.mark.parametrize("name", POLICIES)
def test_bindings_and_a_pods_status_are_left_alone(name):
    (configuration,) = rendered(load_policy(POLICIES[name]).resolver, "ValidatingWebhookConfiguration")
    closed = [webhook for webhook in configuration["webhooks"] if webhook["failurePolicy"] == "Fail"]
    resources = {resource for webhook in closed for rule in webhook["rules"] for resource in rule["resources"]}
    assert resources == {"pods", "pods/resize", "pods/ephemeralcontainers", "resourceclaims", "resourceclaims/status"}


def test_a_policy_that_only_observes_has_nothing_that_could_refuse():
    policy = {
        "version": 1,
        "cluster": {"mode": "observe", "cleanupFailedPods": {"after": "1h"}},
        "projects": {"a": {"gpus": {}}},
    }
    resolver = check_policy(policy).resolver
    assert rendered(resolver, "ResourceQuota") == []
    (configuration,) = rendered(resolver, "ValidatingWebhookConfiguration")
    assert {webhook["failurePolicy"] for webhook in configuration["webhooks"]} == {"Ignore"}
    (role,) = rendered(resolver, "ClusterRole")
    assert [rule["verbs"] for rule in role["rules"] if "pods" in rule["resources"]] == [["get", "list", "watch"]]


def test_only_our_own_namespace_is_rendered():
    namespaces = rendered(load_policy(POLICIES["research"]).resolver, "Namespace")
    assert [each["metadata"]["name"] for each in namespaces] == ["migwarden-system"]


@pytest.mark.parametrize("name", POLICIES)
def test_the_service_reads_back_the_policy_that_was_stored(name):
    resolver = load_policy(POLICIES[name]).resolver
    assert stored_policy.unpack(stored_policy.pack(resolver.policy)).digest() == resolver.digest


def test_a_policy_whose_configuration_would_not_fit_is_refused():
    projects = {f"p{n}": {"tier": "t", "allowPriorityClasses": [f"class-{n}"]} for n in range(5000)}
    with pytest.raises(PolicyError, match="etcd holds"):
        check_policy({"version": 1, "tiers": {"t": {"priority": 1}}, "projects": projects})


def test_a_condition_that_would_not_fit_is_refused():
    images = {"images": {"options": [f"{n:0900}" for n in range(120)]}}
    with pytest.raises(PolicyError, match="a webhook condition would have"):
        check_policy({"version": 1, "cluster": {"workloads": {"all": {"rules": images}}}})
