"""A small set of variables that is enough to predict a target, by a stepwise search on the host.

A variable enters or leaves whole: a number has one column, and a category one for each level. A set
is modelled by a Gaussian process. A variable is needed if a polynomial effect of it is significant
against that model's residuals, or if it passes a likelihood ratio test.
"""
