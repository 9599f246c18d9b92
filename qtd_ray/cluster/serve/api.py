"""The routes. They know nothing of Ray, so any ASGI server can run them."""

from __future__ import annotations

import asyncio
import json
import mimetypes
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import asdict
from functools import partial
from importlib import resources
from typing import Any

import pyarrow as pa
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse
from fastapi.security import HTTPBearer

from qtd_ray import __version__
from qtd_ray.cluster.serve.access import Access
from qtd_ray.cluster.serve.admission import Admission, Admitted
from qtd_ray.cluster.serve.batcher import Batcher, Compute
from qtd_ray.cluster.serve.bodies import Body, ImputeBody, LikelihoodBody, PrevalenceBody, SampleBody
from qtd_ray.cluster.serve.config import Limits
from qtd_ray.cluster.serve.prevalence import Prevalence, prevalence
from qtd_ray.cluster.serve.replies import MEDIA_TYPES, Replier, negotiate
from qtd_ray.cluster.serve.uploads import UPLOAD_SECONDS, Uploads
from qtd_ray.synthesizer import Synthesizer

_Respond = Callable[[Request, bytes], Awaitable[Response]]

_BRIEF_BYTES = 1000  # Reading such a body, and writing its reply, costs less than handing that to a thread.
_PAGE_POLICY = "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_REFUSALS = {
    401: "The API key is missing or wrong.",
    403: "There is no API key, and the caller is not on this machine.",
    408: f"The body did not arrive in {UPLOAD_SECONDS} seconds.",
    413: "The body is over the limit.",
    422: "The request is refused, and `detail` says why.",
    503: "The server is busy. Retry-After says how long to wait.",
}


def create_api(
    model: Synthesizer,
    version: str,
    limits: Limits,
    access: Access,
    compute: Compute,
    metrics: Callable[[], bytes] | None = None,
) -> FastAPI:
    """The endpoint of ``model``, which answers blocks with ``compute`` and relays Prometheus text from ``metrics``."""

    async def authorize(request: Request) -> None:
        access.check_request(request)

    documented = [Depends(HTTPBearer(auto_error=False))] if access.digest else []
    private = APIRouter(dependencies=[Depends(authorize), *documented])
    admission, batcher = Admission(model, limits), Batcher(compute, model.block_rows)
    uploads, replier = Uploads(limits, lambda: batcher.large_waiting), Replier(batcher, version, limits)
    add_action = partial(_add_action, private, uploads, admission, replier)
    add_action(SampleBody, admission.sample)
    add_action(ImputeBody, admission.impute)
    if limits.likelihood:
        add_action(LikelihoodBody, admission.likelihood)
    _add_prevalence(private, uploads, admission, replier)

    about = {"model": version, "limits": asdict(limits), "block_rows": model.block_rows, **_describe(model)}

    @private.get("/schema", summary="The model's columns, and the limits on a request.")
    async def schema() -> Response:
        return _json(about)

    if metrics:

        @private.get(
            "/metrics", summary="Ray's Prometheus metrics of this application.", response_class=PlainTextResponse
        )
        def read_metrics() -> Response:
            try:
                return PlainTextResponse(metrics())
            except OSError as error:
                raise HTTPException(503, f"Ray's metrics agent does not answer: {error}") from error

    # FastAPI's own documentation pages load their scripts from another site.
    api = FastAPI(title="qtd-ray", version=__version__, docs_url=None, redoc_url=None)
    api.include_router(private)
    _add_page(api)

    @api.get("/health", summary="Whether a replica answers, and with which model. Needs no key.")
    async def health() -> dict[str, str]:
        return {"status": "ok", "model": version}

    return api


