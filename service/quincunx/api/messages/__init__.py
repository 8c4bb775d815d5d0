"""Reads HTTP requests and writes their answers, for all the routes.

`inputs` reads bodies and shared parameters. `responses` writes jobs and models as JSON, cut down by `fields` if the
caller asks. `errors` writes problem objects.
"""
