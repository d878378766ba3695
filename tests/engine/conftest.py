from tests.engine.relays import _no_engine_is_left  # noqa: F401
