"""A Celery worker for the dashboard's jobs: `celery --app hivdash.web.worker worker`."""

from hivdash.core.config import load_config
from hivdash.jobs.celery_runner import create_worker
from hivdash.web.server.app import PRELOAD_MODULE, list_task_modules, load_page

config = load_config()
load_page()
app = create_worker(config, preload=[*list_task_modules(), PRELOAD_MODULE])
