"""/metrics, /healthz and /readyz. The last two need no token, so they tell nothing of a ledger."""

from litestar import Response, get
from litestar.handlers import HTTPRouteHandler
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, PROCESS_COLLECTOR, generate_latest

from nodeledger.api.exchange import HEADERS, AnyRequest, grant_of, json_response
from nodeledger.api.metrics import Scrape
from nodeledger.api.service import Service
from nodeledger.errors import StoreError

_OK = b'{"ok":true}'
# A lock that is held, or a recorder that is away, passes; and another server would meet it too.
_PASSING = ("busy", "pending")


def handlers(service: Service) -> list[HTTPRouteHandler]:
    @get("/metrics")
    async def metrics(request: AnyRequest) -> Response[bytes]:
        scrape = Scrape(service, grant_of(request.scope))
        text = await service.read(lambda: generate_latest(scrape))
        text += generate_latest(PROCESS_COLLECTOR)
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4, headers=HEADERS)

    @get("/healthz", opt={"right": None})
    async def healthz() -> Response[bytes]:
        return json_response(_OK)

    @get("/readyz", opt={"right": None})
    async def readyz() -> Response[bytes]:
        try:
            await service.read(lambda: service.books.position(None))
        except StoreError as error:
            raise StoreError("A ledger cannot be read. /v1/nodes says why.", error.code) from None
        for desk in service.desks.by_ledger.values():
            if desk.complaint and desk.complaint.code not in _PASSING:
                raise StoreError("The last write failed. The log says why.", desk.complaint.code)
        return json_response(_OK)

    return [metrics, healthz, readyz]
