"""The data and cases of `wide.py`."""
