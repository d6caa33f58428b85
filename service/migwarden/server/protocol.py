"""AdmissionReviews on the wire."""

from collections.abc import Iterable, Sequence
from http import HTTPStatus
from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec

from migwarden.errors import printable
from migwarden.kube import templated
from migwarden.kube.dra import Claim, ClaimTemplate
from migwarden.kube.meta import Part
from migwarden.kube.pod import Pod
from migwarden.kube.violation import Violation

T = TypeVar("T")

# The API server takes objects of up to 3 MiB, and an update's review holds two.
MAX_BYTES = 8 * 2**20


class Kind(Part):
    kind: str
    group: str = ""


class User(Part):
    username: str = ""


class Request(Part, Generic[T]):
    uid: str
    kind: Kind
    operation: Literal["CREATE", "UPDATE", "DELETE", "CONNECT"]
    namespace: Annotated[str, msgspec.Meta(min_length=1, max_length=63)]
    object: T
    old_object: T | None = None
    sub_resource: str = ""
    dry_run: bool = False
    user_info: User | None = None

    @property
    def user(self) -> str:
        return self.user_info.username if self.user_info else ""


class _Review(Part, Generic[T]):
    request: Request[T]


class _Unread(Part):
    pass


class _Status(Part, omit_defaults=True):
    code: int
    reason: str
    message: str
    details: dict[str, Any] | None = None


class Response(Part, omit_defaults=True):
    uid: str
    allowed: bool
    patch_type: str = ""
    patch: bytes = b""
    warnings: Sequence[str] = ()
    status: _Status | None = None


_POD_REVIEW = msgspec.json.Decoder(_Review[Pod])
_OTHER_REVIEWS: dict[str, msgspec.json.Decoder[_Review[Any]]] = {
    "ResourceClaim": msgspec.json.Decoder(_Review[Claim]),
    "ResourceClaimTemplate": msgspec.json.Decoder(_Review[ClaimTemplate]),
    **dict.fromkeys(templated.KINDS, msgspec.json.Decoder(_Review[templated.Templated])),
}
_UNREAD_REVIEW = msgspec.json.Decoder(_Review[_Unread])
_ANY_REVIEW = msgspec.json.Decoder(_Review[dict[str, Any]])
_encode = msgspec.json.Encoder().encode


def typed_request(body: bytes) -> Request[Any]:
    """For a pod, a claim, its template or a built-in workload. Raises ValueError."""
    try:
        request = _POD_REVIEW.decode(body).request
    except msgspec.ValidationError:
        # Reading the kind first would slow every pod.
        if decoder := _OTHER_REVIEWS.get(_UNREAD_REVIEW.decode(body).request.kind.kind):
            return decoder.decode(body).request
        raise
    if request.kind.kind != "Pod":
        raise ValueError("this route reviews pods, claims and built-in workloads only")
    if request.operation == "UPDATE" and request.old_object is None:
        raise ValueError("an update needs its oldObject")
    return request


def any_request(body: bytes) -> Request[dict[str, Any]]:
    """Raises ValueError."""
    return _ANY_REVIEW.decode(body).request


def allow(uid: str, warnings: Sequence[str] = (), patch: Sequence[Any] = ()) -> Response:
    # The API server drops a warning that holds a control character.
    lines = [printable(warning) for warning in warnings] if warnings else ()
    return Response(uid, True, "JSONPatch", _encode(patch), lines) if patch else Response(uid, True, warnings=lines)


def deny(uid: str, violations: Iterable[Violation]) -> Response:
    return Response(
        uid, False, status=_Status(HTTPStatus.FORBIDDEN.value, "Forbidden", "\n".join(map(str, violations)))
    )


def answer(uid: str, reason: str, data: Any) -> Response:
    """A denial that carries data to the client, in JSON."""
    details = {"causes": [{"reason": reason, "message": _encode(data).decode()}]}
    message = "this is an answer for the migwarden command."
    return Response(uid, False, status=_Status(HTTPStatus.FORBIDDEN.value, "Forbidden", message, details))


def encode(response: Response) -> bytes:
    return b'{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":%b}' % _encode(response)
