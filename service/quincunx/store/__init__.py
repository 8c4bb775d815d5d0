"""Everything that the service keeps, in SQLite or PostgreSQL. The database is the only record of a job.

The API reads and adds jobs through `jobs.JobStore`, and workers lease their tasks through `tasks.TaskQueue`. Both deal
in the plain values of `records`. Functions that take a `Session`, as in `ending`, `feed` and `storage`, are steps of
those classes' transactions. `sql` has the connections and the tables.

On PostgreSQL, a transaction takes its row locks in this order, so that no two deadlock: the job, its tasks, the owner's
feed, the counters, the owner's account.
"""
