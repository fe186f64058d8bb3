"""The base estimators, saving, progress, threads and tasks."""
