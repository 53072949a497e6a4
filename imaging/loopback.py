"""What the pages that are served on this computer share."""

import ipaddress
import socket
from urllib.parse import urlsplit

from imaging.errors import UserError

HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'nonce-{}'; connect-src 'self'; "
    "form-action 'self'; frame-ancestors 'none'"
)


def is_loopback(host: str) -> bool:
    """Return whether a name or an address stands for this computer."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_addressed_here(host_header: str) -> bool:
    """Return whether a request names this computer. Another site can point its own name at 127.0.0.1."""
    try:
        return is_loopback(urlsplit(f"//{host_header}").hostname or "")
    except ValueError:
        return False


def listen(host: str, port: int, options: str = "--port") -> socket.socket:
    """Return a listening socket, or raise a UserError that advises changing these `options`."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise UserError(
            f"Cannot listen on {host}, port {port} ({error}). Choose another {options}."
        ) from None
