"""Log lines: JSON for machines, or text for a terminal. Whatever a name holds, it stays inside its line."""

import json
import logging
import sys
import time
from collections.abc import Mapping

from fairlane.gateway.server.settings import Settings


def is_json(settings: Settings) -> bool:
    return settings.log_format == "json" or (settings.log_format == "auto" and not sys.stderr.isatty())


def configure_logging(settings: Settings) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(is_json(settings)))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("fairlane").setLevel(logging.INFO)


def timestamp(unix_s: float) -> str:
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(unix_s))}.{int(unix_s % 1 * 1000):03}Z"


def text_line(fields: Mapping[str, object]) -> str:
    line = " ".join(str(value) for value in fields.values())
    return line if line.isprintable() else line.encode("unicode_escape").decode()


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": timestamp(record.created),
            "level": record.levelname.lower(),
            "message": super().format(record),
        }
        return json.dumps(fields) if self._as_json else text_line(fields)
