"""Turns what a caller sent into a job, and holds what servers, workers and the client share about jobs.

`admission` runs the steps. `readers` makes one JSON document of a body, with `forms`, `uploads` and `tables` for its
files. `documents` decodes and parses it strictly, and `composition` applies `from` and `set`.

`schema` and `problems` are jobs and errors as callers see them. `settings`, `logs`, `sandbox` and `dispatch` serve the
processes of both servers and workers.
"""
