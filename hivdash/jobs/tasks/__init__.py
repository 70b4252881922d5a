"""The task definitions: each kind of job, its request and the function that computes its result."""
