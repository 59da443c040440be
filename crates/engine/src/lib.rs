//! Sessions, physical planning, operators and files.
