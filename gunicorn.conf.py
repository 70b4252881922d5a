"""gunicorn's default configuration file. It imports the page before forking, so that web workers share its memory.

Only modules are loaded here. Each worker builds its own app, whose threads and processes would not survive a
fork.
"""

import os
import sys
from importlib import import_module

if sys.platform == "linux":  # Elsewhere the numerical libraries are not safe across a fork.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    import_module("hivdash.web.server.app").load_page()
