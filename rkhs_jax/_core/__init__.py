"""Status, argument checks and the array operations that every model shares."""
