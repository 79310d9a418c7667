"""Spans, read by OpenTelemetry's own decoder."""

import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import openai
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from stage import TOKEN, Json, Simulator, agent, start_gateway

TRACE, PARENT = "0af7" * 8, "b7ad" * 4


class Collector(HTTPServer):
    timeout = 60
    export = ExportTraceServiceRequest()


class Receive(BaseHTTPRequestHandler):
    server: Collector

    def do_POST(self) -> None:
        assert (self.path, self.headers["content-type"]) == ("/v1/traces", "application/x-protobuf")
        self.server.export = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200)
        self.end_headers()


def attributes(owner: Json) -> dict[str, Json]:
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in owner.attributes}


def test_each_attempt_is_a_span_in_the_callers_trace(sim: Simulator, tmp_path: Path) -> None:
    sim.set("first", "overloaded")
    sim.set("second", {"answers": {"text": "Hello there."}})
    with Collector(("127.0.0.1", 0), Receive) as collector:
        telemetry = {"otlpEndpoint": f"http://127.0.0.1:{collector.server_port}"}
        process, url = start_gateway(tmp_path, sim.base_urls, telemetry=telemetry)
        with process:
            try:
                began = time.time_ns()
                http = openai.DefaultHttpxClient(trust_env=False)
                answer = openai.OpenAI(base_url=f"{url}/v1", api_key=TOKEN, http_client=http).chat.completions.create(
                    model=agent("chat", "gemini"),
                    messages=[{"role": "user", "content": "Hello?"}],
                    extra_headers={"traceparent": f"00-{TRACE}-{PARENT}-01"},
                )
                collector.handle_request()
            finally:
                process.terminate()

    [resource] = collector.export.resource_spans
    assert attributes(resource.resource)["service.name"] == "pinchhit"
    request, failed, answered = spans = resource.scope_spans[0].spans
    assert [(span.name, span.kind, span.parent_span_id, span.status.code) for span in spans] == [
        ("pinchhit chat-gemini", Span.SPAN_KIND_SERVER, bytes.fromhex(PARENT), Status.STATUS_CODE_UNSET),
        ("chat first", Span.SPAN_KIND_CLIENT, request.span_id, Status.STATUS_CODE_ERROR),
        ("generate_content second", Span.SPAN_KIND_CLIENT, request.span_id, Status.STATUS_CODE_UNSET),
    ]
    for span in spans:
        assert span.trace_id.hex() == TRACE
        assert began <= span.start_time_unix_nano <= span.end_time_unix_nano <= request.end_time_unix_nano
    assert request.end_time_unix_nano <= time.time_ns()
    assert attributes(request)["pinchhit.request.id"] == answer._request_id
    assert attributes(failed)["error.type"] == "overloaded"
    assert answer.usage
    expected = {
        "gen_ai.operation.name": "generate_content",
        "gen_ai.provider.name": "b-gemini",
        "gen_ai.request.model": "second",
        "gen_ai.usage.input_tokens": answer.usage.prompt_tokens,
        "gen_ai.usage.output_tokens": answer.usage.completion_tokens,
        "pinchhit.fallback": True,
    }
    assert attributes(answered).items() >= expected.items()
