"""The queue, its worker, and the jobs that it runs."""
