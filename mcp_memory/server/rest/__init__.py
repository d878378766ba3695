"""Mem0's REST API."""

from fastapi import FastAPI


def rest_app() -> FastAPI:
    return FastAPI(docs_url=None, redoc_url=None)
