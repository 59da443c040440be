//! Spark's scalar functions and casts.
