"""Protections for every request: the size limit, the password, the response headers and the secret cookie."""

import hmac
import secrets
from ipaddress import ip_address

import psutil
from dash import Dash
from flask import Response, request
from pydantic import SecretStr

from hivdash.core.logs import logger
from hivdash.design import serialization

# A 16 MB upload is 21.4 MB in base64.
MAX_REQUEST_BYTES = 24 * 2**20
# An edit may hold two designs, each quoted as JSON text.
MAX_DESIGN_REQUEST_BYTES = 4 * serialization.MAX_DESIGN_BYTES
SECRET_COOKIE = "hivdash-key"


def read_design_body() -> bytes:
    """Return the request body, under the smaller size limit for requests that hold only designs."""
    request.max_content_length = MAX_DESIGN_REQUEST_BYTES
    return request.get_data()


def get_browser_secret() -> str:
    """Return the random cookie value that only this browser stores. It is part of each private job's key."""
    return request.cookies.get(SECRET_COOKIE, "")


def warn_if_unprotected(password: SecretStr | None) -> None:
    """Log a warning if `password` is None and the process listens on a non-loopback address.

    This inspects the process's sockets, because gunicorn does not pass its bind address to the app.
    """
    if password is not None:
        return
    for connection in psutil.Process().net_connections("tcp"):
        if connection.status == psutil.CONN_LISTEN and not ip_address(connection.laddr.ip).is_loopback:
            logger.warning(
                "Listening on %s, port %d, with no password: anyone who can reach this machine can use hivdash. "
                "Set HIVDASH_PASSWORD.",
                *connection.laddr,
            )


def register_security_hooks(app: Dash, password: SecretStr | None) -> None:
    """Register the size limit, the check of `password` (unless None), the headers and the cookie on `app`."""
    policy = [
        "default-src 'self'",
        "script-src 'self'",  # static.py serves Dash's inline scripts as a file, so no hash is listed.
        "style-src 'self' 'unsafe-inline'",  # Mantine and Plotly write their styles into the page.
        "img-src 'self' data: blob:",  # Plotly draws a chart into an image to download it.
        "font-src 'self' data:",
        "object-src 'none'",
        "base-uri 'none'",
        "form-action 'self'",
        "frame-ancestors 'none'",
    ]
    headers = {
        "Content-Security-Policy": "; ".join(policy),
        "Cross-Origin-Resource-Policy": "same-origin",
        "Permissions-Policy": "camera=(), geolocation=(), microphone=()",
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
        "X-Frame-Options": "DENY",
    }
    app.server.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES

    @app.server.before_request
    def require_password() -> Response | None:
        if password is None or request.endpoint == "health":
            return None
        submitted_password = (request.authorization and request.authorization.password) or ""
        if hmac.compare_digest(submitted_password.encode(), password.get_secret_value().encode()):
            return None
        challenge = {"WWW-Authenticate": 'Basic realm="hivdash", charset="UTF-8"'}
        return Response("Enter the lab's password, with any user name.", 401, challenge, "text/plain")

    @app.server.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(headers)
        response.headers.setdefault("Cache-Control", "no-store")
        page_path = app.config.routes_pathname_prefix
        if request.path == page_path and not get_browser_secret():
            response.set_cookie(
                SECRET_COOKIE, secrets.token_urlsafe(), path=page_path, httponly=True, samesite="Lax"
            )
        return response
