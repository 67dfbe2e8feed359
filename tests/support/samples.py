"""A small file of each kind that an import reads."""

import json

SECRET = "sk-not-a-real-key"


def entry(name, version, prompt, **more):
    kind = "chat" if isinstance(prompt, list) else "text"
    return {"name": name, "version": version, "type": kind, "prompt": prompt, "labels": [], **more}


LANGFUSE = [
    entry("Shared/Tone", 1, "Be warm."),
    entry("Shared/Tone", 2, "Be brief, {{user name}}.", labels=["production", "latest"]),
    entry(
        "Support/Triage",
        2,
        [
            {"role": "system", "content": "@@@langfusePrompt:name=Shared/Tone|label=production@@@ 100{% {#1"},
            {"type": "placeholder", "name": "chat-history"},
            {"role": "user", "content": "{{ a-b }}"},
        ],
        config={"model": "gpt-4o", "temperature": 0.2, "api_key": SECRET},
        labels=["staging", "2", "latest"],
        tags=["support"],
        commitMessage="Add history",
    ),
    entry(
        "Support/Triage", 1, "@@@langfusePrompt:name=Shared/Tone|version=1@@@ {{post}}", labels=["production"]
    ),
]

PROMPTY_1 = f"""\
---
name: Trip planner
description: Plans a walk
model:
  api: chat
  configuration:
    type: azure_openai
    azure_deployment: gpt-4o
    api_key: {SECRET}
    azure_endpoint: ${{env:ENDPOINT}}
  parameters:
    max_tokens: 300
    tools: ${{file:tools.json}}
inputs:
  town:
    type: string
sample:
  town: Jeonju
---
system:
You plan walks.

{{% for turn in earlier %}}
{{{{turn.role}}}}:
{{{{turn.content}}}}
{{% endfor %}}

user:
Plan one in {{{{town}}}}.
"""

PROMPTY_2 = f"""\
---
name: helper
model:
  id: claude-sonnet-5-5
  provider: anthropic
  connection:
    kind: key
    apiKey: {SECRET}
  options:
    maxOutputTokens: 200
inputs:
  - name: question
    kind: string
    default: ${{env:HOME}}
  - name: talk
    kind: thread
tools:
  - name: lookup
    kind: function
    parameters:
      - name: word
        kind: string
        required: true
  - name: remote
    kind: mcp
    connection:
      apiKey: {SECRET}
---
# System:
Help.

{{{{talk}}}}

user:
{{{{question}}}}
"""

REQUEST = {
    "model": "claude-sonnet-5-5",
    "max_tokens": 100,
    "system": [{"type": "text", "text": "It's {% raw", "cache_control": {"type": "ephemeral"}}],
    "tools": [{"name": "sort", "input_schema": {"type": "object", "properties": {"z": {}, "a": {}}}}],
    "tool_choice": {"type": "auto"},
    "messages": [{"role": "user", "content": "Sort {{item}}"}],
}

FILES = {
    "langfuse.json": json.dumps(LANGFUSE, indent=1),
    "trip.prompty": PROMPTY_1,
    "helper.prompty": PROMPTY_2,
    "sorter.json": json.dumps(REQUEST, indent=1),
    "greet.j2": "{% include 'parts/Head.j2' %} Hello {{ name }}\n",
    "parts/Head.j2": "Dear reader.\n",
}

ODD = [
    None,
    True,
    -1,
    1e300,
    2**70,
    "",
    "\0",
    "{{",
    "${env:A}",
    [],
    [[]],
    [None],
    {},
    {"type": []},
    {"name": {}},
]


def with_an_odd_value(data, rng):
    if isinstance(data, dict | list) and data and rng.random() < 0.85:
        key = rng.choice(list(data) if isinstance(data, dict) else range(len(data)))
        changed = data.copy()
        changed[key] = with_an_odd_value(data[key], rng)
        return changed
    return rng.choice(ODD)
