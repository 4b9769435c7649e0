import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance

from tests.support.api import create_auth_header, get_json, simulate_trials

FUZZED_PER_ROUTE = 12


def test_the_docs_are_the_typed_spec(sqlite_api):
    spec = get_json(sqlite_api.get("/docs", follow_redirects=True))
    reply = spec["paths"]["/v1/sessions/{session_id}/next"]["post"]["responses"]["200"]["content"]["application/json"]
    assert [each["$ref"].split("/")[-1] for each in reply["schema"]["anyOf"]] == ["NextTrial", "Finished"]


@pytest.mark.parametrize(
    ("each_server", "mode"),
    [
        ("sqlite", schemathesis.GenerationMode.POSITIVE),
        ("postgres", schemathesis.GenerationMode.POSITIVE),
        ("postgres", schemathesis.GenerationMode.NEGATIVE),  # the stricter database, if invalid input reaches one
    ],
    indirect=["each_server"],
)
def test_schemathesis_finds_no_server_error(api, mode):
    schema = schemathesis.openapi.from_url(f"{api.server.url}/openapi.json")
    for result in schema.get_all_operations():
        operation = result.ok()
        takes_input = operation.body or operation.query
        fuzz_operation(api, operation, mode, FUZZED_PER_ROUTE if takes_input else 2)


def fuzz_operation(api, operation, mode, example_count):
    session = api.session()
    get_json(session.add(simulate_trials(3)), 201)
    existing_ids = {
        "experiment_id": session.experiment["id"],
        "session_id": session.id,
        "index": session.next()["index"],
    }
    sent = []

    @settings(
        max_examples=example_count,
        deadline=None,
        derandomize=True,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(case=operation.as_strategy(generation_mode=mode))
    def check_case(case):
        if len(sent) % 4 != 1:  # generated ids always get 404
            case.path_parameters.update(
                {name: existing_ids[name] for name in case.path_parameters.keys() & existing_ids}
            )
        sent.append(case)
        reply = case.call(headers=create_auth_header(api.server.key), timeout=180, allow_redirects=False)
        case.validate_response(reply, checks=[not_a_server_error, response_schema_conformance])

    if mode == schemathesis.GenerationMode.POSITIVE or operation.body:
        check_case()
