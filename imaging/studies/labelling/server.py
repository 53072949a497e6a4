"""`imaging label`: the page for grading, served to this computer alone."""

import json
import logging
import secrets
import shlex
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any

import cv2

from imaging.errors import UserError
from imaging.files import PathLike
from imaging.loopback import HEADERS, POLICY, is_addressed_here, listen
from imaging.studies.labelling.session import Session, grading_session
from imaging.studies.labelling.table import UNNAMED

log = logging.getLogger(__name__)
HOST = "127.0.0.1"
MAX_REQUEST_BYTES = 10_000


def label(
    *inputs: PathLike,
    out: PathLike = "labels.csv",
    classes: str | Sequence[str] | None = None,
    grader: str | None = None,
    suggest: bool = False,
    random_share: float | None = None,
    port: int = 0,
    **options: Any,
) -> Path:
    """Serve the page until its Finish button or an interrupt, and return the table's path.

    Args:
        inputs: Images, folders and tables, and `key=value` settings such as "task=gardner".
        out: The table of labels. An existing one is continued.
        classes: A list or "A,B,C". By default they are the task's.
        grader: The name that this person's column gets.
        suggest: Show the model's guess, except for the random share, and record it.
        random_share: The share of images that are drawn at random, 0.2 by default. 1 needs no network.
        port: 0 takes any free one.
        options: `model` and the other options of `embed`.
    """
    given: dict[str, Any] = {"classes": classes, "grader": grader, "random_share": random_share}
    with grading_session(*inputs, out=out, suggest=suggest, **given, **options) as session:
        with Server(session, port) as server, suppress(KeyboardInterrupt):
            # A notebook shows only warnings, and nothing can be done without the address.
            level = logging.INFO if log.isEnabledFor(logging.INFO) else logging.WARNING
            log.log(level, "Grade at %s (Ctrl+C stops it)", server.address)
            server.serve_forever(0.1)
        server.lock.acquire()  # an answer under way ends first, and no other begins
    log.info("%s of %s images have your label in %s.", len(session.labels), len(session.samples), out)
    if session.labels:
        again = [
            w
            for w in session.adviser.inputs.words
            if not w.startswith(("task=", "images=", "columns.image="))
        ]
        log.info("Next: imaging cv %s", shlex.join([str(out), f"task={session.scale.task}", *again]))
    return Path(out)


class Server(ThreadingTCPServer):
    """Serves a session at `address`, whose secret path keeps out the computer's other users."""

    daemon_threads = True

    def __init__(self, session: Session, port: int = 0) -> None:
        listener = listen(HOST, port)
        super().__init__(listener.getsockname(), Handler, bind_and_activate=False)
        self.socket.close()
        self.socket, self.session, self.lock = listener, session, threading.Lock()
        self.root = f"/{secrets.token_urlsafe(16)}/"
        self.address = f"http://{HOST}:{listener.getsockname()[1]}{self.root}"
        # The page knows an image only by its place in the random order.
        self.numbers = {name: number for number, name in enumerate(session.samples)}
        self.images = {f"image/{self.numbers[name]}": sample for name, sample in session.samples.items()}

    def state(self) -> dict[str, Any]:
        """Return all that the page shows."""
        session, adviser = self.session, self.session.adviser
        return {
            "images": [self.numbers[name] for name in session.history[session.place :][:2]],
            "label": session.labels.get(session.current or "", ""),
            "suggestion": session.suggestion(),
            "first": session.place == 0,
            "labelled": len(session.labels),
            "skipped": len(set(session.history[: session.place]) - session.labels.keys()),
            "total": len(session.samples),
            "preparing": not adviser.failure and adviser.done < len(adviser.samples),
            "warning": session.warning or adviser.failure,
            "grader": "" if session.grader == UNNAMED else session.grader,
            "parts": [[title, list(map(asdict, each))] for title, each in session.scale.parts.items()],
        }

    def act(self, action: str, request: dict[str, Any]) -> bool:
        """Do what a key asks, and return False if the page showed another image, as a second tab may."""
        session = self.session
        if request.get("image") != self.numbers.get(session.current or ""):
            return False
        if action == "answer":
            session.answer(str(request["label"]))
        else:
            {"skip": session.skip, "back": session.back}[action]()
        return True


class Handler(BaseHTTPRequestHandler):
    """Answers the page's own requests, and refuses all others."""

    server: Server
    disable_nagle_algorithm = True
    timeout = 30

    def do_GET(self) -> None:
        if (route := self._route()) is None:
            return
        if not route:
            nonce = secrets.token_hex(16)
            page = Path(__file__).with_name("page.html").read_text("utf-8").replace("NONCE", nonce)
            self._send(200, page.encode(), "text/html; charset=utf-8", nonce)
        elif route == "state":
            with self.server.lock:
                self._json(200, self.server.state())
        elif sample := self.server.images.get(route):
            try:
                pixels = sample.read()
            except UserError as error:
                log.warning("%s", error)  # not to the page, since it names the file
                return self._json(422, {"error": "This image cannot be read."})
            # Without loss or metadata, and quicker than PNG.
            self._send(
                200,
                cv2.imencode(".bmp", pixels[..., ::-1] if pixels.ndim == 3 else pixels)[1].tobytes(),
                "image/bmp",
            )
        else:
            self._json(404, {"error": "There is no such page."})

    def do_POST(self) -> None:
        if (route := self._route()) is None:
            return
        try:
            if not 0 < (length := int(self.headers.get("Content-Length", 0))) <= MAX_REQUEST_BYTES:
                raise ValueError(length)
            request = dict(json.loads(self.rfile.read(length)))
            if route == "finish":
                self._json(200, {})
                return self.server.shutdown()
            with self.server.lock:
                status, reply = 200 if self.server.act(route, request) else 409, self.server.state()
        except ValueError, KeyError, TypeError, UserError:
            status, reply = 400, {"error": "The request was not understood."}
        except OSError as error:
            status, reply = 500, {"error": f"The answer was not saved ({error})."}
        self._json(status, reply)

    def _route(self) -> str | None:
        """Return the path after the secret, or refuse the request and return None."""
        host, root = self.headers.get("Host", ""), self.server.root
        if (
            is_addressed_here(host)
            and self.headers.get("Origin", f"http://{host}") == f"http://{host}"
            and secrets.compare_digest(self.path[: len(root)].encode(), root.encode())
        ):
            return self.path[len(root) :]
        self._json(403, {"error": "Open the whole address that imaging label printed."})
        return None

    def _json(self, status: int, content: dict[str, Any]) -> None:
        self._send(status, json.dumps(content).encode(), "application/json")

    def _send(self, status: int, content: bytes, kind: str, nonce: str = "") -> None:
        self.send_response(status)
        headers = HEADERS | {
            "Content-Type": kind,
            "Content-Length": str(len(content)),
            "Content-Security-Policy": f"{POLICY.format(nonce or secrets.token_hex(16))}; img-src 'self'",
            "Cross-Origin-Resource-Policy": "same-origin",
        }
        for name, value in headers.items():
            self.send_header(name, value)
        with suppress(ConnectionError):  # the page has moved on
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_: Any) -> None:
        pass
