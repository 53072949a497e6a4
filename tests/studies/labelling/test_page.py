import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest

import imaging
from imaging.data.images import read_image
from imaging.studies.labelling.server import Server


@contextmanager
def served(*inputs, **options):
    with imaging.grading_session(*inputs, random_share=1, **options) as session, Server(session) as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


def ask(address, route, body=None, **headers):
    """Return the status and content. The socket is its own, since tests may not look up names."""
    url = urlsplit(address)
    with closing(http.client.HTTPConnection(url.hostname, url.port)) as connection:
        connection.sock = socket.socket()
        connection.sock.connect((url.hostname, url.port))
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        connection.request(method, route if route[:1] == "/" else url.path + route, content, headers)
        reply = connection.getresponse()
        return reply.status, reply.read()


def test_only_the_pages_own_requests_are_served(few, tmp_path):
    with served(few, out=tmp_path / "labels.csv") as server:
        address, answer = server.address, {"image": 0, "label": "1"}
        assert server.socket.getsockname()[0] == "127.0.0.1"
        assert ask(address, "/state")[0] == ask(address, "/image/0")[0] == 403
        assert ask(address, "image/0", Host="other.example")[0] == 403
        for origin in ("http://other.example", "null"):
            assert ask(address, "answer", answer, Origin=origin)[0] == 403
        for route in ("image/6", "image/-1", "image/../labels.csv", "images/embryo_0000.png", "answer"):
            assert ask(address, route)[0] == 404
        assert ask(address, "answer", answer | {"label": "9"})[0] == ask(address, "answer", 7)[0] == 400
        assert ask(address, "answer", answer | {"image": 3})[0] == 409
        assert not list(tmp_path.glob("labels*"))
        pixels = cv2.imdecode(np.frombuffer(ask(address, "image/0")[1], np.uint8), cv2.IMREAD_COLOR_RGB)
        assert np.array_equal(pixels, read_image(tmp_path / server.session.current))
        with pytest.raises(imaging.UserError, match="another --port"):
            Server(server.session, urlsplit(address).port)


def test_two_processes_share_a_table_and_a_kill_loses_nothing(few, rows, tmp_path):
    out = tmp_path / "labels.csv"
    command = [sys.executable, "-m", "imaging", "label", few, "--grader", "ann", "--random-share", "1"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as ann:
        try:
            address = re.search(r"http://\S+", ann.stdout.readline())[0]
            with served(few, out=out, grader="ben") as ben:
                for image in range(3):
                    assert ask(address, "answer", {"image": image, "label": "5"})[0] == 200
                    state = ask(ben.address, "state")[1]
                    assert b"embryo" not in state and json.loads(state)["label"] == ""
                    assert ask(ben.address, "answer", {"image": image, "label": "2"})[0] == 200
            ask(address, "answer", {"image": 3, "label": "4"})
        finally:
            ann.kill()
    assert [(row["label_ann"], row["label_ben"]) for row in rows(out)] == [("5", "2")] * 3 + [("4", "")]
    with imaging.grading_session(few, out=out, grader="ann") as session:
        assert session.current == list(session.samples)[4]


@pytest.mark.skipif(not shutil.which("chromium"), reason="no chromium is on PATH")
def test_in_a_browser(few, rows, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    def press(keys, then):
        for key in keys.split():
            page.keyboard.press(key)
        expect(page.locator("#view img")).to_have_attribute("data-number", str(then))

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--disable-background-networking"],
            chromium_sandbox=os.name != "posix" or os.geteuid() != 0,  # Chromium has no sandbox for root
        ).new_page()
        requested = set()
        page.on("request", lambda request: requested.add(request.url))
        with served(few, out=(out := tmp_path / "labels.csv"), classes="good,poor <b>") as server:
            page.goto(server.address)
            press("", 0)
            press("q g", 1)
            assert [row["label"] for row in rows(out)] == ["good"]
            press("+", 1)
            assert "scale(1.5)" in page.locator("#view img").get_attribute("style")
            press("ArrowRight", 2)
            assert page.inner_text("#progress") == "1 of 6 labelled, 1 skipped"
            press("ArrowLeft", 1)
            press("Backspace", 0)
            assert page.inner_text("#given") == "Your answer: good"
            page.get_by_role("button", name="poor <b>").click()
            press("", 1)
            assert [row["label"] for row in rows(out)] == ["poor <b>"]
            assert "embryo" not in page.content() and "Suggestion" not in page.inner_text("body")
            assert all(url.startswith(server.address) and "embryo" not in url for url in requested)
        page.keyboard.press("g")
        expect(page.locator("#warning")).to_contain_text("not saved")

        with served(few, "task=gardner", out=(out := tmp_path / "gardner.csv")) as server:
            page.goto(server.address)
            press("", 0)
            press("4 c Backspace a b", 1)
            press("2", 2)
            press("5 B x", 3)
            page.get_by_role("button", name="Finish").click()
            expect(page.locator("body")).to_contain_text("All answers are saved")
        assert [row["label"] for row in rows(out)] == ["4AB", "2", "5B?"]
