"""`report` against a real Prometheus, whose history is small enough to add up by hand."""

import csv
import json
from collections import Counter
from datetime import UTC, datetime
from random import Random

import pytest

from migwarden.reports.history.coverage import cover
from tests.builders import GPU, SMALL, policy_text
from tests.cli.invoke import invoke
from tests.generators import SEEDS
from tests.prometheus import prometheus, record, samples

LARGE = "nvidia.com/mig-3g.47gb"
MONDAY = int(datetime(2026, 3, 2, tzinfo=UTC).timestamp())
HOUR, INTERVAL = 3600, 60
FORMULA = '=cmd|" /c calc"!A0,x'
# In hours from Monday, when each replica was scraped, and at which second of the minute.
# Two run side by side, a rollout replaces both, and Prometheus is down from 30 to 32.
REPLICAS = {"a": (-1, 10.02, 7), "b": (-1, 10.04, 41), "c": (10, 60, 19), "d": (10.01, 60, 55)}
DOWN = (30, 32)
# Project, state, resource, count, and the hours from Monday in which it was held.
HELD = [
    ("vision", "granted", LARGE, 2, -1, 60),
    ("vision", "granted", "slices", 14, -1, 60),
    ("speech", "granted", GPU, 1, -1, 12),
    ("speech", "granted", GPU, 3, 12, 60),
    ("vision", "used", SMALL, 1, 1.003, 3.503),
    ("vision", "used", LARGE, 2, 9.251, 13.251),
    ("vision", "borrowed", SMALL, 4, 20.007, 20.507),
    ("speech", "used", GPU, 1, 23.009, 36.009),
    (FORMULA, "used", GPU, 1, 50, 51),
]
PRICES = {"gpu": "2.50", "slices": 0.3, "3g.47gb": 1}


def history():
    """Each series' name, labels, and points."""

    def times(since, until, step=INTERVAL, second=0):
        every = range(MONDAY - HOUR + second, MONDAY + 60 * HOUR, step)
        return [time for time in every if since <= (time - MONDAY) / HOUR < until]

    for replica, (first, last, second) in REPLICAS.items():
        target = {"job": "migwarden", "namespace": "migwarden-system", "pod": replica}
        scrapes = set(times(first, last, second=second)) - set(times(*DOWN, second=second))
        yield "migwarden_projects", target | {"cluster_uid": "one"}, [(time, 2) for time in sorted(scrapes)]
        for project, state, resource, count, since, until in HELD:
            labels = target | {"project": project, "department": "science"}
            unit, labels = ("slices", labels) if resource == "slices" else ("gpus", labels | {"resource": resource})
            points = [(time, count) for time in times(since, until, second=second) if time in scrapes]
            yield f"migwarden_project_{unit}_{state}", labels, points
    # A tenant's imitation, which must not fill the gap.
    yield "migwarden_projects", {"namespace": "vision", "cluster_uid": "one"}, [(time, 1) for time in times(24, 48)]
    # One of the two large slices idles from 11 to 12, and so does a card that no pod holds. Two exporters say so.
    for exporter in "xy":
        card, idle = {"namespace": "gpu-operator", "pod": exporter, "UUID": "GPU-1"}, set(times(11, 12, 30))
        yield "DCGM_FI_PROF_GR_ENGINE_ACTIVE", card | {"UUID": "GPU-2"}, [(time, 0) for time in times(0, 24, 30)]
        for number in "12":
            labels = card | {"GPU_I_ID": number, "GPU_I_PROFILE": "3g.47gb", "exported_namespace": "vision"}
            points = [(time, 0.002 if number == "1" and time in idle else 0.8) for time in times(9.25, 13.25, 30)]
            yield "DCGM_FI_PROF_GR_ENGINE_ACTIVE", labels, points
    yield "migwarden_projects", {"pod": "e", "cluster_uid": "two"}, [(time, 1) for time in times(58, 60)]
    yield (
        "migwarden_project_gpus_used",
        {"pod": "e", "project": "far", "resource": GPU},
        [(time, 5) for time in times(58, 60)],
    )


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with prometheus(tmp_path_factory.mktemp("prometheus")) as started:
        for metric, labels, points in history():
            record(started, metric, labels, samples(points))
        yield started


