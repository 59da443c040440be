"""Times keyfold and its peers on the same tables in one run, and checks that they agree."""
