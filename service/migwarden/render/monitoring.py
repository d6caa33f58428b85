"""A ServiceMonitor, alert rules and a Grafana dashboard, for clusters that run the Prometheus Operator."""

import json
from collections.abc import Iterator, Mapping

from migwarden import names
from migwarden.render.dashboard import dashboard
from migwarden.render.objects import Object, make

_API = "monitoring.coreos.com/v1"
_JOB = f'job="{names.SERVICE}",namespace="{names.NAMESPACE}"'


def _alert(name: str, summary: str, expr: str, hold: str, severity: str = "warning") -> Object:
    labels, annotations = {"severity": severity}, {"summary": summary}
    return {"alert": name, "expr": expr, "for": hold, "labels": labels, "annotations": annotations}


def _alerts() -> Iterator[Object]:
    down = "No replica is ready: GPU pods are refused, and other pods start unmodified."
    yield _alert("MigwardenDown", down, f"absent(migwarden_ready{{{_JOB}}} == 1)", "2m", "critical")
    unscraped = "Prometheus cannot read the metrics by project, so `migwarden report` will have a gap."
    yield _alert("MigwardenUsageNotRecorded", unscraped, f"absent({names.PROJECTS_METRIC}{{{_JOB}}})", "15m")
    stale = "max by (pod, kind) (migwarden_cache_age_seconds) > 90"
    yield _alert("MigwardenCacheStale", "A replica has lost its watch on the API server.", stale, "5m")
    expiring = "min(migwarden_certificate_expiry_timestamp_seconds) - time() < 30 * 86400"
    overdue = "The serving certificate should have been renewed by now."
    yield _alert("MigwardenCertificateExpiring", overdue, expiring, "1h")
    slow = "histogram_quantile(0.99, sum by (le) (rate(migwarden_review_seconds_bucket[5m]))) > 0.5"
    yield _alert("MigwardenSlow", "Admission reviews are slow.", slow, "15m")
    failing = "sum by (task) (rate(migwarden_errors_total[10m])) > 0"
    yield _alert("MigwardenErrors", "The service keeps failing at a task; its log says why.", failing, "20m")


def monitoring(labels: Mapping[str, str]) -> list[Object]:
    authority = {"secret": {"name": names.TLS_SECRET, "key": "ca.crt"}}
    by_project = {
        "port": "webhook",
        "scheme": "https",
        "interval": "60s",
        # Prometheus' own token, with which it reads the kubelets' metrics too.
        "bearerTokenFile": "/var/run/secrets/kubernetes.io/serviceaccount/token",
        "tlsConfig": {"ca": authority, "serverName": names.SERVICE_HOST},
    }
    selector = {"matchLabels": {names.OWNER_LABEL: names.SERVICE}}
    scrape = {"selector": selector, "endpoints": [{"port": "metrics"}, by_project]}
    groups = {"groups": [{"name": names.SERVICE, "rules": list(_alerts())}]}
    objects = [
        make(_API, "ServiceMonitor", names.SERVICE, names.NAMESPACE, spec=scrape),
        make(_API, "PrometheusRule", names.SERVICE, names.NAMESPACE, spec=groups),
        make(
            "v1",
            "ConfigMap",
            names.DASHBOARD_CONFIG_MAP,
            names.NAMESPACE,
            data={"migwarden.json": json.dumps(dashboard())},
        ),
    ]
    # Grafana's Helm chart loads the ConfigMaps that have this label.
    objects[-1]["metadata"]["labels"]["grafana_dashboard"] = "1"
    for rendered in objects:
        rendered["metadata"]["labels"] = {**labels, **rendered["metadata"]["labels"]}
    return objects
