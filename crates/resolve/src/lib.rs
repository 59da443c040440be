//! Names and types by Spark's rules, to a DataFusion logical plan.
