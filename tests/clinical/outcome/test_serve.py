import csv
import os
import re
import shutil
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from imaging.clinical.outcome.form import answer
from imaging.clinical.outcome.inputs import Input
from imaging.clinical.outcome.serve import calculator, outcome_serve
from imaging.clinical.outcome.store import load_model
from imaging.errors import UserError

# Its inputs are Age in bands, AMH, Cause, Past cycles and Births, where an empty cell means 0.
STORED = Path(__file__).parent / "format_2"
MODEL = load_model(STORED)


@pytest.fixture(scope="module")
def client():
    return calculator(MODEL).test_client()


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ({}, "at least one"),
        ({"input0": '"><script>'}, "&lt;script&gt;&#39; is not a number"),
        ({"input0": "1e999"}, "not a number"),
        ({"input0": "30-40"}, "not a number"),
        ({"input0": "300"}, "too far outside"),
        ({"input0": "3"}, "too far outside"),
        ({"input1": "1,234"}, "write 1234 or 1.234"),
        ({"input1": "-0.5"}, "too far outside"),
        ({"input2": "9"}, "choose from the list"),
        ({"input3": "999"}, "If unknown, leave it empty"),
        ({"input3": "1.5"}, "whole number"),
        ({"input4": "1,5"}, "whole number"),
    ],
)
def test_bad_entries_get_no_chance_and_their_field_is_marked(client, form, message):
    page = client.post("/", data=form)
    assert page.status_code == 422 and message in page.text
    assert 'id="chance"' not in page.text and "<script>" not in page.text
    assert re.findall(r'name="(\w+)" aria-invalid', page.text) == list(form)


@pytest.mark.parametrize(
    ("age", "band"), [("18", "18-34"), ("34,9", "18-34"), ("35", "35-39"), ("46", "40-50")]
)
def test_an_exact_age_is_put_in_its_band(age, band):
    exact, banded = (answer(MODEL, {"input0": text, "input4": "0"})["result"] for text in (age, band))
    assert exact["chance"] == banded["chance"] and exact["notes"] == [f"Age: {age} counts as {band}."]


def test_bands_that_were_trained_as_categories_take_an_exact_age_too():
    age = Input("Age", True, {"18-34": 0, "35-39": 1, ">39": 2}, 0, 2)
    model = replace(MODEL, inputs=[age, *MODEL.inputs[1:]])
    assert "Age: 46 counts as >39." in answer(model, {"input0": "46"})["result"]["notes"]
    assert "input0" in answer(model, {"input0": "999"})["errors"]


def test_an_empty_field_means_what_an_empty_cell_did():
    empty, zero = (answer(MODEL, {"input0": "30", "input4": text})["result"] for text in ("", "0"))
    assert empty["chance"] == zero["chance"] and "Births is empty, which counts as 0." in empty["notes"]


def test_a_useless_model_says_so_above_its_estimate(client):
    useless = replace(MODEL, summary=MODEL.summary | {"auc": {"value": 0.53, "ci_low": 0.46}})
    page = calculator(useless).test_client().post("/", data={"input0": "30"}).text
    assert page.index('id="answer"') < page.index("not clearly better") < page.index('id="chance"')
    assert "not clearly better" not in client.post("/", data={"input0": "30"}).text


def test_a_model_of_format_1_is_served():
    page = calculator(load_model(STORED.with_name("format_1"))).test_client().post("/", data={"input0": "57"})
    assert 'id="chance"' in page.text and "outside the training range (24 to 44)" in page.text


def test_it_serves_one_uncached_page_to_this_computer(client):
    page = client.post("/", data={"input0": "30"})
    assert page.headers["Cache-Control"] == "no-store" and "Set-Cookie" not in page.headers
    assert client.get("/model.json").status_code == client.get("/static/serve.py").status_code == 404
    assert client.get("/", headers={"Host": "other.example"}).status_code == 400
    assert client.post("/", data={"input0": "1" * 200_000}).status_code == 413


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UserError, match="another --port"):
        outcome_serve(STORED, port=taken.getsockname()[1])


@pytest.fixture
def page(tmp_path):
    """The calculator in a browser. It may log, store and request nothing else."""
    from playwright.sync_api import sync_playwright

    command = [sys.executable, "-m", "imaging", "outcome", "serve", STORED, "--port", "0"]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())[0]
            with sync_playwright() as playwright:
                page = playwright.chromium.launch(
                    executable_path=shutil.which("chromium"),
                    args=["--disable-background-networking"],
                    chromium_sandbox=os.name != "posix"
                    or os.geteuid() != 0,  # Chromium has no sandbox for root
                ).new_page()
                requested = set()
                page.on("request", lambda request: requested.add(request.url))
                page.goto(address)
                yield page
                assert requested == {address}
        finally:
            server.terminate()
        assert not server.stdout.read() and not any(tmp_path.iterdir())


@pytest.mark.skipif(not shutil.which("chromium"), reason="no chromium is on PATH")
def test_in_a_browser(page):
    with (STORED / "expected.csv").open(encoding="utf-8") as file:
        patient = next(csv.DictReader(file))
    chance, low, high = (f"{float(patient[key]):.0%}" for key in ("p_best", "best_ci_low", "best_ci_high"))
    assert "For research only" in page.inner_text("#limit")
    for name in ("Age", "AMH <i>$x$", "Past cycles", "Births"):
        page.get_by_label(name).press_sequentially(patient[name])
    page.get_by_label("Cause").select_option(label=patient["Cause"])
    page.keyboard.press("Enter")
    assert page.inner_text("#chance") == chance and f"{low} to {high}" in page.inner_text("#interval")
    assert "chance of: Live birth" in page.inner_text("#answer") and page.locator(".doubt").count() == 0

    page.get_by_label("Births").fill("1,5")
    assert page.locator("#chance").count() == 0  # an old chance does not stay beside changed entries
    page.get_by_role("button").click()
    assert page.locator("[aria-invalid]:focus").get_attribute("name") == "input4"
    assert page.locator("#chance").count() == 0

    page.go_back()
    assert page.inner_text("#chance") == chance and page.get_by_label("Births").input_value() == "0"
    page.get_by_label("Births").fill("1")
    page.get_by_role("button").click()
    assert "never saw this combination of Past cycles and Births" in page.inner_text(".doubt")
    page.reload()
    assert page.get_by_label("Age").input_value() == "" and page.locator("#chance").count() == 0
