"""The live score and the gain strip over HTTP, on the dashboard itself."""

from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from threading import Event

from flask import Flask

import hivdash
from hivdash.core.validation import parse_model
from hivdash.design.schema import Design
from hivdash.reporting.parts import Units
from hivdash.web.server import score
from testkit.client import Client
from testkit.servers import wait_for
from testkit.worst_designs import WORST_PLAN, generate_worst_designs


def compute_expected_score(design):
    parsed_design = parse_model(Design, design)
    return Units("bits").format_bits(
        hivdash.ekld(
            parsed_design.days, parsed_design.context.assay, parsed_design.prior, seed=parsed_design.seed
        ).bits
    )


def test_score_matches_python_api(server):
    design = {"days": [0, 3, 11, 40], "assay": "qpcr", "seed": 7}
    reply = Client(server.url).wait_for_score(design)
    assert reply["value"] == compute_expected_score(design)
    assert "Buzon" in reply["sentence"]


def test_score_spanning_several_requests_matches_python_api(server):
    design = {"days": [0, 14, 28, 84, 168, 336], "prior": {"sd": [2] * 5}}
    reply = Client(server.url).wait_for_score(design)
    assert reply["value"] == compute_expected_score(design)
    assert "Buzon" in reply["sentence"]


def test_invalid_design_is_rejected_with_message(server):
    response = Client(server.url).send_request("POST", "api/score", json={"days": [0, 10**6]})
    assert response.status_code == 400
    assert "day" in response.text.lower()


def test_superseded_strip_requests_end_without_error(server):
    client = Client(server.url)
    with ThreadPoolExecutor(6) as executor:
        replies = list(executor.map(client.request_gain_strip, islice(generate_worst_designs(0), 6)))
    assert {reply.status_code for reply in replies} == {200, 204}
    assert all("strip" in reply.json()["response"] for reply in replies if reply.status_code == 200)


def test_size_matches_python_api(server):
    client, days, plan = Client(server.url), [-7, 0, 3], {"test": "responders", "dropout": 0.2}
    design = {"days": days, "assay": "qpcr", "seed": 7, "plan": plan}
    expected_size = hivdash.detection(days, "qpcr", seed=7, **plan).participants_per_arm
    assert client.wait_for_score(design, "size")["value"] == f"{expected_size} per arm"
    power = hivdash.power(days, 25, "qpcr", seed=7, plan=hivdash.TrialPlan(**plan)).power
    assert (
        client.wait_for_score({**design, "participants_per_arm": 25}, "size")["value"] == f"{power:.0%} power"
    )
    assert client.send_request("POST", "api/size", json={"participants_per_arm": 0}).status_code == 400


def test_slow_sizing_blocks_neither_score_nor_fast_sizing(monkeypatch):
    started_event, release_event, original_steps = Event(), Event(), score.iterate_sizing_steps

    def block_if_slow(days, context, plan, fixed_size):
        if plan.alpha == WORST_PLAN["alpha"]:
            started_event.set()
            release_event.wait()
            return
        yield from original_steps(days, context, plan, fixed_size)

    def call_route(route, design):
        with Flask(__name__).test_request_context(method="POST", json=design):
            return route()

    monkeypatch.setattr(score, "iterate_sizing_steps", block_if_slow)
    try:
        wait_for(
            lambda: (
                call_route(score.get_size, {"plan": WORST_PLAN}) == {"pending": True}
                and started_event.is_set()
            )
        )
        wait_for(lambda: "value" in call_route(score.get_score, {"days": [0, 5]}))
        wait_for(lambda: "value" in call_route(score.get_size, {"days": [0, 5]}))
    finally:
        release_event.set()
