"""Why a request got no answer, in plain words."""

import os

import aiohttp


def cause_of(error: Exception) -> str:
    """aiohttp's own messages print the Python objects that it was given."""
    match error:
        case TimeoutError():
            return "it did not answer in time"
        case aiohttp.ClientConnectorCertificateError(certificate_error=cause):
            return f"its certificate is not trusted: {cause}"
        case aiohttp.ClientSSLError(os_error=cause):
            return f"TLS failed: {getattr(cause, 'reason', cause)}"
        case aiohttp.ClientConnectorDNSError():
            return f"the name {error.host} was not found"
        case aiohttp.ClientHttpProxyError():
            return f"{error.status} {error.message}"
        case aiohttp.TooManyRedirects():
            return "it redirects without end, as a sign-in page may"
        case aiohttp.ClientResponseError():
            return "its answer is not HTTP"
        case aiohttp.ServerDisconnectedError() | aiohttp.ClientPayloadError():
            return "it closed the connection before it had answered"
        case aiohttp.InvalidURL() | aiohttp.NonHttpUrlClientError():
            return "that is no http or https address"
        case OSError(errno=int(number)) if number > 0:
            return os.strerror(number)
    return "the connection failed"
