"""A summary of a web search with its sources, from Perplexity's Agent API."""

import os
from typing import Any

MODEL = "perplexity/sonar"
INSTRUCTIONS = "Search the web. Answer briefly, in the question's language, from what you find, and cite it."
NO_GUESS = "Tell the user that the search did not work, and why. Do not pass off what you remember as a search result."


def web_search_summary(query: str, recency: str | None = None) -> dict[str, Any]:
    if not os.environ.get("PERPLEXITY_API_KEY"):
        return failure("missing_key", "PERPLEXITY_API_KEY is not set, in the environment or in the project's .env.")
    import perplexity

    search: dict[str, Any] = {"type": "web_search"} | (
        {"filters": {"search_recency_filter": recency}} if recency else {}
    )
    try:
        with perplexity.Perplexity(timeout=50, max_retries=1) as client:
            response = client.responses.create(model=MODEL, input=query, instructions=INSTRUCTIONS, tools=[search])
    except perplexity.APIStatusError as error:
        kind = {401: "bad_key", 429: "rate_limited"}.get(error.status_code, "service_error")
        return failure(kind, f"Perplexity answered HTTP {error.status_code}: {reason_of(error.body)}")
    except perplexity.APIConnectionError as error:
        return failure("unreachable", f"Perplexity could not be reached: {error.__cause__ or error}")

    status = getattr(response, "status", None)
    if status != "completed":  # A failed run is still HTTP 200.
        cause = getattr(getattr(response, "error", None), "message", "no reason was given")
        return failure("service_error", f"Perplexity's run ended as {status or 'nothing readable'}: {cause}")
    sources = [
        {key: value for key in ("id", "title", "url", "date") if (value := getattr(page, key, None)) is not None}
        for item in response.output or ()
        if item.type == "search_results"
        for page in item.results or ()
    ]
    if not sources or not response.output_text.strip():
        advice = "Try once more in other words. If that finds nothing either, tell the user so."
        return failure("no_results", f"The search found nothing for: {query}", advice)
    return {"summary": response.output_text, "sources": sources}


def failure(error_type: str, message: str, instruction: str = NO_GUESS) -> dict[str, Any]:
    return {"status": "error", "error_type": error_type, "message": message, "instruction": instruction}


def reason_of(body: Any) -> str:
    error = body.get("error", body) if isinstance(body, dict) else body
    return str(error.get("message", error) if isinstance(error, dict) else error)[:300]
