"""The probe runs inside an IPython kernel, on Python 3.7 or later. It may import only the standard
library and the modules in this folder."""
