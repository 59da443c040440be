"""The suites, by name."""

from benchmark.suites import capped, files, loaded, scalars, variety

SUITES = {
    "loaded": loaded.SUITE,
    "files": files.SUITE,
    "capped": capped.SUITE,
    "variety": variety.SUITE,
    "scalars": scalars.SUITE,
}
