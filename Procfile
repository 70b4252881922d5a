web: gunicorn app:server --bind ${HIVDASH_HOST:-0.0.0.0}:$PORT --threads 32 --graceful-timeout 5 --no-control-socket
