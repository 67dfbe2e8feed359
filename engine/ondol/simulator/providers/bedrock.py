"""AWS Bedrock Converse."""

import json
from collections.abc import Collection
from itertools import pairwise

from .. import policies
from ..answer import Answer, Question, answer, deltas, steps_taken
from ..exchange import Call, Exchange
from ..models import BEDROCK, Traits, traits_of
from ..prompt import Prompt
from ..wire import AWS_EVENTS, Json, Refusal, Response, at_least, one_of, only, required, without, words
from . import claude, schemas
from .thinking import Thinking, Turn

EXTRANEOUS = "Malformed input request: extraneous key [{}] is not permitted."
FIELDS = words(
    "messages system inferenceConfig toolConfig guardrailConfig projectIdentifier promptVariables"
    " additionalModelRequestFields additionalModelResponseFieldPaths requestMetadata performanceConfig"
    " serviceTier outputConfig"
)
MEDIA = ("image", "document", "video", "audio")
SYSTEM_BLOCKS = ("text", "guardContent", "cachePoint")
TOOL_BLOCKS = ("toolSpec", "systemTool", "cachePoint")
CONTENT_BLOCKS = {*SYSTEM_BLOCKS, *MEDIA} | words(
    "toolUse toolResult reasoningContent citationsContent searchResult toolAddition toolRemoval"
)
NOVA_MAX_CACHED_TOKENS = 20_000
EXCEPTIONS = {
    400: "Validation",
    403: "AccessDenied",
    404: "ResourceNotFound",
    408: "ModelTimeout",
    424: "ModelError",
    429: "Throttling",
    503: "ServiceUnavailable",
}


def error(refusal: Refusal, exchange: Exchange) -> Response:
    status = {401: 403, 504: 408}.get(refusal.status, refusal.status)
    name = EXCEPTIONS.get(status, "InternalServer")
    if refusal.code == "insufficient_quota":  # the nearest that Bedrock has to a spend cap
        status, name = 400, "ServiceQuotaExceeded"
    return Response({"message": refusal.message}, status, {"x-amzn-errortype": f"{name}Exception"})


def models(exchange: Exchange) -> Response:
    arn = "arn:aws:bedrock:us-east-1::foundation-model/"
    return Response({"modelSummaries": [{"modelId": name, "modelArn": arn + name} for name in BEDROCK]})


def async_invocations(exchange: Exchange) -> Response:
    """The runtime endpoint's only free listing, and so its connection test."""
    return Response({"asyncInvokeSummaries": []})


def count(exchange: Exchange) -> Response:
    return Response({"inputTokens": _read(exchange, exchange.body["input"]["converse"])[0].tokens})


def converse(exchange: Exchange) -> Response:
    body, call = exchange.body, exchange.call
    prompt, traits, thinking = _read(exchange, body)
    said = answer(_question(body, traits, thinking), exchange)
    if traits.nova:
        prompt.markers = [
            m for m in prompt.markers if prompt.points[m.block].tokens <= NOVA_MAX_CACHED_TOKENS
        ]
    policies.claude(exchange, prompt, traits.min_tokens)
    call.output_tokens = said.tokens
    headers = {"x-amzn-requestid": exchange.identify("")}
    stop: Json = {"stopReason": claude.STOP_REASONS[said.stop]}
    if thinking.reports and "/input_transformations" in body.get("additionalModelResponseFieldPaths", ()):
        stop["additionalModelResponseFields"] = {"input_transformations": thinking.dropped}
    metadata = {"usage": _usage(call, bool(prompt.markers)), "metrics": {"latencyMs": 0}}
    content = _content(exchange, said, thinking)
    if "stream" in exchange.route:
        events: list[Json] = [
            {"messageStart": {"role": "assistant"}},
            *(event for index, block in enumerate(content) for event in _block_events(index, block)),
            {"messageStop": stop},
            {"metadata": metadata},
        ]
        return Response(headers=headers, events=events, framing=AWS_EVENTS)
    output = {"message": {"role": "assistant", "content": content}}
    return Response({"output": output, **stop, **metadata}, headers=headers)


