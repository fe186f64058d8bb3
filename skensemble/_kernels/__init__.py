"""Numba functions. They check no bounds and allocate nothing: callers do both."""
