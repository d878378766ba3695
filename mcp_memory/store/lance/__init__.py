"""The two LanceDB tables, and their rows."""

# Not left to the thread that loads LanceDB. While pyarrow defines MapScalar, Python takes any sequence for a Mapping,
# and if another thread asks in that instant, it keeps the wrong answer for the life of the process.
import pyarrow  # noqa: F401
