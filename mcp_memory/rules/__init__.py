"""Pure functions: no I/O and no clock."""
