"""`select`: which columns of a table drive its target."""
