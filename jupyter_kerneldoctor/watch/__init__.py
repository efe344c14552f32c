"""This package connects Jupyter's kernel managers to the monitor, mainly by a provisioner."""
