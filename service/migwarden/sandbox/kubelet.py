"""A stand-in for the kubelet. The service's pods run as local processes; all others only pretend to run."""

import datetime
import itertools
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import psutil
import urllib3

from migwarden import names
from migwarden.programs import say
from migwarden.sandbox import control_plane
from migwarden.sandbox.client import ApiError, Client, Object, write_kubeconfig
from migwarden.sandbox.folder import Folder
from migwarden.sandbox.processes import Processes

KUBELET = "kubelet"
POD_PREFIX = "pod-"
BOUND_PODS = "/api/v1/pods?fieldSelector=spec.nodeName!%3D"


def health_host_file(folder: Folder, pod_name: str) -> Path:
    return folder.state / "run" / f"{POD_PREFIX}{pod_name}.host"


def image_folder(folder: Folder, image: str) -> Path:
    return folder.state / "images" / quote(image, safe="")


def literal_env(container: Object) -> dict[str, str]:
    return {variable["name"]: variable["value"] for variable in container.get("env", []) if "value" in variable}


def kill_everything(processes: Processes) -> None:
    # The kubelet goes first, or it would bring the service back.
    processes.kill(KUBELET)
    processes.kill_all()


def _now() -> str:
    return datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _running(pod: Object, *, ready: bool, restarts: int = 0) -> Object:
    now = _now()
    readiness = {"PodScheduled": True, "Initialized": True, "ContainersReady": ready, "Ready": ready}
    container = {"ready": ready, "started": True, "restartCount": restarts, "state": {"running": {"startedAt": now}}}
    return {
        "phase": "Running",
        "startTime": pod["status"].get("startTime", now),
        "conditions": [{"type": key, "status": str(met), "lastTransitionTime": now} for key, met in readiness.items()],
        "containerStatuses": [
            {"name": spec["name"], "image": spec["image"], "imageID": "", **container}
            for spec in pod["spec"]["containers"]
        ],
    }


