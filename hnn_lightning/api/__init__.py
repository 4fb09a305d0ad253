"""The public functions `match`, `match_batch` and `match_many`, and their input checks."""
