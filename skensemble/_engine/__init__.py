"""The algorithms: arrays in, arrays out, no scikit-learn."""
