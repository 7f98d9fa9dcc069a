"""The routes."""

from starlette.applications import Starlette

from workers.wiring import Wiring


def create_app(wiring: Wiring, ledger_url: str | None = None) -> Starlette:
    return Starlette()
