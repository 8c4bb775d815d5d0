"""Runs jobs, inside a server ("embedded") or in a Celery worker.

Both use one `pool.WorkerPool`. When it is woken, its `scheduler` chooses whose task goes next, the task is leased from
the database, and the `runner` has a child process `compute` it and records the outcome. An embedded pool is woken by
the API in the same process, and a Celery worker's by a message through the `broker`. An embedded pool that is idle gets
a new job's lease in the transaction that stores the job. Once a second the `sweeper` repairs what failures have left
behind, and wakes the pool if work is waiting.
"""
