"""These classes store incidents and flight records. They write from thread pools."""
