"""A chat agent that follows its user's preferences from task to task.

    pip install . langgraph
    ANTHROPIC_API_KEY=... python examples/langgraph_agent.py [USER]

It answers each line of standard input, and shares its store with every MCP client on this machine.

    detect_context ─(switch)─> load_preferences ─> respond ─> update_preferences
          └──────────(same context)──────────────────┘
"""

import json
import operator
import sys
from typing import Annotated, Literal, TypedDict

import anyio
from anthropic import AsyncAnthropic
from anthropic.types import MessageParam
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from pydantic import BaseModel

from mcp_memory import AsyncMemory
from mcp_memory.errors import InvalidInputError, RetentionError
from mcp_memory.records import PreferenceType

MODEL = "claude-haiku-4-5-20251001"
ROLE = "You are a helpful assistant."
NOTICE = (
    "List the lasting preferences that the user's message states or implies; usually there are none. Write each as an "
    "instruction. Its key names the subject, such as layout or length: reuse a known key. Its context_tag is global, "
    "analysis, drafting, research, planning, review or onboarding. It is explicit only if the user stated it."
)


class Preference(BaseModel):
    text: str
    preference_type: PreferenceType
    context_tag: str
    key: str
    value: str
    explicit: bool


class Noticed(BaseModel):
    preferences: list[Preference]


class State(TypedDict, total=False):
    messages: Annotated[list[MessageParam], operator.add]
    context: str
    switched: bool
    preferences: str


def build_agent(memory: AsyncMemory, model: AsyncAnthropic, user_id: str) -> CompiledStateGraph:
    async def detect_context(state: State) -> State:
        message, previous = state["messages"][-1]["content"], state.get("context")
        found = await memory.get_preferences(message, previous_context_tag=previous, user_id=user_id, log=False)
        return {"context": found.context_tag, "switched": previous is None or found.context_changed}

    def route(state: State) -> Literal["load_preferences", "respond"]:
        # What the user has said since the last switch is in the conversation, so the system prompt can stand.
        return "load_preferences" if state["switched"] else "respond"

    async def load_preferences(state: State) -> State:
        message = state["messages"][-1]["content"]
        found = await memory.get_preferences(message, context_tag=state["context"], user_id=user_id)
        return {"preferences": found.prompt}

    async def respond(state: State) -> State:
        system = f"{ROLE}\n\n{state['preferences']}".strip()
        reply = await model.messages.create(model=MODEL, max_tokens=2048, system=system, messages=state["messages"])
        answer = "".join(block.text for block in reply.content if block.type == "text")
        return {"messages": [{"role": "assistant", "content": answer}]}

    async def update_preferences(state: State) -> None:
        keys = [
            each.metadata["key"] for each in await memory.list_preferences(user_id=user_id) if "key" in each.metadata
        ]
        data = {"message": state["messages"][-2]["content"], "current_context": state["context"], "known_keys": keys}
        question: MessageParam = {"role": "user", "content": json.dumps(data)}
        reply = await model.messages.parse(
            model=MODEL, max_tokens=1024, system=NOTICE, messages=[question], output_format=Noticed
        )
        for preference in reply.parsed_output.preferences:
            try:
                await memory.remember_preference(**preference.model_dump(), user_id=user_id)
            except (InvalidInputError, RetentionError) as refusal:
                print(refusal, file=sys.stderr)

    graph = StateGraph(State).add_node(detect_context).add_sequence([load_preferences, respond, update_preferences])
    graph.add_edge(START, "detect_context").add_conditional_edges("detect_context", route)
    return graph.compile(checkpointer=InMemorySaver())


async def chat(user_id: str = "default") -> None:
    async with AsyncMemory() as memory, AsyncAnthropic() as model:
        agent = build_agent(memory, model, user_id)
        async for line in anyio.wrap_file(sys.stdin):
            if line.strip():
                turn = {"messages": [{"role": "user", "content": line.strip()}]}
                state = await agent.ainvoke(turn, {"configurable": {"thread_id": "chat"}})
                print(f"[{state['context']}] {state['messages'][-1]['content']}", flush=True)


if __name__ == "__main__":
    anyio.run(chat, *sys.argv[1:2])