def _read(exchange: Exchange, body: Json) -> tuple[Prompt, Traits, Thinking]:
    only(body, FIELDS, EXTRANEOUS)
    model = exchange.route["model"]
    traits = traits_of("bedrock", exchange.use_model(model))
    turns, tool_config = required(body, "messages", list), body.get("toolConfig") or {}
    if not turns or (turns[0]["role"] != "user" and "anthropic" not in model):
        raise Refusal("A conversation must start with a user message.")
    extra = body.get("additionalModelRequestFields") or {}
    thinking = Thinking(extra.get("thinking"), extra.get("anthropic_beta") or (), traits)
    others = without(without(extra, "thinking"), "anthropic_beta")
    settings = body.get("outputConfig"), thinking.type, thinking.budget, others
    prompt = Prompt("bedrock", exchange.account, model, settings)
    _add(prompt, tool_config.get("tools") or [], TOOL_BLOCKS, traits)
    if traits.nova and prompt.markers:
        raise Refusal(EXTRANEOUS.format("toolConfig.tools.cachePoint"))
    if text_format := (body.get("outputConfig") or {}).get("textFormat"):
        prompt.add(text_format)
    _add(prompt, body.get("system") or [], SYSTEM_BLOCKS, traits)
    images = sum("image" in block for turn in turns for block in required(turn, "content", list))
    prompt.depend_on(tool_config.get("toolChoice"), images)
    for at, turn in enumerate(turns):
        _check_content(turn["content"], f"messages.{at}", traits, bool(tool_config.get("tools")))
    sent = [Turn(one_of(turn["role"], "role", claude.ROLES), turn["content"]) for turn in turns]
    claude.check_turns(traits, sent)
    for role, blocks in thinking.check(body.get("system") or [], tool_config.get("tools") or [], sent):
        prompt.turn(role, merge=True)
        _add(prompt, blocks, CONTENT_BLOCKS, traits)
    claude.check_markers(prompt)
    return prompt, traits, thinking


def _check_content(blocks: list[Json], where: str, traits: Traits, has_tools: bool) -> None:
    if not blocks:
        raise Refusal(f"The content field in the Message object at {where} is empty.")
    if all("cachePoint" in block for block in blocks):
        raise Refusal("A message needs content other than a cachePoint.")
    if not has_tools and any("toolUse" in block or "toolResult" in block for block in blocks):
        raise Refusal(
            "The toolConfig field must be defined when using toolUse and toolResult content blocks."
        )
    for at, (before, block) in enumerate(pairwise([{}, *blocks])):
        only(block, CONTENT_BLOCKS, EXTRANEOUS)
        if traits.claude and any(
            "video" in part for part in block.get("toolResult", {}).get("content", [block])
        ):
            raise Refusal(
                "This model doesn't support the video content block that you provided."
                " Update the content block and try again."
            )
        if "cachePoint" not in block:
            continue
        document = before.get("document")
        if "video" in before or (
            document and document.get("format") != "pdf" and "citations" not in document
        ):
            raise Refusal(
                f"The model returned the following errors: {where}.content.{at}.type: Field required"
            )
        if traits.nova and "toolResult" in before:
            raise Refusal(EXTRANEOUS.format("cachePoint"))


def _add(prompt: Prompt, blocks: list[Json], kinds: Collection[str], traits: Traits) -> None:
    # White space passes in a message that has other text.
    spaces_pass = kinds is CONTENT_BLOCKS and any(block.get("text", "").strip() for block in blocks)
    for block in blocks:
        only(block, kinds, EXTRANEOUS)
        if len(block) != 1:
            raise Refusal("A content block must have exactly one member set.")
        ((kind, value),) = block.items()
        if kind == "cachePoint":
            _mark(prompt, value, traits)
        elif kind == "text" and not (value if spaces_pass else value.strip()):
            raise Refusal("The text field in a content block is blank.")
        elif kind == "toolResult" and any("cachePoint" in part for part in value["content"]):
            raise Refusal(EXTRANEOUS.format("toolResult.content.cachePoint"))
        else:
            prompt.add(value, media=kind in MEDIA)


