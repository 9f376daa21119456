"""Questions put to a copy of the books: why a job waits, and what a change would do."""
