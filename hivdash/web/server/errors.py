"""Converts exceptions to plain-text responses: 4xx for an invalid request, 500 only for a server bug."""

from concurrent.futures import CancelledError
from typing import NoReturn

from dash import Dash
from dash.exceptions import DependencyException, PreventUpdate
from flask import Response, abort
from werkzeug.exceptions import HTTPException

from hivdash.core.errors import InputError
from hivdash.core.logs import format_traceback, logger
from hivdash.web.server.dash_protocol import MALFORMED_REQUEST, is_callback_request, validate_callback_request

INTERNAL_ERROR = "Something went wrong on the server. Its log has the details."


def handle_callback_error(error: Exception) -> NoReturn:
    """Abort the callback that raised `error`: 400 for `InputError`, no update if cancelled, and otherwise 500."""
    if isinstance(error, CancelledError):  # The page has requested a newer chart.
        raise PreventUpdate
    if isinstance(error, InputError):
        logger.debug("A callback refused its input: %s", format_traceback(error))
        abort(400, str(error))
    logger.error("A callback failed: %s", format_traceback(error))
    abort(500, INTERNAL_ERROR)


def register_error_handlers(app: Dash) -> None:
    """Register the validation of callback requests and the exception handlers on `app`."""
    app.server.before_request(lambda: validate_callback_request(app))

    @app.server.errorhandler(Exception)
    def build_error_response(error: Exception) -> Response:
        if isinstance(error, HTTPException):
            text = (error.description or "").encode(errors="replace")
            return Response(text, error.code, mimetype="text/plain")
        logger.error("A request failed: %s", format_traceback(error))
        # Outside a callback's own code, Dash raises arbitrary exception types for a malformed request.
        if is_callback_request(app):
            return Response(MALFORMED_REQUEST, 400, mimetype="text/plain")
        return Response(INTERNAL_ERROR, 500, mimetype="text/plain")

    app.server.register_error_handler(DependencyException, lambda _: ("There is no such file.", 404))
