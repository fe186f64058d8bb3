"""Calibrated quantiles and prediction intervals."""