def _add_post(router: APIRouter, uploads: Uploads, name: str, kind: type[Body], respond: _Respond, reply: Any) -> None:
    """Route a POST. FastAPI is not given the body, which it would read unbounded and on the event loop.

    Args:
        reply: What OpenAPI says of a good reply.
    """

    async def act(request: Request) -> Response:
        content = await uploads.receive(request)
        try:
            return await respond(request, content)
        except ValueError as error:
            return _json({"detail": str(error)[:1000]}, 422)

    accepted = {"application/json": {"schema": kind.model_json_schema()}}
    accepted |= {"text/csv": {"schema": {"type": "string"}}} if kind.takes_table else {}
    router.post(
        f"/{name}",
        operation_id=name,
        summary=kind.__doc__,
        responses={200: reply, **{status: {"description": text} for status, text in _REFUSALS.items()}},
        openapi_extra={"requestBody": {"required": True, "content": accepted}},
    )(act)


def _add_action(
    router: APIRouter,
    uploads: Uploads,
    admission: Admission,
    replier: Replier,
    kind: type[Body],
    admit: Callable[[Any], Admitted],
) -> None:
    """Route a POST to ``admit``, and reply with the rows of its blocks."""

    def prepare(request: Request, content: bytes) -> tuple[Admitted, str]:
        body = _parse(kind, request, content, admission)
        return admit(body), body.format or negotiate(request.headers.get("accept", ""))

    async def respond(request: Request, content: bytes) -> Response:
        brief = len(content) < _BRIEF_BYTES and not _is_csv(request)
        admitted, format = prepare(request, content) if brief else await asyncio.to_thread(prepare, request, content)
        if admitted.large:
            uploads.check_room()
        return await replier.reply(admitted, format, brief)

    reply = {"description": 'In JSON, {"model", "rows"}.', "content": {media: {} for media in MEDIA_TYPES.values()}}
    _add_post(router, uploads, admit.__name__, kind, respond, reply)


def _add_prevalence(router: APIRouter, uploads: Uploads, admission: Admission, replier: Replier) -> None:
    """Each of its draws takes the turn of a large request's block."""

    def estimate(request: Request, content: bytes) -> Prevalence:
        body = _parse(PrevalenceBody, request, content, admission)
        admission.probe(body.given, body.seed)  # Refuses what /sample would.

        def draw(given: Mapping[str, Any]) -> pa.Table:
            return replier.batcher.submit(admission.probe(given, body.seed), large=True).result()

        return prevalence(body.given, admission.model.codec, draw)

    async def respond(request: Request, content: bytes) -> Response:
        uploads.check_room()
        return _json({"model": replier.version, **asdict(await run_in_threadpool(estimate, request, content))})

    _add_post(router, uploads, "prevalence", PrevalenceBody, respond, {"description": '{"model", "share", "rare"}.'})


def _parse[B: Body](kind: type[B], request: Request, content: bytes, admission: Admission) -> B:
    schema, extra_columns = admission.model.codec.schema, admission.limits.extra_columns
    return kind.parse(content, _is_csv(request), request.query_params, schema, extra_columns)


def _is_csv(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith(MEDIA_TYPES["csv"])


def _add_page(api: FastAPI) -> None:
    """The page holds nothing of the model's, so it needs no key: it asks its visitor for one."""
    files = {file.name: file.read_bytes() for file in (resources.files(__package__) / "page").iterdir()}

    @api.get("/page/{name}", include_in_schema=False)
    async def asset(name: str) -> Response:
        if name not in files:
            raise HTTPException(404)
        headers = {"Content-Security-Policy": _PAGE_POLICY}
        return Response(files[name], headers=headers, media_type=mimetypes.guess_type(name)[0])

    @api.get("/", include_in_schema=False)
    async def page() -> Response:
        return await asset("index.html")


def _describe(model: Synthesizer) -> dict[str, Any]:
    columns = json.dumps([asdict(column) for column in model.codec.describe()])
    # JSON has no infinity. As the text "Infinity", a condition can name it.
    return {"method": model.config.method, "rows": model.codec.rows, "columns": json.loads(columns, parse_constant=str)}


def _json(content: Any, status: int = 200) -> Response:
    # Escaped to ASCII, because a message may quote a client's text that is not valid Unicode.
    return Response(json.dumps(content), status, media_type=MEDIA_TYPES["json"])
