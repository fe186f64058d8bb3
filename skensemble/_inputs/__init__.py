"""Checks that turn parameters, tables, targets and weights into clean arrays."""
