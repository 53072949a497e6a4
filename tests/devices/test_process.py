import io
import logging
import sys

import pytest

from imaging.cli.process import lossless_output


@pytest.mark.parametrize(
    ("chosen", "expected"), [("", "κ ≥ 0.6 é".encode()), ("cp1252", b"\\u03ba \\u2265 0.6 \xe9")]
)
def test_no_line_is_lost_when_windows_redirects_the_output(chosen, expected, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", chosen)
    for name in ("stdout", "stderr"):
        monkeypatch.setattr(sys, name, io.TextIOWrapper(io.BytesIO(), "cp1252"))
    lossless_output()
    for stream in (sys.stdout, sys.stderr):
        logging.StreamHandler(stream).emit(logging.makeLogRecord({"msg": "κ ≥ 0.6 é"}))
        assert stream.buffer.getvalue().strip() == expected
