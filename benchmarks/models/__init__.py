"""The models that are timed, each as a request and as hand-written twins. `case.py` says how to write one."""