def _fail(api: Client, pod: Object, **why: str) -> None:
    """Its containers end as on SIGKILL."""
    now = _now()
    ended = {"ready": False, "started": False, "state": {"terminated": {"exitCode": 137, "finishedAt": now}}}
    containers = [status | ended for status in pod["status"].get("containerStatuses", ())]
    conditions = [
        condition | {"status": "False", "lastTransitionTime": now} if condition["type"].endswith("Ready") else condition
        for condition in pod["status"].get("conditions", ())
    ]
    status = {"phase": "Failed", "containerStatuses": containers, "conditions": conditions, **why}
    # The version makes this lose to whoever has just written another status.
    patch = {"metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]}, "status": status}
    api.patch(pod, patch, subresource="status")


def _deadline(pod: Object) -> float | None:
    seconds, status = pod["spec"].get("activeDeadlineSeconds"), pod["status"]
    if seconds is None or status["phase"] != "Running" or "startTime" not in status:
        return None
    return datetime.datetime.fromisoformat(status["startTime"]).timestamp() + int(seconds)


def _finish_deletion(api: Client, pod: Object) -> None:
    metadata = pod["metadata"]
    options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
    api.request("DELETE", api.path("Pod", metadata["name"], metadata["namespace"]), options)


class Replica:
    """One pod of the service, from its start to its deletion."""

    def __init__(self, api: Client, folder: Folder, processes: Processes, pod: Object, number: int) -> None:
        self.deleted = threading.Event()
        self._api, self._folder, self._processes, self._pod = api, folder, processes, pod
        self._process_name = POD_PREFIX + pod["metadata"]["name"]
        self._health_host = f"{control_plane.addresses(folder).pods}.{number}"
        # Endpoints refuse loopback addresses, so the pod shows one from the range kept for documentation.
        self._pod_ip = f"192.0.2.{number}"
        self._child: subprocess.Popen[bytes] | None = None
        self._started = 0.0
        self._starts = 0
        self._reported: tuple[bool, int] | None = None

    def run(self) -> None:
        while not self.deleted.is_set():
            try:
                self._keep_running()
                self._report()
            except ApiError as error:
                say(f"{self._process_name}: {error}")
            self.deleted.wait(0.5 if self._reported and self._reported[0] else 0.1)
        if self._child:
            self._child.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(self._pod["spec"]["terminationGracePeriodSeconds"])
            self._processes.kill(self._process_name)
        while True:
            with suppress(ApiError):
                return _finish_deletion(self._api, self._pod)
            time.sleep(1)

    def _keep_running(self) -> None:
        if (self._child and self._child.poll() is None) or time.monotonic() < self._started + min(self._starts, 10):
            return
        service = self._api.read("Service", names.SERVICE, names.NAMESPACE)
        if service is None:
            return
        token = self._api.token(self._pod["spec"]["serviceAccountName"], names.NAMESPACE)
        host_file = health_host_file(self._folder, self._pod["metadata"]["name"])
        host_file.write_text(self._health_host)
        kubeconfig = host_file.with_suffix(".kubeconfig")
        write_kubeconfig(kubeconfig, self._api.server, self._api.authority, token)
        container = self._pod["spec"]["containers"][0]
        env = {
            **os.environ,
            **literal_env(container),
            "HOSTNAME": self._pod["metadata"]["name"],
            names.POD_NAME_VARIABLE: self._pod["metadata"]["name"],
            "KUBECONFIG": str(kubeconfig),
            "MIGWARDEN_WEBHOOK_HOST": service["spec"]["clusterIP"],
            "MIGWARDEN_HEALTH_HOST": self._health_host,
            # Nothing maps the Service's ports to the pod's here.
            "MIGWARDEN_WEBHOOK_PORT": str(names.WEBHOOK_PORT),
            "MIGWARDEN_HEALTH_PORT": str(names.HEALTH_PORT),
        }
        if (source := image_folder(self._folder, container["image"])).exists():
            env["PYTHONPATH"] = str(source)
        command = [sys.executable, "-u", "-m", "migwarden", *container["args"]]
        self._child = self._processes.start(self._process_name, command, env)
        self._started, self._starts = time.monotonic(), self._starts + 1

    def _is_ready(self) -> bool:
        try:
            url = f"http://{self._health_host}:{names.HEALTH_PORT}/readyz"
            return urllib3.request("GET", url, retries=False, timeout=10).status == 200
        except urllib3.exceptions.HTTPError:
            return False

    def _report(self) -> None:
        state = (self._is_ready(), self._starts)
        if self._child is None or state == self._reported:
            return
        status = _running(self._pod, ready=state[0], restarts=self._starts - 1)
        status |= {"podIP": self._pod_ip, "podIPs": [{"ip": self._pod_ip}]}
        self._api.patch(self._pod, {"status": status}, subresource="status").check()
        self._reported = state


class Kubelet:
    def __init__(self, folder: Folder, processes: Processes) -> None:
        self._folder, self._processes = folder, processes
        self._api = Client(folder.kubeconfig)
        self._replicas: dict[str, Replica] = {}
        self._numbers = itertools.cycle(range(1, 255))
        # By UID, the running pods that have an activeDeadlineSeconds, each with its end.
        self._timed: dict[str, tuple[float, Object]] = {}

    def _stop_overdue(self) -> None:
        while True:
            time.sleep(0.5)
            for deadline, pod in list(self._timed.values()):
                if deadline <= time.time():
                    with suppress(ApiError):
                        _fail(self._api, pod, reason="DeadlineExceeded", message="The pod ran past its deadline.")

    def run(self) -> None:
        threading.Thread(target=self._stop_overdue, daemon=True).start()
        while True:
            try:
                self._follow(self._catch_up())
            except ApiError as error:
                say(str(error))
            time.sleep(0.5)

    def _catch_up(self) -> str:
        listed = self._api.request("GET", BOUND_PODS).check()
        for uid in self._replicas.keys() - {pod["metadata"]["uid"] for pod in listed["items"]}:
            self._replicas.pop(uid).deleted.set()
        self._timed.clear()
        for pod in listed["items"]:
            self._handle({"kind": "Pod"} | pod, gone=False)
        return str(listed["metadata"]["resourceVersion"])

    def _follow(self, version: str) -> None:
        # Watches are short, so that one that has gone silent is soon noticed.
        while True:
            for event in self._api.watch(BOUND_PODS, resourceVersion=version, timeoutSeconds="10"):
                if event["type"] == "ERROR":
                    raise ApiError(f"The watch on pods ended: {event['object'].get('message')}")
                version = event["object"]["metadata"]["resourceVersion"]
                self._handle(event["object"], gone=event["type"] == "DELETED")

    def _handle(self, pod: Object, *, gone: bool) -> None:
        metadata = pod["metadata"]
        ending = gone or "deletionTimestamp" in metadata
        is_ours = metadata["namespace"] == names.NAMESPACE and (
            metadata.get("labels", {}).get("app.kubernetes.io/name") == names.SERVICE
        )
        self._timed.pop(metadata["uid"], None)
        if not ending and (deadline := _deadline(pod)):
            self._timed[metadata["uid"]] = deadline, pod
        if replica := self._replicas.get(metadata["uid"]):
            if ending:
                replica.deleted.set()
            if gone:
                del self._replicas[metadata["uid"]]
        elif ending:
            if not gone and metadata.get("deletionGracePeriodSeconds"):
                if metadata.get("finalizers") and pod["status"]["phase"] == "Running":
                    # A Job waits to see how its evicted pod ended. This write brings the pod back here.
                    _fail(self._api, pod)
                else:
                    _finish_deletion(self._api, pod)
        elif is_ours:
            replica = Replica(self._api, self._folder, self._processes, pod, next(self._numbers))
            self._replicas[metadata["uid"]] = replica
            threading.Thread(target=replica.run, daemon=True).start()
        elif pod["status"]["phase"] == "Pending":
            # The version makes this lose to whoever has just written another status.
            patch = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": _running(pod, ready=True)}
            self._api.patch(pod, patch, subresource="status")


def main(path: str, owner: str = "") -> None:
    """Run until killed or, given its owner's pid, end the whole sandbox once that process has gone."""
    folder = Folder(Path(path))
    processes = Processes(folder)
    for name in processes.names():
        if name.startswith(POD_PREFIX):
            processes.kill(name)

    def follow_owner() -> None:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(int(owner)).wait()
        kill_everything(processes)
        os._exit(0)

    if owner:
        threading.Thread(target=follow_owner, daemon=True).start()
    Kubelet(folder, processes).run()


if __name__ == "__main__":
    main(*sys.argv[1:])
