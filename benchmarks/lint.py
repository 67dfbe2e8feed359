"""Compile and lint, from 60 KB to 4 MB. The time per KB should stay level."""

import time
from collections.abc import Callable
from typing import Any

from benchmarks import workload
from benchmarks.harness import ondol_server, print_table
from benchmarks.workload import prose, spec
from ondol.catalog import Catalog
from ondol.compiler import compile_spec
from ondol.rules import lint
from ondol.spec import Spec

SIZES = [60_000, 600_000, 4_000_000]


def plain(size: int) -> dict[str, Any]:
    return spec(prose(size))


def with_logic(size: int) -> dict[str, Any]:
    """A branch and a loop on slow variables in every 2 KB."""
    logic = "{% if strict %}Be strict.{% endif %}{% for rule in rules %}- {{ rule | trim }}\n{% endfor %}"
    slow = {"strict": {"changes": "rarely"}, "rules": {"changes": "rarely"}}
    return spec(_sections(size, lambda _: logic)) | {"variables": slow}


def with_images(size: int) -> dict[str, Any]:
    """Half of it text, and half three constant images. A loop adds each request's photos."""
    samples = [workload.photo(size // 8, n) for n in range(3)]
    loops = (
        "{% for x in samples %}{{ x | image }}{% endfor %}{% for x in photos %}{{ x | image }}{% endfor %}"
    )
    return spec(prose(size // 2), tail=loops) | {"variables": {"samples": {"value": samples}}}


def with_tools(size: int) -> dict[str, Any]:
    """Half of it text, and half tools."""
    return workload.with_tools(size // 2000, prose(size // 2))


def inherited(size: int) -> dict[str, Any]:
    """Every 2 KB is a block, overridden with `super()`, an imported macro and an `append`."""
    own = "{{ super() }}{{ lib.rule(tone) }}{% do seen.append(tone) %}"
    blocks = "".join(f"{{% block b{n} %}}{own}{{% endblock %}}" for n in range(size // 2200))
    start = f"{{% extends 'base-{size}' %}}{{% import 'lib' as lib %}}{{% set seen = [] %}}"
    return spec(start + blocks) | {"variables": {"tone": {"changes": "rarely"}}}


def _partials() -> dict[str, str]:
    def base(size: int) -> str:
        blocks = (f"{{% block b{n} %}}{prose(1900, seed=n)}{{% endblock %}}" for n in range(size // 2200))
        return "".join(blocks)

    lib = "{% macro rule(tone) %}Be {{ tone }}.{% endmacro %}"
    return {"lib": lib} | {f"base-{size}": base(size) for size in SIZES}


def misordered(size: int, every: int = 2000) -> dict[str, Any]:
    """A per-request variable in every 2 KB, so that each fix is worked out too."""
    return spec(
        _sections(size, lambda n: f"\n\nNote: {{{{ note{n % 4} }}}}\n\n" if n % 2 else " {{ name }} ", every)
    )


def densely_misordered(size: int) -> dict[str, Any]:
    """400 of them in 60 KB."""
    return misordered(size, every=150)


def misordered_in_macros(size: int) -> dict[str, Any]:
    """Every 2 KB is a macro around its argument, so that no tag can move and the message is rewritten."""
    macros = (
        f"{{% macro m{n}(who) %}}Hi {{{{ who }}}}. {prose(1900, seed=n)}{{% endmacro %}}{{{{ m{n}(name) }}}}"
        for n in range(size // 2000)
    )
    return spec("".join(macros))


def misordered_in_blocks(size: int) -> dict[str, Any]:
    """As `inherited`, but the variable changes with each request."""
    return inherited(size) | {"variables": {}}


def _sections(size: int, between: Callable[[int], str], every: int = 2000) -> str:
    return "".join(prose(every - max(every // 20, 20), seed=n) + between(n) for n in range(size // every))


def _time_fixes() -> None:
    """In this process, since the API always works out the fixes."""
    partials, rows = _partials(), []

    def milliseconds(body: dict[str, Any], fixes: bool) -> float:
        start = time.process_time()
        compiled = compile_spec(Spec.parse(body), partials.get)
        first = lint(compiled, Catalog().model(compiled.spec.model), fixes=fixes).findings[0]
        assert not fixes or (first.fix and not first.fix.asks)
        return (time.process_time() - start) * 1000

    for make in (misordered, misordered_in_macros, misordered_in_blocks):
        (bare, small), (_, large) = (
            [min(milliseconds(make(size), fixes) for _ in range(3)) for fixes in (False, True)]
            for size in SIZES[:2]
        )
        times = [f"{ms:,.0f} ms" for ms in (small, large)]
        rows.append(
            [make.__name__.replace("_", " "), *times, f"{small / bare:.1f}x", f"{large / small / 10:.2f}x"]
        )
    print_table(["Lint with fixes", "60 KB", "600 KB", "To lint alone", "Time per KB, 600 to 60 KB"], rows)


def main() -> None:
    rows = []
    with ondol_server() as server:
        server.call("POST", "/api/v1/lint", {"spec": plain(1000)})  # Loads the tokenizer.
        for name, content in _partials().items():
            server.call("POST", "/api/v1/partials", {"name": name, "content": content})
        for make in (plain, with_logic, with_images, with_tools, inherited, misordered, densely_misordered):
            times = []
            for size in SIZES:
                runs = []
                for run in range(5 if size < 1_000_000 else 2):
                    body = make(size)
                    body["messages"][0]["content"] = f"Run {run}. " + body["messages"][0]["content"]
                    start = time.perf_counter()
                    server.call("POST", "/api/v1/lint", {"spec": body})
                    runs.append((time.perf_counter() - start) * 1000)
                times.append(min(runs))
            growth = times[-1] / SIZES[-1] / (times[0] / SIZES[0])
            rows.append(
                [make.__name__.replace("_", " "), *(f"{ms:,.0f} ms" for ms in times), f"{growth:.2f}x"]
            )
    print_table(["POST /lint", "60 KB", "600 KB", "4 MB", "Time per KB, 4 MB to 60 KB"], rows)
    _time_fixes()


if __name__ == "__main__":
    main()
