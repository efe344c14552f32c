"""Tells you why your Jupyter kernel died."""

from .version import __version__ as __version__


def _jupyter_server_extension_points() -> list[dict[str, object]]:
    # Imported here so that the command line does not pay for jupyter_server.
    from .server.extension import KernelDoctorExtension

    return [{"module": __name__, "app": KernelDoctorExtension}]
