"""What programs import from `cvtool`, and what the commands run. docs/python.md describes it."""
