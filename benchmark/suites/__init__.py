"""The suites, by name."""

from benchmark.suites import capped, files, loaded, variety

SUITES = {
    "loaded": loaded.SUITE,
    "files": files.SUITE,
    "capped": capped.SUITE,
    "variety": variety.SUITE,
}
