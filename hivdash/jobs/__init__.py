"""Long computations, run as Dash background callbacks.

A view runs a `Task` through a `JobPanel`. Tasks are defined in modules that do not import Dash, so job processes
never load it. A request passes through these modules in order:

    web/job_panel.py, assets/jobs.js     the controls, which give each job a random id
    web/server/dash_protocol.py          Dash's background-callback protocol
    service.py                           one supervising thread per job
    queue.py, store.py                   the queue and the results, shared by all web workers
    database.py                          the diskcache under both, rebuilt when corrupt
    process_runner.py, celery_runner.py  the job process, on this machine or under a Celery worker

status.py defines a job's states, and encryption.py the keys that encrypt participants' data.
"""

from hivdash.jobs.task import Task

__all__ = ["Task"]
