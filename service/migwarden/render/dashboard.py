"""The Grafana dashboard."""

from migwarden import names
from migwarden.render.objects import Object

_SOURCE = {"type": "prometheus", "uid": "${source}"}
_CHOSEN = 'department=~"$department",project=~"$project"'
_STATES = ("granted", "used", "borrowed")
_WIDTH, _HEIGHT = 12, 8


def _total(metric: str, by: str = "", only: str = "") -> str:
    """Every replica reports the same, so the highest counts once."""
    series = f"{names.PROJECT_METRIC_PREFIX}_{metric}{{{_CHOSEN}{only}}}"
    return f"sum by ({by}) (max by (project, department, resource) ({series}))"


def _panels() -> dict[str, dict[str, str]]:
    """By title, each query by its legend."""
    whole = ',resource!~"nvidia.com/mig-.*"'
    return {
        "MIG compute slices": {state: _total(f"slices_{state}") for state in _STATES},
        "Whole GPUs": {state: _total(f"gpus_{state}", only=whole) for state in _STATES},
        "Slices used, by project (top 20)": {"{{project}}": f"topk(20, {_total('slices_used', 'project')})"},
        "Whole GPUs used, by project (top 20)": {"{{project}}": f"topk(20, {_total('gpus_used', 'project', whole)})"},
        "Slices used, by department": {"{{department}}": _total("slices_used", "department")},
        "GPUs used, by profile": {"{{resource}}": _total("gpus_used", "resource")},
        "Slices borrowed, by project (top 20)": {"{{project}}": f"topk(20, {_total('slices_borrowed', 'project')})"},
        "Denials an hour, in the whole cluster": {
            "{{code}}": 'sum by (code) (increase(migwarden_violations_total{mode="enforce"}[1h]))'
        },
    }


def _variable(label: str, narrowed: str = "") -> Object:
    series = f'{{__name__=~"{names.PROJECT_METRIC_PREFIX}_.+"{narrowed}}}'
    choice = {"multi": True, "includeAll": True, "allValue": ".*", "current": {"text": "All", "value": "$__all"}}
    query = {
        "type": "query",
        "datasource": _SOURCE,
        "query": f"label_values({series}, {label})",
        "refresh": 2,
        "sort": 1,
    }
    return {"name": label, "label": label.capitalize(), **query, **choice}


def dashboard() -> Object:
    panels = [
        {
            "id": number + 1,
            "type": "timeseries",
            "title": title,
            "datasource": _SOURCE,
            "gridPos": {"x": number % 2 * _WIDTH, "y": number // 2 * _HEIGHT, "w": _WIDTH, "h": _HEIGHT},
            "fieldConfig": {"defaults": {"min": 0, "custom": {"lineInterpolation": "stepAfter"}}, "overrides": []},
            "targets": [
                {"refId": chr(ord("A") + index), "expr": query, "legendFormat": legend}
                for index, (legend, query) in enumerate(queries.items())
            ],
        }
        for number, (title, queries) in enumerate(_panels().items())
    ]
    source = {"name": "source", "label": "Data source", "type": "datasource", "query": "prometheus"}
    return {
        "uid": names.SERVICE,
        "title": "GPU sharing (migwarden)",
        "schemaVersion": 39,
        "time": {"from": "now-7d", "to": "now"},
        "templating": {"list": [source, _variable("department"), _variable("project", ',department=~"$department"')]},
        "panels": panels,
    }
