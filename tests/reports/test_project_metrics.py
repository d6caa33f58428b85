"""The metrics by project, from the service through a real Prometheus to the dashboard, the alerts and `report`."""

import json
import time
from base64 import b64decode
from datetime import UTC, datetime, timedelta

import pytest
import urllib3
from prometheus_client.parser import text_string_to_metric_families

from migwarden import names
from migwarden.render.dashboard import dashboard
from migwarden.render.monitoring import monitoring
from tests.builders import GPU, SMALL, policy_text
from tests.cli.invoke import invoke
from tests.probes import apply_policy, connect
from tests.prometheus import prometheus, query
from tests.sharing import gpu_pod, running
from tests.workloads import plain

LARGE, RBAC = "nvidia.com/mig-3g.47gb", "rbac.authorization.k8s.io"
SECTIONS = {
    "cluster": {"gpus": {}},
    "departments": {"science": {}},
    "projects": {
        "vision": {
            "department": "science",
            "gpus": {"slices": 7, "1g.12gb": "any", "gpu": 1},
            "borrow": {"3g.47gb": 1},
        },
        "speech": {"gpus": {"3g.47gb": 2}},
        "web": {},
    },
    "loans": [{"to": "speech", "gpus": {"gpu": 1}, "until": "2099-01-01", "reason": "r"}],
}


@pytest.fixture(scope="module")
def cluster(sandbox):
    apply_policy(sandbox, policy_text(**SECTIONS))
    for name in SECTIONS["projects"]:
        sandbox.create_namespace(name)
    for each in (gpu_pod("vision", SMALL, 2), gpu_pod("vision", GPU), gpu_pod("vision", LARGE, borrows=True)):
        running(sandbox, each)
    sandbox.api.create(gpu_pod("speech", LARGE, nodeSelector={"no": "node"})).check()
    assert not sandbox.api.create(gpu_pod("web")).ok
    account = {"kind": "ServiceAccount", "name": "prometheus", "namespace": "default"}
    for each in (
        plain("v1", **account),
        plain(f"{RBAC}/v1", "ClusterRole", "scrape", rules=[{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}]),
        plain(
            f"{RBAC}/v1",
            "ClusterRoleBinding",
            "scrape",
            subjects=[account],
            roleRef={"apiGroup": RBAC, "kind": "ClusterRole", "name": "scrape"},
        ),
    ):
        sandbox.api.create(each).check()
    sandbox.token = sandbox.api.token("prometheus", "default")
    can_i = ("auth", "can-i", "get", "/metrics", "--as", "system:serviceaccount:default:prometheus")
    sandbox.wait_until(lambda: not sandbox.kubectl(*can_i, check=False).returncode, "RBAC")
    return sandbox


def scraped(cluster, token, source=None):
    connection = connect(cluster, source)
    connection.request("GET", "/metrics", headers={"Authorization": f"Bearer {token}"} if token else {})
    response = connection.getresponse()
    return response.status, response.read().decode()


def test_only_a_token_that_kubernetes_authorises_learns_a_projects_name(cluster):
    answers = [
        scraped(cluster, token, "127.0.0.2") for token in ("", "made-up", cluster.api.token("default", "vision"))
    ]
    assert [status for status, _ in answers] == [401, 401, 403]
    assert "vision" not in str([answers, cluster.service_metrics()])


def test_strangers_cause_few_reads_and_do_not_lock_prometheus_out(cluster):
    statuses = [scraped(cluster, f"made-up-{number}", "127.0.0.3")[0] for number in range(100)]
    assert 5 <= statuses.count(401) < 20 < statuses.count(429)
    assert scraped(cluster, cluster.api.token("prometheus", "default"), "127.0.0.4")[0] == 200


def test_a_namespace_has_series_only_for_what_it_is_granted_or_holds_on_a_node(cluster):
    families = text_string_to_metric_families(scraped(cluster, cluster.token)[1])
    samples = [sample for family in families for sample in family.samples]
    found = {(own.name.removeprefix("migwarden_project_"), *own.labels.values()): own.value for own in samples[1:]}
    assert (samples[0].name, samples[0].value) == (names.PROJECTS_METRIC, 2)
    assert found == {
        ("gpus_granted", "speech", "", LARGE): 2,
        ("gpus_granted", "speech", "", GPU): 1,
        ("slices_granted", "speech", ""): 6,
        ("gpus_granted", "vision", "science", GPU): 1,
        ("slices_granted", "vision", "science"): 7,
        ("gpus_used", "vision", "science", GPU): 1,
        ("gpus_used", "vision", "science", SMALL): 2,
        ("slices_used", "vision", "science"): 2,
        ("gpus_borrowed", "vision", "science", LARGE): 1,
        ("slices_borrowed", "vision", "science"): 3,
    }


