"""Runs Apache Beam batch pipelines on keyfold: `beam.Pipeline(runner=KeyfoldRunner())`."""

try:
    import apache_beam  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "apache_beam":
        raise
    message = "keyfold.beam needs Apache Beam.\nHint: Install keyfold with its `beam` extra."
    raise ModuleNotFoundError(message, name="apache_beam") from None

from keyfold.beam._errors import UnsupportedError
from keyfold.beam._options import KeyfoldOptions
from keyfold.beam._runner import KeyfoldRunner
from keyfold.beam._transforms import GroupByKeySorted

__all__ = ["GroupByKeySorted", "KeyfoldOptions", "KeyfoldRunner", "UnsupportedError"]
