"""One parser for each format that several parts read. Pure: it imports only `model`."""
