"""`imaging outcome serve`: a stored model as a counselling calculator. It keeps nothing that is typed."""

import logging
import secrets
from pathlib import Path
from typing import TYPE_CHECKING, Any

from imaging.clinical.extra import require
from imaging.clinical.outcome.form import answer, options
from imaging.clinical.outcome.model import LIMIT, OutcomeModel
from imaging.clinical.outcome.store import load_model
from imaging.files import PathLike
from imaging.loopback import HEADERS, POLICY, is_addressed_here, is_loopback, listen

if TYPE_CHECKING:
    from flask import Flask

log = logging.getLogger(__name__)
MAX_REQUEST_BYTES = 100_000


def outcome_serve(model: PathLike, host: str = "127.0.0.1", port: int = 8000) -> None:
    """Serve the calculator until it is interrupted.

    Args:
        model: A run of `outcome_fit`, or its model/ folder.
        host: The address to listen on. By default only this computer can reach the page.
        port: 0 takes any free one.
    """
    app = calculator(load_model(model), local=is_loopback(host))
    from werkzeug.serving import WSGIRequestHandler, make_server

    class Unlogged(WSGIRequestHandler):
        def log(self, *_: Any) -> None:
            pass

    with listen(host, port, "--port or --host") as listener:  # werkzeug would end the process on an error
        port = listener.getsockname()[1]
        server = make_server(host, port, app, threaded=True, request_handler=Unlogged, fd=listener.fileno())
        if not is_loopback(host):
            log.warning("Other computers can reach this page, with no password and no encryption.")
        log.info("Calculator: http://%s:%d/ (Ctrl+C stops it)", f"[{host}]" if ":" in host else host, port)
        server.serve_forever()


def calculator(model: OutcomeModel, local: bool = True) -> Flask:
    """Return the web application. If `local`, it answers only requests addressed to this computer."""
    require("flask", "The calculator")
    from flask import Flask, abort, render_template, request

    app = Flask(__name__, template_folder=Path(__file__).parent, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    app.add_template_filter(_percent, "percent")

    @app.route("/", methods=["GET", "POST"])
    def page() -> tuple[str, int, dict[str, str]]:
        if local and not is_addressed_here(request.host):
            abort(400, "Open this page as localhost.")
        found: dict[str, Any] = {"errors": {}}
        if request.method == "POST":
            found |= answer(model, request.form)
        nonce = secrets.token_hex(16)
        given = {"model": model, "typed": request.form, "limit": LIMIT, "options": options, "nonce": nonce}
        headers = HEADERS | {"Content-Security-Policy": POLICY.format(nonce)}
        return render_template("calculator.html", **given, **found), 422 if found["errors"] else 200, headers

    return app


def _percent(chance: float) -> str:
    return "under 1%" if chance < 0.01 else "over 99%" if chance > 0.99 else f"{chance:.0%}"
