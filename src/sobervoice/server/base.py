"""The base of both web applications: access control, static files, the error format and request logging."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.types import Lifespan

from sobervoice.errors import SobervoiceError
from sobervoice.server.access_control import PUBLIC_PATHS, AccessControlMiddleware, ScopedAuthorizer, normalize_origin
from sobervoice.server.limits import RequestError
from sobervoice.server.metrics import Metrics, MetricsMiddleware
from sobervoice.server.schemas import Error, Health
from sobervoice.version import __version__

_ERROR_CONTENT = {"application/json": {"schema": {"$ref": f"#/components/schemas/{Error.__name__}"}}}
_ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"description": "Invalid request; 401 if the token is missing, wrong or expired", "content": _ERROR_CONTENT},
    503: {"description": "The server is at capacity; retry after `Retry-After` seconds", "content": _ERROR_CONTENT},
    507: {"description": "The server cannot write to its directory", "content": _ERROR_CONTENT},
}


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Add the security scheme, which FastAPI cannot infer from middleware."""
        document = super().openapi()
        document["components"]["securitySchemes"] = {
            "token": {"type": "http", "scheme": "bearer", "description": "Required if the server was given a token"}
        }
        for path, operations in document["paths"].items():
            for operation in operations.values():
                operation["security"] = [] if path in PUBLIC_PATHS else [{"token": []}]
        return document


def create_base_app(
    page_directory: Path,
    *,
    token: str | None,
    description: str = "",
    authorize_scoped: ScopedAuthorizer | None = None,
    metrics: Metrics | None = None,
    allowed_origins: Iterable[str] = (),
    lifespan: Lifespan[FastAPI] | None = None,
) -> FastAPI:
    """Create an application with `/`, `/page` and `/health`, to which the caller adds routes.

    An exception with an HTTP status becomes a JSON response with that status, and any other `SobervoiceError` a 422.

    Args:
        page_directory: Holds `index.html` and the files under `/page`. A missing file is served from the server's
            own page, so that every page can import shared modules such as `./microphone.js`.
        token: The bearer token that clients must send. Without one, only loopback clients are served.
        description: The description in the OpenAPI document.
        authorize_scoped: Checks tokens other than `token`.
        metrics: Where requests are counted.
        allowed_origins: Other sites whose pages may call the application.
        lifespan: A context manager that is active while the application runs.
    """
    app = _Application(
        title="sobervoice",
        version=__version__,
        description=description,
        responses=_ERROR_RESPONSES,
        docs_url=None,  # Swagger UI and ReDoc load their scripts from third-party hosts.
        redoc_url=None,
        lifespan=lifespan,
        exception_handlers=dict.fromkeys((SobervoiceError, RequestValidationError, HTTPException), _handle_error),
    )
    origins = [normalize_origin(origin) for origin in allowed_origins]
    app.add_middleware(
        AccessControlMiddleware, token=token or None, authorize_scoped=authorize_scoped, allowed_origins=origins
    )
    if origins:  # It wraps access control, since a preflight request has no token and an error needs the headers too.
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["GET", "POST", "DELETE"],
            allow_headers=["Authorization"],
            allow_private_network=True,
            expose_headers=["Retry-After"],
        )
    app.add_middleware(MetricsMiddleware, routes=app.routes, metrics=metrics or Metrics())
    app.mount("/page", StaticFiles(directory=page_directory, packages=[("sobervoice.server", "page")]))

    @app.get("/", include_in_schema=False)
    async def get_index_page() -> FileResponse:
        return FileResponse(page_directory / "index.html")

    # `responses` registers Error among the OpenAPI schemas.
    @app.get("/health", name="health", responses={"4XX": {"model": Error}})
    async def get_health() -> Health:
        """Report that the server is running, and its version."""
        return Health(status="ok", version=app.version)

    return app


async def _handle_error(_request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": f"{error.detail}; see /openapi.json."}, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        first_error = error.errors()[0]
        return JSONResponse({"error": f"{first_error['loc'][-1]}: {first_error['msg']}; see /openapi.json."}, 422)
    return (error if isinstance(error, RequestError) else RequestError(422, str(error))).to_response()
