"""This package watches one kernel that no server or provisioner of ours launches."""
