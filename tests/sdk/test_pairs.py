"""Every SDK against every provider API, streamed and not."""

import json

import pytest
from callers import ERRORS, IMAGE_BASE64, SYSTEM, Caller, Gemini
from stage import APIS, VENDORS, Json, Simulator, agent, vendor_agent

ARGUMENTS = {"city": 'Tromsø "north"'}
TOOL_USER = {"tool": {"name": "weather", "arguments": ARGUMENTS}}
REASONER = {"reasoning": "I had better look it up.", "tool": TOOL_USER["tool"] | {"extra_calls": 1}}
STORY = "The harbour froze in November, and the ferries waited at the quay until the first warm day of April."

every_api = pytest.mark.parametrize("api", APIS)


def answers(answer: Json) -> Json:
    return {"answers": answer}


def breaks(answer: Json, how: str = "cut", after_words: int = 7) -> Json:
    return {"breaks": {"answer": answer, "after_words": after_words, "how": how}}


def accepted_calls(sim: Simulator, models: list[str], allows_repair: bool = False) -> list[Json]:
    """The calls since the last look, which must have gone to these models with none refused.

    With `allows_repair`, the first call may have been refused and sent again.
    """
    calls = sim.new_calls()
    if allows_repair and calls[0]["refused"]:
        del calls[0]
    assert not [(call["refused"], call["body"]) for call in calls if call["refused"]]
    assert [call["model"] for call in calls] == models
    return calls


@every_api
@pytest.mark.parametrize(
    "fault",
    [None, "overloaded", "overloaded_in_stream", breaks(TOOL_USER), breaks(TOOL_USER, "overloaded_on_cue")],
    ids=["healthy", "error_status", "error_before_content", "cut_in_mid_answer", "error_in_mid_answer"],
)
def test_a_tool_round(sim: Simulator, caller: Caller, api: str, fault: Json) -> None:
    caller.model, caller.tools, caller.on_stream = agent(api, api), True, sim.cue
    sim.set("first", fault or answers(TOOL_USER))
    sim.set("second", answers(TOOL_USER))

    calls = caller.say("How is the weather?").calls
    assert [(call.name, call.arguments) for call in calls] == [("weather", ARGUMENTS)]
    reply = caller.answer(calls, "sleet")

    *cut, whole = reply.text.strip().split("\n\n")
    assert whole.startswith("This is a simulated answer. The tool returned:") and "sleet" in whole
    assert len(cut) == (2 if caller.streamed and isinstance(fault, dict) else 0), "the cut text, then a notice"
    assert not reply.calls and reply.output_tokens > 0
    for call in accepted_calls(sim, ["first", "second"] * 2 if fault else ["first"] * 2):
        assert SYSTEM in json.dumps(call["body"])


@every_api
@pytest.mark.parametrize("other", APIS)
def test_a_cut_text_is_continued_without_a_seam(sim: Simulator, caller: Caller, api: str, other: str) -> None:
    caller.model = agent(api, other)
    answer = {"text": STORY, "reasoning": "A short one."}
    sim.set("first", breaks(answer))
    sim.set("second", answers(answer))
    assert caller.say("Tell me a story.").text == STORY
    accepted_calls(sim, ["first", "second"])


def converse(sim: Simulator, caller: Caller, primary: str, servers: str, allows_repair: bool = False) -> list[Json]:
    """Tool rounds in which the primary (A) or the fallback (B) serves each request. Gives each one's body."""
    caller.tools = caller.reasoning = True
    sim.set("second", answers(REASONER))
    bodies, calls = [], []
    for step, server in enumerate(servers):
        sim.set(primary, answers(REASONER) if server == "A" else "overloaded")
        if calls:
            reply = caller.answer(calls, f"result-{step}")
            assert reply.text.count(f"result-{step}") == 2 and not reply.calls
        else:
            reply = caller.say(f"And on day {step}?")
            assert [call.arguments for call in reply.calls] == [ARGUMENTS] * 2
        calls = reply.calls
        models = [primary] if server == "A" else [primary, "second"]
        bodies.append(accepted_calls(sim, models, allows_repair and step == 0)[-1]["body"])
    return bodies


@every_api
@pytest.mark.parametrize("other", APIS)
def test_a_conversation_moves_to_the_fallback_and_back(sim: Simulator, caller: Caller, api: str, other: str) -> None:
    caller.model = agent(api, other)
    # The model changes both between rounds and between a call and its result, in both directions.
    converse(sim, caller, "first", "AABBABBAAA")


@pytest.mark.parametrize("api", ["responses", "messages", "gemini"])
@pytest.mark.parametrize("servers", ["AA", "BB"])
def test_signed_reasoning_returns_to_its_issuer(sim: Simulator, caller: Caller, api: str, servers: str) -> None:
    caller.model = agent(api, api)
    body = json.dumps(converse(sim, caller, "first", servers)[-1])
    assert '"Sim+' in body or '"Sim-' in body


@pytest.mark.parametrize("ref", VENDORS)
def test_a_conversation_fits_each_vendor(sim: Simulator, caller: Caller, ref: str) -> None:
    caller.model = vendor_agent(ref)
    # A primary gets the caller's bytes first. Its repair is remembered, so only the first request may need one.
    converse(sim, caller, ref.split("/")[1], "AABAABAA", allows_repair=True)


@every_api
def test_an_image_arrives_and_a_cut_json_answer_starts_afresh(sim: Simulator, caller: Caller, api: str) -> None:
    caller.model, caller.structured = agent(api, api), True
    sim.set("first", breaks({"text": '{"city": "Never Finished"}'}, after_words=2))
    sim.set("second", answers({}))
    assert json.loads(caller.say("Where is this?", image=True).text) == {"city": "simulated"}
    assert IMAGE_BASE64 in json.dumps(accepted_calls(sim, ["first", "second"])[-1]["body"])


@every_api
@pytest.mark.parametrize("fault", ["overloaded", breaks({"text": STORY})], ids=["before_content", "in_mid_answer"])
def test_an_exhausted_chain_names_each_attempt_and_leaves_the_sdk_its_retries(
    sim: Simulator, caller: Caller, api: str, fault: Json
) -> None:
    caller.model = agent(api, api)
    sim.set("first", fault)
    sim.set("second", "bad_key")
    with pytest.raises(ERRORS, match=f"(?s)a-{api}/first.*b-{api}/second") as error:
        caller.say("Tell me a story.")
    assert "key-of-" not in str(error.value)
    # The OpenAI and Anthropic SDKs retry an error status twice. Google's does not, and none retries a begun stream.
    is_retried = not isinstance(caller, Gemini) and not (caller.streamed and isinstance(fault, dict))
    accepted_calls(sim, ["first", "second"] * (3 if is_retried else 1))


@pytest.mark.parametrize("streamed", [False])
def test_the_model_list_names_the_agents(caller: Caller) -> None:
    assert {"main", agent("chat", "gemini")} <= set(caller.model_names())
