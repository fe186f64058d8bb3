"""Seeds for any estimator."""
