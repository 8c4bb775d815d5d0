"""The HTTP interface. `app` assembles it, and `server` serves it.

A request passes `middleware`, which has `access` find its owner, and then the limits in `traffic`. One of the `routes`
reads and answers it with the help of `messages`. Routes reach the server's long-lived objects through `services`: the
store, the `checker`, which checks requests in child processes, and the `watcher`, which wakes the requests that wait
for a job.
"""
