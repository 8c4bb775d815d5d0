"""The workbench: pages on which a person edits a model, runs it and reads its report.

The pages are rendered on the server from `templates/`, and `static/workbench.js` is their only script. `routes/` makes
jobs and stores models through the same `Services` and admission checks as the API, so the two cannot disagree.

`drafts`, `places`, `ranges`, `headlines` and `comparison` hold the work whose size depends on a user's document. It
runs in child processes, so those modules import nothing of the web framework.
"""
