"""`imaging outcome serve`: a stored model as a counselling calculator. It keeps nothing that is typed."""

import ipaddress
import logging
import math
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import numpy as np

from imaging.clinical.cells import parse_amount
from imaging.clinical.extra import require
from imaging.clinical.outcome.inputs import OTHER, Input
from imaging.clinical.outcome.model import BEST, LIMIT, OutcomeModel
from imaging.clinical.outcome.store import load_model
from imaging.data.tables import MAYBE_THOUSANDS
from imaging.errors import UserError
from imaging.files import PathLike

if TYPE_CHECKING:
    from flask import Flask, Response

log = logging.getLogger(__name__)
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; "
    "frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
MAX_REQUEST_BYTES = 100_000


def outcome_serve(model: PathLike, host: str = "127.0.0.1", port: int = 8000) -> None:
    """Serves the calculator until it is interrupted. Port 0 takes any free one."""
    app = calculator(load_model(model), local=_is_loopback(host))
    from werkzeug.serving import WSGIRequestHandler, make_server

    class Unlogged(WSGIRequestHandler):
        def log(self, *_: Any) -> None:
            pass

    try:  # bound here, because werkzeug would end the process
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, OverflowError) as error:
        raise UserError(
            f"Cannot listen on {host}, port {port} ({error}). Choose another --port or --host."
        ) from None
    with listener:
        port = listener.getsockname()[1]
        server = make_server(host, port, app, threaded=True, request_handler=Unlogged, fd=listener.fileno())
        if not _is_loopback(host):
            log.warning("Other computers can reach this page, with no password and no encryption.")
        log.info("Calculator: http://%s:%d/ (Ctrl+C stops it)", f"[{host}]" if ":" in host else host, port)
        server.serve_forever()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def calculator(model: OutcomeModel, local: bool = True) -> "Flask":
    require("flask", "The calculator")
    from flask import Flask, abort, render_template, request

    app = Flask(__name__, template_folder=Path(__file__).parent, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    app.add_template_filter(_percent, "percent")

    @app.route("/", methods=["GET", "POST"])
    def page() -> tuple[str, int]:
        # Or a web page could reach this one by pointing its own name at 127.0.0.1.
        if local and not _is_loopback(urlsplit(f"//{request.host}").hostname or ""):
            abort(400, "Open this page as localhost.")
        answer = _answer(model, request.form) if request.method == "POST" else {}
        text = render_template("calculator.html", model=model, typed=request.form, limit=LIMIT, **answer)
        return text, 422 if "errors" in answer else 200

    @app.after_request
    def with_headers(response: "Response") -> "Response":
        response.headers.update(HEADERS)
        return response

    return app


def _percent(chance: float) -> str:
    return "under 1%" if chance < 0.01 else "over 99%" if chance > 0.99 else f"{chance:.0%}"


def _answer(model: OutcomeModel, form: Mapping[str, str]) -> dict[str, Any]:
    row, errors = np.full(len(model.inputs), np.nan), []
    for index, each in enumerate(model.inputs):
        try:
            row[index] = _value(each, form.get(f"input{index}", "").strip())
        except UserError as error:
            errors.append(str(error))
    if errors or np.isnan(row).all():
        return {"errors": errors or ["Fill in at least one value."]}
    chance, (low, high) = model.chances(row[None])[BEST][0], model.interval(row[None])
    alike = next((tenth for tenth in model.summary["tenths"] if tenth["from"] <= chance < tenth["to"]), None)
    result = {"chance": chance, "low": low[0], "high": high[0], "doubts": model.doubts(row), "alike": alike}
    return {"result": result}


def _value(each: Input, text: str) -> float:
    if not text:
        return math.nan
    if each.choices or each.categorical:
        options = {str(place): value for place, value in enumerate(each.choices.values())}
        options |= {"other": OTHER} if each.categorical else {}
        if text not in options:
            raise UserError(f"{each.name}: choose from the list.")
        return options[text]
    if (doubtful := MAYBE_THOUSANDS.fullmatch(text)) and doubtful[1] == ",":
        raise UserError(f"{each.name}: write {text.replace(',', '')} or {text.replace(',', '.')}.")
    if not (amount := parse_amount(text)):
        raise UserError(f"{each.name}: '{text}' is not a number.")
    return amount.value
