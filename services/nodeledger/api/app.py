"""Puts the routes together, behind one guard."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from litestar import Litestar, Router
from litestar.connection import ASGIConnection
from litestar.handlers import BaseRouteHandler
from litestar.types import ASGIApp, Receive, Scope, Send

from nodeledger.api import answering, monitoring, openapi, posting, streaming
from nodeledger.api.exchange import error_response, headers_of
from nodeledger.api.paging import Pages
from nodeledger.api.reads import READS, Read
from nodeledger.api.service import Service
from nodeledger.api.yarn import routes as yarn


def build_app(service: Service) -> Litestar:
    """A route needs the right to read, unless its `opt` names another right, or None."""

    async def guard(
        connection: ASGIConnection[Any, Any, Any, Any], route: BaseRouteHandler
    ) -> None:
        if right := route.opt.get("right", "read"):
            grant = service.gate.admit(headers_of(connection.scope), right)
            connection.scope["state"]["grant"] = grant

    page = import_module("nodeledger.web.routes") if _has_page() else None
    reads, pages = [*READS, *(Read(*pair) for pair in getattr(page, "READS", []))], Pages()
    return Litestar(
        [
            posting.handler(service),
            *(answering.handler(service, read, pages) for read in reads),
            streaming.watch_handler(service),
            streaming.records_handler(service),
            *yarn.handlers(service),
            *monitoring.handlers(service),
            openapi.handler(reads),
            Router("/", route_handlers=getattr(page, "HANDLERS", []), opt={"right": None}),
        ],
        guards=[guard],
        exception_handlers={Exception: error_response},
        lifespan=[lambda app: service.running()],
        logging_config=None,
        openapi_config=None,
    )


def _has_page() -> bool:
    return bool(find_spec("nodeledger.web") and find_spec("nodeledger.web.routes"))


def routed_as_sent(app: ASGIApp) -> ASGIApp:
    """Routes see the path still percent-encoded, so that a name may hold a slash."""

    async def call(scope: Scope, receive: Receive, send: Send) -> None:
        if raw := scope.get("raw_path"):
            scope["path"] = raw.decode("latin-1")
        await app(scope, receive, send)

    return call
