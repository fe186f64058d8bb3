"""What tree models share: bins, histograms, splits, the format and prediction."""