def _mark(prompt: Prompt, point: Json, traits: Traits) -> None:
    if not traits.explicit:
        raise Refusal("You invoked an unsupported model or your request did not allow prompt caching.")
    if not prompt.points:
        raise Refusal("There is nothing available to cache before this cachePoint.")
    only(point, ("type",) if traits.nova else ("type", "ttl"), EXTRANEOUS)
    one_of(point.get("type"), "cachePoint.type", ("default",))
    prompt.mark(one_of(point.get("ttl", "5m"), "cachePoint.ttl", claude.TTLS))


def _question(body: Json, traits: Traits, thinking: Thinking) -> Question:
    inference, tool_config = body.get("inferenceConfig") or {}, body.get("toolConfig") or {}
    only(inference, ("maxTokens", "temperature", "topP", "stopSequences"), EXTRANEOUS)
    max_tokens = at_least(inference, "maxTokens", 1) if "maxTokens" in inference else None
    choice = tool_config.get("toolChoice") or {}
    only(choice, ("auto", "any", "tool"), EXTRANEOUS)
    forced = "" if "any" in choice else choice.get("tool", {}).get("name")
    claude.check_model(traits, body["messages"][-1]["role"], forced is not None)
    specs = [tool["toolSpec"] for tool in tool_config.get("tools") or [] if "toolSpec" in tool]
    tools = {spec["name"]: spec["inputSchema"]["json"] for spec in specs}
    for name, parameters in tools.items():
        one_of(parameters.get("type"), f"{name}.inputSchema.json.type", ("object",))
        schemas.check_types(parameters)
    schema = None
    if text_format := (body.get("outputConfig") or {}).get("textFormat"):
        schema = json.loads(required(text_format["structure"]["jsonSchema"], "schema", str))
        schemas.check_for_claude(schema)
    if not traits.enforces_schemas and (schema or any(spec.get("strict") for spec in specs)):
        raise Refusal("This model does not support structured outputs.")
    thinking.check_budget(max_tokens, forced is not None)
    if traits.claude:
        claude.check_effort(traits, (body.get("outputConfig") or {}).get("effort"))
        claude.check_sampling(
            traits, thinking, temperature=inference.get("temperature"), top_p=inference.get("topP")
        )
    steps = steps_taken(
        (turn["role"] == "assistant", any("toolUse" in block for block in turn["content"]))
        for turn in body["messages"]
    )
    return Question(max_tokens, schema, tools, forced, steps, thinks=thinking.is_on and forced is None)


def _content(exchange: Exchange, said: Answer, thinking: Thinking) -> list[Json]:
    blocks: list[Json] = []
    if said.thought:
        reasoning = {"text": said.thought if thinking.is_shown else "", "signature": thinking.signature}
        blocks.append({"reasoningContent": {"reasoningText": reasoning}})
    if said.text:
        blocks.append({"text": said.text})
    for name, arguments in said.calls:
        call_id = exchange.state.new_id("tooluse_")
        blocks.append({"toolUse": {"toolUseId": call_id, "name": name, "input": json.loads(arguments)}})
    return blocks


def _usage(call: Call, marked: bool) -> Json:
    usage: Json = {
        "inputTokens": call.uncached_tokens,
        "outputTokens": call.output_tokens,
        "totalTokens": call.input_tokens + call.output_tokens,
    }
    if marked:
        usage["cacheReadInputTokens"] = call.read_tokens
        usage["cacheWriteInputTokens"] = call.write_tokens
        usage["cacheDetails"] = [{"ttl": ttl, "inputTokens": n} for ttl, n in call.writes_by_ttl.items()]
    return usage


def _block_events(index: int, block: Json) -> list[Json]:
    where = {"contentBlockIndex": index}
    start: list[Json] = []
    pieces: list[Json]
    if call := block.get("toolUse"):
        start = [{"contentBlockStart": {**where, "start": {"toolUse": without(call, "input")}}}]
        pieces = [{"toolUse": {"input": piece}} for piece in deltas(json.dumps(call["input"]))]
    elif "reasoningContent" in block:
        reasoning = block["reasoningContent"]["reasoningText"]
        pieces = [{"reasoningContent": {name: value}} for name, value in reasoning.items()]
    else:
        pieces = [{"text": piece} for piece in deltas(block["text"])]
    return [
        *start,
        *({"contentBlockDelta": {**where, "delta": piece}} for piece in pieces),
        {"contentBlockStop": where},
    ]
