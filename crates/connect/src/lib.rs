//! The Spark Connect service.
