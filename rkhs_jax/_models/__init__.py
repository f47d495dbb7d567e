"""One module per model family: build the problem, call a solver, return the fit."""
