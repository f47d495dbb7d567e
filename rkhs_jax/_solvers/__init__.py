"""Solvers. They see losses and penalties, never data sets or models."""
