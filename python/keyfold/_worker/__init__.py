"""The program of the processes that run users' functions. `crates/workers` is the server's side.

`__main__` is the parent, which forks the workers. In a worker, `task` reads each task and hands it
to the module for its shape. Those convert through `values` for plain Python, `frames` for pandas
and `arrays` for Arrow.
"""
