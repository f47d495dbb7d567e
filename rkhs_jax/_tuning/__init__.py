"""Ways to choose lam for any model function."""
