"""Evidence in, Diagnosis out. Pure: it imports nothing of Jupyter and reads only its catalogue."""
