"""The error for a part of Spark's Python API that keyfold leaves out."""


class UnsupportedError(NotImplementedError, AttributeError):
    """Also an `AttributeError`, so that a job can ask with `hasattr`."""


def unsupported(what: str, hint: str) -> UnsupportedError:
    return UnsupportedError(f"keyfold does not support {what}.\nHint: {hint}")
