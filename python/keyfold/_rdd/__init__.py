"""RDDs, which Spark Connect lacks, on the engine's shuffle.

An `RDD` is a handle on a `lineage.Node`. An action runs the shuffles behind it, each as one stage
whose rows the engine keeps, and then one stage more whose results come to the client.
"""
