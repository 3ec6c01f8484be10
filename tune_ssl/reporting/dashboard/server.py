"""The dashboard's web server. It listens on loopback, serves nothing but studies, and only reads."""

import functools
import socket
from collections.abc import Callable

import uvicorn
from plotly.offline import get_plotlyjs
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from tune_ssl.analysis.analysis import Analysis
from tune_ssl.errors import InputError, StorageError
from tune_ssl.hashing import digest
from tune_ssl.paths import StoragePath
from tune_ssl.reporting.dashboard.listing import find_study, list_studies
from tune_ssl.reporting.page import render
from tune_ssl.storage.locking import is_locked
from tune_ssl.storage.reader import read_progress
from tune_ssl.storage.schema import DESCRIPTION_FILE

HOST = "127.0.0.1"


def application(root: StoragePath) -> Starlette:
    def study_of(request: Request) -> StoragePath:
        if not (study := find_study(root, name := request.path_params["name"])):
            raise FileNotFoundError(f"{root} has no study '{name}'.")
        return study

    def listing(request: Request) -> Response:
        return HTMLResponse(render.render_list(str(root), list_studies(root)))

    def page(request: Request) -> Response:
        version = _version(study := study_of(request))  # First, so that a change meanwhile is fetched again.
        return HTMLResponse(render.render([Analysis.open(study)], live_version=version))

    def news(request: Request) -> Response:
        study = study_of(request)
        return JSONResponse({"version": _version(study), **render.activity(is_locked(study), read_progress(study))})

    def script(request: Request) -> Response:
        return Response(_plotly(), media_type="text/javascript", headers={"Cache-Control": "max-age=3600"})

    def failing(status: int) -> Callable[[Request, Exception], Response]:
        return lambda _, error: PlainTextResponse(str(error), status, {"X-Content-Type-Options": "nosniff"})

    routes = {"/": listing, "/plotly.js": script, "/study/{name}": page, "/study/{name}/news": news}
    return Starlette(
        routes=[Route(path, answer) for path, answer in routes.items()],
        # Or a web page could point a name of its own at loopback, and read the studies through the user's browser.
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"])],
        exception_handlers={FileNotFoundError: failing(404), InputError: failing(500), StorageError: failing(503)},
    )


_plotly = functools.cache(get_plotlyjs)


def _version(study: StoragePath) -> str:
    """It changes with anything that the page shows, but for the activity."""
    files = {name: info for name, info in study.files().items() if name.endswith((".parquet", DESCRIPTION_FILE))}
    return digest(is_locked(study), sorted((name, info.mtime_ns, info.size) for name, info in files.items()))


def serve(root: StoragePath, port: int, announce: Callable[[str], None]) -> None:
    """Until interrupted. Port 0 takes any that is free."""
    try:
        listener = socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Can't listen on port {port}: {cause}. Choose another with --port.") from error
    with listener:
        announce(f"http://{HOST}:{listener.getsockname()[1]}")
        uvicorn.Server(uvicorn.Config(application(root), log_config=None, access_log=False, lifespan="off")).run(
            [listener]
        )
