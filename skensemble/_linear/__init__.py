"""Seeds of logistic regression, and their grid search."""
