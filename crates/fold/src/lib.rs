//! Keys, aggregates, partitions and spilling: Arrow in, Arrow out.
