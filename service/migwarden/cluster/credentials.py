"""Where the API server is, and who we are there. The official client reads the kubeconfig or the pod's token."""

import os
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kubernetes.aio import config
from kubernetes.aio.client import Configuration, rest

from migwarden.errors import UserError, printable


@dataclass(frozen=True)
class Credentials:
    configuration: Any
    tls: ssl.SSLContext
    # The context's namespace.
    namespace: str

    async def headers(self) -> dict[str, str]:
        token = await self.configuration.get_api_key_with_prefix("BearerToken")
        return {"Authorization": token.strip()} if token else {}


async def load(kubeconfig: Path | None, context: str | None) -> Credentials:
    """As kubectl finds them: the option, KUBECONFIG, ~/.kube/config, then the pod's ServiceAccount."""
    home = Path("~/.kube/config").expanduser()
    source = str(kubeconfig or os.environ.get("KUBECONFIG") or (home if home.exists() else ""))
    if not source and "KUBERNETES_SERVICE_HOST" not in os.environ:
        raise UserError("There is no cluster to ask: pass --kubeconfig FILE, or set KUBECONFIG.")
    if source and not any(Path(each).expanduser().is_file() for each in source.split(os.pathsep)):
        raise UserError(printable(f"There is no cluster to ask: the kubeconfig {source} does not exist."))
    configuration, namespace = Configuration(), "default"
    # Python 3.13 would refuse the CAs of older EKS and GKE clusters. The chain and the host are still verified.
    configuration.disable_strict_ssl_verification = True
    try:
        if source:
            loader = await config.load_kube_config(source, context, configuration, persist_config=False)
            namespace = loader.current_context["context"].get("namespace") or namespace
        else:
            config.load_incluster_config(configuration)
        return Credentials(configuration, rest.RESTClientObject(configuration).ssl_context, namespace)
    except Exception as error:  # The client raises whatever a bad file leads it to.
        reason = printable(str(error).partition("\n")[0])
        raise UserError(
            f"Cannot use {printable(source) or 'the ServiceAccount'} to reach a cluster: {reason}"
        ) from None