@pytest.fixture
def report(url, tmp_path):
    (tmp_path / "policy.yaml").write_text(policy_text(prices=PRICES))

    def call(first, last, *more, source=url):
        return invoke("report", "--prometheus", source, "--from", first, "--to", last, *more, folder=tmp_path)

    return call


def near(hours, devices=0):
    """Within one scrape interval for each pod. What never changes is exact."""
    return pytest.approx(hours, abs=devices * INTERVAL / HOUR + 0.0001)


@pytest.mark.slow
def test_a_day_adds_up_as_by_hand_although_two_replicas_report_it_and_are_replaced(report):
    done = report("2026-03-02", "2026-03-02", "-o", "json")
    found = json.loads(done.stdout)
    assert (done.returncode, done.stderr, found["gaps"], found["end"]) == (0, "", [], "2026-03-03T00:00:00Z")
    speech, vision = found["rows"]
    assert (speech["names"], vision["names"]["project"]) == ({"project": "speech", "department": "science"}, "vision")
    assert speech["gpu_hours"] == {"granted": near(12 + 3 * 12, 2), "used": near(0.991, 1), "borrowed": 0, "idle": 0}
    assert vision["slice_hours"] == {
        "granted": near(14 * 24),
        "used": near(2.5 + 2 * 3 * 4, 1 + 6),
        "borrowed": near(4 * 0.5, 4),
        "idle": near(3, 3),
    }
    assert vision["cost"] == {
        "granted": near((2 * 1 + 8 * 0.3) * 24),
        "used": near(2.5 * 0.3 + 2 * 4 * 1, 2.3),
        "borrowed": near(2 * 0.3, 1.2),
        "idle": near(1, 1),
    }
    assert speech["cost"]["granted"] == near(48 * 2.5, 5)


@pytest.mark.slow
def test_departments_and_profiles_add_up_to_the_same(report):
    def rows(by):
        return json.loads(report("2026-03-02", "2026-03-02", "--by", by, "-o", "json").stdout)["rows"]

    def total(rows):
        return [
            sum(row[key][state] for row in rows)
            for key in ("gpu_hours", "slice_hours", "cost")
            for state in ("granted", "used")
        ]

    profiles = rows("profile")
    assert total(rows("department")) == pytest.approx(total(rows("project")), abs=0.001) == total(profiles)
    granted = {row["names"]["profile"]: row["slice_hours"]["granted"] for row in profiles}
    assert granted == {"1g.12gb": 0, "3g.47gb": 6 * 24, "gpu": 0, "slices": 8 * 24}


@pytest.mark.slow
@pytest.mark.parametrize("output", ["table", "csv", "json"])
def test_a_gap_is_reported_in_every_format_and_is_not_billed(report, output):
    done = report("2026-03-03", "2026-03-03", "-o", output)
    assert done.returncode == 1
    assert "no data for 1.99 hours" in done.stderr
    assert "from 2026-03-03T06:00:55Z until 2026-03-03T08:00:19Z" in done.stderr
    if output == "csv":
        speech, _ = csv.DictReader(done.stdout.splitlines())
        assert (float(speech["gpu_hours_used"]), speech["hours_without_data"]) == (near(12.009 - 1.99, 1), "1.99")
        assert speech["gpu_hours_idle"] == ""
    assert {"table": "slice-hours", "csv": "hours_without_data", "json": '"start": "2026-03-03T06:00:55Z"'}[
        output
    ] in done.stdout


@pytest.mark.slow
def test_time_before_the_first_sample_is_a_gap_too(report):
    found = json.loads(report("2026-02-01", "2026-03-02T05:00:00+01:00", "-o", "json").stdout)
    assert found["gaps"] == [{"start": "2026-02-01T00:00:00Z", "end": "2026-03-01T23:00:07Z"}]


