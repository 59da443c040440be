"""keyfold runs PySpark group-by jobs on its own engine, with no JVM.

`keyfold.session()` gives a `SparkSession` for notebooks and tests. For scripts, use `keyfold run`.
"""

from keyfold._classic import supply_names as _supply_names
from keyfold._combiner import combiner
from keyfold._server import ServerError
from keyfold._session import session

__all__ = ["ServerError", "combiner", "session"]

# Jobs, and their modules in the workers, import SparkContext and RDD from pyspark.
_supply_names()
