"""The operator's view: a line in the log for each incident, and the summary of many such logs."""
