"""The peer of `commands.py`: a PydanticAI agent with one tool. `bare_agent.py MODEL [COMMAND...]`.

With the model `scripted`, it runs each of the commands and answers with the last one's output.
"""

import subprocess
import sys

from pydantic_ai import Agent
from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models import Model


def scripted(commands: list[str]) -> Model:
    from pydantic_ai.models.function import AgentInfo, FunctionModel  # a real model needs neither

    def respond(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
        if commands:
            return ModelResponse([ToolCallPart("exec", {"command": commands.pop(0)})])
        return ModelResponse([TextPart(str(getattr(messages[-1].parts[-1], "content", "")))])

    return FunctionModel(respond)


def run_command(command: str) -> str:
    """Run a shell command."""
    return subprocess.run(["bash", "-c", command], capture_output=True, text=True).stdout


if __name__ == "__main__":
    model, *commands = sys.argv[1:]
    agent = Agent(scripted(commands) if model == "scripted" else model)
    agent.tool_plain(name="exec")(run_command)
    print(agent.run_sync("Survey the workspace").output)
