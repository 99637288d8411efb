"""The exceptions."""


class Error(Exception):
    """Why a job did not finish. A failed job publishes nothing partial."""

    __module__ = "levelset"


class InputError(Error, ValueError):
    """The keywords, the credentials or the data are wrong. Running again will not help."""

    __module__ = "levelset"


class TransientError(Error, RuntimeError):
    """The store or the workers failed, or an input changed under the job. Running again may help."""

    __module__ = "levelset"
