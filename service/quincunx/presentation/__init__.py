"""What a result says to a reader. The terminal, notebooks and reports all show the tables that are built here.

`figures` and `elements` find the numbers in a result, and `rounding` turns each into text. `tables` builds a table for
each part of a result. `overview` chooses those that a terminal or a notebook shows, and `display` draws them. The
report sets the same tables among its charts. Nothing here imports NumPy, so that the client loads quickly.
"""
