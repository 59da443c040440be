"""The error for a part of Spark's Python API that keyfold leaves out."""


class UnsupportedError(NotImplementedError, AttributeError):
    """Also an `AttributeError`, so that a job can ask with `hasattr`."""


def unsupported(what: str, hint: str) -> UnsupportedError:
    return UnsupportedError(f"keyfold does not support {what}.\nHint: {hint}")


def months_in_python() -> UnsupportedError:
    return unsupported(
        "year-month intervals in Python", "Cast the column to a string, or to an int of months."
    )
