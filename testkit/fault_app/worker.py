"""A Celery worker for the test tasks."""

from hivdash.core.config import load_config
from hivdash.jobs.celery_runner import create_worker
from testkit import tasks

app = create_worker(load_config(), preload=[tasks.__name__])
