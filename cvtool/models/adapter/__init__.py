"""Networks that transformers defines, in the form of ours."""
