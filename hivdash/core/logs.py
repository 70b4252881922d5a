"""The server's log, which never contains data from a request."""

import logging
import traceback

logger = logging.getLogger("hivdash")


def configure_logging(level: str) -> None:
    """Set the log format, and the `level` of the hivdash logger."""
    logging.basicConfig(format="%(asctime)s [%(process)d] %(levelname)s %(message)s")
    logger.setLevel(level)


def format_traceback(error: BaseException) -> str:
    """Return the type and traceback of `error`. Its message is omitted, because it may quote participants' data."""
    return f"{type(error).__name__}\n{''.join(traceback.format_tb(error.__traceback__))}".rstrip()
