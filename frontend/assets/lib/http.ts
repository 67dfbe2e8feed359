export interface Problem {
  code: string;
  detail: string;
  attr: string | null;
}

/** Status 0 means that the server was not reached, and 401 that the sign-in has ended. */
export class HttpError extends Error {
  constructor(
    readonly status: number,
    readonly problems: Problem[],
  ) {
    super(problems.map((problem) => problem.detail).join(" "));
  }
}

function failure(status: number, code: string, detail: string): HttpError {
  return new HttpError(status, [{ code, detail, attr: null }]);
}

/** POSTs `body` to a page's view, as JSON unless it is a `Blob`, or GETs without one. Throws `HttpError` unless it succeeds. */
export async function send(url: string, body?: unknown, signal?: AbortSignal): Promise<Response> {
  // Read each time: signing in again in another tab changes the token.
  const token = document.cookie.match(/(?:^|; )csrftoken=([^;]*)/)?.[1] ?? "";
  const response = await fetch(url, {
    method: body === undefined ? "GET" : "POST",
    headers: { Accept: "application/json", "Content-Type": "application/json", "X-CSRFToken": token },
    body: body instanceof Blob ? body : JSON.stringify(body),
    signal,
  }).catch((error: unknown) => {
    throw signal?.aborted ? error : failure(0, "unreachable", "The server cannot be reached.");
  });
  if (response.ok) return response;
  const answer = await response.json().catch(() => null);
  if (answer?.errors) throw new HttpError(response.status, answer.errors);
  throw failure(response.status, "error", `The server answered with status ${response.status}.`);
}

export async function sendJson<T>(url: string, body?: unknown, signal?: AbortSignal): Promise<T> {
  return (await send(url, body, signal)).json();
}

async function* linesOf(response: Response): AsyncGenerator<string> {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader?.read(); chunk?.value !== undefined; chunk = await reader?.read()) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop() ?? "";
    yield* lines;
  }
}

/** Hands on a stream's JSON lines until one has the final `html`. Throws `brokeOff` if none comes. */
export async function finalHtml<Step>(response: Response, onStep: (step: Step) => void, brokeOff: string): Promise<string> {
  try {
    for await (const line of linesOf(response)) {
      const step = JSON.parse(line);
      if (step.html) return step.html;
      onStep(step);
    }
  } catch {
    // A stream that fails and one that ends early are the same to the reader.
  }
  throw failure(0, "unreachable", brokeOff);
}
