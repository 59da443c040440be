//! The unresolved plan that Spark Connect and SQL both become, with Spark's types and errors.
