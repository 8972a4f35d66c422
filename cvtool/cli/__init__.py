"""The command line: parsing and messages only.

Modules here import nothing heavy at the top, so that `--help` and completion answer at once.
"""
