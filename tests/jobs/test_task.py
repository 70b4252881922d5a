"""The cache keys of a task."""

import runpy

from hivdash.jobs import Task
from testkit.tasks import EchoRequest


def test_cache_key_depends_on_request_and_code(tmp_path):
    def create_task(file_name, body):
        (tmp_path / file_name).write_text(f"def run(request, progress): return {body}")
        return Task("example", EchoRequest, runpy.run_path(str(tmp_path / file_name))["run"])

    key = create_task("original.py", "request").get_cache_key({"text": "a"})
    assert create_task("copy.py", "request").get_cache_key({"text": "a"}) == key
    assert create_task("copy.py", "request").get_cache_key({"text": "b"}) != key
    assert create_task("edited.py", "request.replace()").get_cache_key({"text": "a"}) != key
