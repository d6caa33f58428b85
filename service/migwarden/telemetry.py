"""The service's log, one JSON object a line, and its count of errors."""

import logging
import sys
import traceback
from datetime import UTC, datetime
from typing import Any

import msgspec
from prometheus_client import Counter

from migwarden.errors import UserError

_ERRORS = Counter("migwarden_errors", "Failures of the service's own tasks.", ["task"])


def log(level: str, message: str, **fields: Any) -> None:
    line = {"time": datetime.now(UTC), "level": level, "message": message, **fields}
    sys.stdout.buffer.write(msgspec.json.encode(line) + b"\n")
    sys.stdout.buffer.flush()


def failed(task: str, error: BaseException, **fields: Any) -> None:
    """Record a failure that the service outlives. Only a fault of our own gets a traceback."""
    _ERRORS.labels(task).inc()
    if not isinstance(error, UserError):
        fields["traceback"] = "".join(traceback.format_exception(error))
    log("error", str(error) or type(error).__name__, task=task, **fields)


class _Forward(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log(record.levelname.lower(), self.format(record), logger=record.name)


def capture_library_logs() -> None:
    logging.basicConfig(level=logging.WARNING, handlers=[_Forward()], format="%(message)s", force=True)
    logging.captureWarnings(capture=True)
