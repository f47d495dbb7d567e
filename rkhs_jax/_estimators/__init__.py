"""The estimators that `rk.sklearn` exports."""