@pytest.mark.slow
def test_a_name_stays_text_and_what_has_no_price_is_named(report, tmp_path):
    (tmp_path / "policy.yaml").write_text(policy_text(prices={"slices": 1}))
    done = report("2026-03-04T02:00:00Z", "2026-03-04T04:00:00Z", "-o", "csv")
    assert next(csv.DictReader(done.stdout.splitlines()))["project"] == f"'{FORMULA}"
    assert done.stderr == "The cost leaves out what has no entry under `prices`: gpu.\n"
    (tmp_path / "policy.yaml").unlink()
    assert json.loads(report("2026-03-02", "2026-03-02", "-o", "json").stdout)["rows"][0]["cost"] is None


@pytest.mark.slow
def test_two_clusters_are_not_taken_for_replicas(report):
    hour = ("2026-03-04T10:30:00Z", "2026-03-04T11:30:00Z")
    assert "--label cluster_uid=one or --label cluster_uid=two" in report(*hour).stderr
    [far] = json.loads(report(*hour, "--label", "cluster_uid=two", "-o", "json").stdout)["rows"]
    assert (far["names"], far["gpu_hours"]["used"]) == ({"project": "far", "department": ""}, 5)


@pytest.mark.slow
def test_bad_input_gets_its_cause(report, url):
    day = ("2026-03-02", "2026-03-02")
    for done, words in (
        (report("2026-01-01", "2026-01-02"), "has no samples of migwarden_projects"),
        (report(*day, "--label", 'pod=a"} or up{a="'), "has no samples of migwarden_projects"),
        (report("2026-03-03", "2026-03-01"), "is not before --to"),
        (report("2999-01-01", "2999-01-02"), "is in the future"),
        (report("March", "2026-03-31"), '--from: "March" is not a day'),
        (report("2026-02-01", "2026-02-30"), "--to: there is no such day"),
        (report(*day, source="localhost:9090"), "--prometheus takes a URL"),
        (report(*day, source=f"{url}/elsewhere"), "answered 404, and not with Prometheus' API"),
        (report(*day, source="http://me:hunter2@127.0.0.1:1"), "Cannot reach Prometheus at http://127.0.0.1:1"),
    ):
        assert (done.returncode, done.stdout, words in done.stderr, "hunter2" in done.stderr) == (2, "", True, False), (
            done
        )


@pytest.mark.parametrize("seed", SEEDS)
def test_every_moment_is_counted_once_and_a_pod_to_within_one_interval(seed):
    rng, seen = Random(seed), Counter()
    for _ in range(300):
        interval, scrapes = rng.choice([15_000, 60_000, 300_000]), {}
        start, end = sorted(rng.sample(range(400 * interval), 2))
        for target in "abcd"[: rng.randint(1, 4)]:
            first, last = sorted(rng.sample(range(-200 * interval, 600 * interval), 2))
            scrapes[target] = [time + rng.randrange(20) for time in range(first, last, interval) if rng.random() > 0.01]
        pieces, gaps = cover(scrapes, start, end)
        counted = [
            (time, own.weight) for own in pieces for time in scrapes[own.target] if own.first <= time <= own.last
        ]
        assert sum(weight for _, weight in counted) + sum(b - a for a, b in gaps) == pytest.approx(end - start)
        born, ended = sorted(rng.sample(range(start, end + 2), 2))
        if not any(a - 2 * interval < ended and born < b + 2 * interval for a, b in gaps) and ended < end:
            billed = sum(weight for time, weight in counted if born <= time < ended)
            # Where both scrapes around a sample were missed, it stands for twice the time.
            seen["exact"] += abs(billed - (ended - born)) <= interval * 1.01
            seen["pods"] += 1
            assert abs(billed - (ended - born)) <= 2 * interval
    assert seen["exact"] >= 0.97 * seen["pods"] > 30
