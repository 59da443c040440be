"""The suites, by name."""

from benchmark.suites import (
    beam,
    capped,
    cluster,
    files,
    formats,
    interfaces,
    loaded,
    python,
    rdd,
    rdd_operations,
    relations,
    scalars,
    variety,
)

SUITES = {
    "loaded": loaded.SUITE,
    "files": files.SUITE,
    "capped": capped.SUITE,
    "variety": variety.SUITE,
    "relations": relations.SUITE,
    "interfaces": interfaces.SUITE,
    "formats": formats.SUITE,
    "beam": beam.SUITE,
    "beam_start": beam.START,
    "beam_transforms": beam.TRANSFORMS,
    "scalars": scalars.SUITE,
    "python": python.SUITE,
    "rdd": rdd.SUITE,
    "rdd_operations": rdd_operations.SUITE,
    "cluster": cluster.SUITE,
    "cluster_relations": cluster.RELATIONS,
    "cluster_skew": cluster.SKEW,
}
