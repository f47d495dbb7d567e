"""The predictor of classes, counts and survival: a latent Gaussian process, then a calibration."""