@pytest.fixture(scope="module")
def url(cluster, tmp_path_factory):
    """It scrapes as the ServiceMonitor says, but each second, and twice over as if there were two replicas."""
    folder = tmp_path_factory.mktemp("prometheus")
    _, endpoint = monitoring({})[0]["spec"]["endpoints"]
    authority = endpoint["tlsConfig"]["ca"]["secret"]
    (folder / "ca").write_bytes(
        b64decode(cluster.api.read("Secret", authority["name"], names.NAMESPACE)["data"][authority["key"]])
    )
    service = cluster.api.read("Service", names.SERVICE, names.NAMESPACE)["spec"]
    [port] = [own["port"] for own in service["ports"] if own["name"] == endpoint["port"]]
    labels = {"namespace": names.NAMESPACE}
    job = {
        "job_name": names.SERVICE,
        "scheme": endpoint["scheme"],
        "authorization": {"credentials": cluster.token},
        "tls_config": {"ca_file": "ca", "server_name": endpoint["tlsConfig"]["serverName"]},
        "static_configs": [
            {"targets": [f"{service['clusterIP']}:{port}"], "labels": labels | {"pod": pod}} for pod in "ab"
        ],
    }
    (folder / "rules").write_text(json.dumps(monitoring({})[1]["spec"]))
    config = {"global": {"scrape_interval": "1s"}, "scrape_configs": [job], "rule_files": ["rules"]}
    with prometheus(folder, config=config) as started:
        cluster.wait_until(
            lambda: query(started, f"count(count_over_time({names.PROJECTS_METRIC}[1m]) > 2)") == {(): 2}, "scrapes"
        )
        yield started


def test_the_dashboard_counts_each_gpu_once(url):
    def shown(expression, project=".*"):
        return query(url, expression.replace("$department", ".*").replace("$project", project))

    panels = {panel["title"]: [target["expr"] for target in panel["targets"]] for panel in dashboard()["panels"]}
    assert [shown(each) for each in panels["MIG compute slices"]] == [{(): 13}, {(): 2}, {(): 3}]
    assert [shown(each, "speech") for each in panels["Whole GPUs"]] == [{(): 1}, {}, {}]
    empty = [title for title, queries in panels.items() if not any(map(shown, queries))]
    assert empty == ["Denials an hour, in the whole cluster"], "that one comes from the other port"


def test_prometheus_takes_the_alerts(url):
    rules = monitoring({})[1]["spec"]
    [group] = urllib3.request("GET", f"{url}/api/v1/rules").json()["data"]["groups"]
    assert [rule["name"] for rule in group["rules"]] == [rule["alert"] for rule in rules["groups"][0]["rules"]]
    [unrecorded] = [rule["expr"] for rule in rules["groups"][0]["rules"] if names.PROJECTS_METRIC in rule["expr"]]
    assert query(url, unrecorded) == {}


def test_a_real_pod_is_reported_for_as_long_as_it_ran(cluster, url, tmp_path):
    start = datetime.now(UTC)
    pod = running(cluster, gpu_pod("speech", GPU))
    surely = datetime.now(UTC)
    time.sleep(5)
    at_least = datetime.now(UTC) - surely
    cluster.api.delete(pod, now=True)
    cluster.wait_until(lambda: not query(url, 'migwarden_project_gpus_used{project="speech"}'), "the pod to go")
    end = datetime.now(UTC)
    span = ("--from", start.isoformat(), "--to", end.isoformat())
    found = json.loads(invoke("report", "--prometheus", url, *span, "-o", "json", folder=tmp_path).stdout)
    speech, vision = found["rows"]
    missing = timedelta(hours=found["hours_without_data"]) + (end - datetime.fromisoformat(found["end"]))
    assert at_least - missing - timedelta(seconds=2) <= timedelta(hours=speech["gpu_hours"]["used"]) <= end - start
    assert vision["slice_hours"]["borrowed"] == pytest.approx(
        3 * (end - start - missing) / timedelta(hours=1), abs=0.0004
    )
