"""Stacks, and the parts of the default one."""
