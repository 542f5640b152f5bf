"""Which PydanticAI is installed, found without importing it."""

from importlib.metadata import version

PYDANTIC_AI = version("pydantic-ai-slim")
HAS_OLDEST_PYDANTIC_AI = PYDANTIC_AI.startswith("2.21.")
