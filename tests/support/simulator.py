"""A simulated provider for each test, and the official SDKs pointed at it.

The SDKs are imported on first use because they are slow to load. None retries or looks for credentials.
"""

import os

import pytest

from ondol.simulator import API_KEY, Clock, Simulator

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.fixture
def simulator():
    """Listening on loopback, with a clock that stands at the present until it is advanced."""
    with Simulator(clock=Clock(frozen=True)) as running:
        yield running


def anthropic_client(simulator, api_key=API_KEY, **options):
    import anthropic

    return anthropic.Anthropic(
        base_url=simulator.base_url("anthropic"), api_key=api_key, max_retries=0, **options
    )


def openai_client(simulator, dialect="openai", api_key=API_KEY, **options):
    """`dialect` may also be "openai-chat", "compatible" or "azure"."""
    import openai

    return openai.OpenAI(base_url=simulator.base_url(dialect), api_key=api_key, max_retries=0, **options)


def gemini_client(simulator, api_key=API_KEY):
    from google import genai

    return genai.Client(vertexai=False, api_key=api_key, http_options=_google_options(simulator))


def vertex_client(simulator, project="demo", location="global", token=API_KEY):
    from google import genai
    from google.oauth2.credentials import Credentials

    options = _google_options(simulator)
    return genai.Client(
        vertexai=True,
        project=project,
        location=location,
        credentials=Credentials(token),
        http_options=options,
    )


def _google_options(simulator):
    return {"base_url": simulator.url, "retry_options": {"attempts": 1}}


def bedrock_client(simulator, access_key=API_KEY, service="bedrock-runtime"):
    import botocore.config
    import botocore.session

    return botocore.session.Session().create_client(
        service,
        region_name="us-east-1",
        endpoint_url=simulator.base_url("bedrock"),
        aws_access_key_id=access_key,
        aws_secret_access_key="simulated",
        config=botocore.config.Config(retries={"total_max_attempts": 1}),
    )
