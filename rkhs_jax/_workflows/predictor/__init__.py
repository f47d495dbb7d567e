"""`regress`: a Gaussian process that makes its own choices, and measures its own error."""
