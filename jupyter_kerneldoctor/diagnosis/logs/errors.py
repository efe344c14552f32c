class LogError(ValueError):
    """A log or an exit status cannot be read. The message says why, and what to do."""


class EmptyLogError(LogError):
    def __init__(self) -> None:
        super().__init__(
            "The log is empty. Give the Jupyter server's output from around the time of the death."
        )
