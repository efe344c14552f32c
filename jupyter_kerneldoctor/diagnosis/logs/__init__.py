"""Diagnoses saved and pasted logs.

Bytes pass through `decoding`, `blocks` and `sifting`, become lines in `reading`, are divided among
kernel lives in `lives`, and are diagnosed in `explaining`.
"""
