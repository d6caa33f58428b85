"""Record the AdmissionReviews that the real API server sends to the service."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from bench import workload
from bench.neighbour import Neighbour
from migwarden import names
from migwarden.sandbox.embedded import EmbeddedSandbox
from migwarden.server.paths import Route


@dataclass(frozen=True)
class Review:
    route: Route
    body: bytes


def route_in(path: str) -> Route:
    return Route(path.rpartition("/")[2])


def capture(sandbox: EmbeddedSandbox, pods: int) -> list[Review]:
    """Create the workload's pods, while a recorder that allows everything listens under the service's conditions."""
    reviews: list[Review] = []

    class Recorder(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            reviews.append(Review(route_in(self.path.partition("?")[0]), body))
            response = {"uid": json.loads(body)["request"]["uid"], "allowed": True}
            answer = json.dumps({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
            self.send_response_only(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer.encode())

    # Mutating webhooks run in the order of their names, so this one sees each pod as the service does.
    recorder = Neighbour(sandbox, "a-recorder", names.WEBHOOK_PORT + 1)
    with ThreadingHTTPServer((recorder.host, recorder.port), Recorder) as server:
        server.socket = recorder.keys.context().wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with recorder.registered(lambda entry: entry.pop("reinvocationPolicy", None)):
            probe = workload.pod(workload.PROJECTS[0], {workload.SLICE: 1})
            sandbox.wait_until(
                lambda: sandbox.api.create(probe, dry_run=True) and len({each.route for each in reviews}) > 1,
                "the recorder's webhook configurations",
            )
            reviews.clear()
            for pod in workload.pods(pods):
                sandbox.api.create(pod)
        server.shutdown()
    # They are sent again thousands of times, and no pod comes of that. As dry runs, they reserve no GPU.
    return [Review(review.route, review.body.replace(b'"dryRun":false', b'"dryRun":true')) for review in reviews]
