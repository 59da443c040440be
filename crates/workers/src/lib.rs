//! Processes that run users' Python.
