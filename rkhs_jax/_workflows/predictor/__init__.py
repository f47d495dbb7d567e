"""`regress` and `classify`: choices made over `learn_kernel` and `gaussian_process`."""
