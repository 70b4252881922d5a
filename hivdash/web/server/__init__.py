"""The HTTP server around the page: app factory, security, static files, job protocol and live routes."""
