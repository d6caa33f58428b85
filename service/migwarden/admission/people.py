"""Who a request's user is: a person, a ServiceAccount, or one of Kubernetes' own controllers. In Python and in CEL."""

import re

from migwarden.admission import cel
from migwarden.kube import dra

CONTROLLER = "system:kube-controller-manager"
# Stand-ins for the user, where a pod is judged before anybody has sent it.
SOMEBODY = "you"
OPERATOR = "system:serviceaccount:operators:operator"

# JupyterHub names the person with it.
HUB_LABEL = "hub.jupyter.org/username"

_ACCOUNTS = "system:serviceaccount:"
_WORKLOADS = "deployment|replicaset|replication|statefulset|daemon-set|job|cronjob"
_CONTROLLERS = f"{CONTROLLER}|{_ACCOUNTS}kube-system:(?:{_WORKLOADS})-controller"
_CONTROLLER = re.compile(_CONTROLLERS)


def is_controller(user: str) -> bool:
    """These copy a workload's pod template as it is."""
    return _CONTROLLER.fullmatch(user) is not None


def makes_claims_for_pods(user: str) -> bool:
    return user in (CONTROLLER, f"{_ACCOUNTS}kube-system:resource-claim-controller", dra.SCHEDULER)


def is_person(user: str) -> bool:
    return not user.startswith(_ACCOUNTS) and user != CONTROLLER


USER = "request.userInfo.?username.orValue('')"
IS_CONTROLLER = cel.matches(USER, _CONTROLLERS)
IS_ACCOUNT = f"{USER}.startsWith({cel.literal(_ACCOUNTS)})"
