"""Fits distributions to data by maximum likelihood, tests each fit, and ranks the families by AIC.

`job` checks the request and takes each family through these steps:

1. `candidate` settles which parameters are free, and whether the family can hold the data.
2. `likelihood` finds the best parameters, by one of the `estimators` or by search.
3. `bootstrap` draws resamples from the fit, rounds them as the data was (see `data.rounding`), and fits each again.
4. `assessment` turns those into p-values (see `distances`) and `intervals`.

Censored or truncated data takes steps 3 and 4 from `incomplete`. `variables` writes a fit as expressions.

`data` reads and describes the data itself, and `notices` writes the warnings. Arrays have a row for each sample, so
that hundreds of resamples are fitted at once.
"""
