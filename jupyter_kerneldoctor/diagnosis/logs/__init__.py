"""Saved and pasted logs into diagnoses.

Bytes pass through `decoding` and `sifting`, become lines in `reading`, are divided among kernel
lives in `lives`, and are diagnosed in `explaining`.
"""
