"""The MCP tools. Each word is paid for in every conversation, and `tools/list` stays under 20,000 characters."""

from mcp_memory.server.mcp.tools import deleting, managing, personalising, reading, saving
from mcp_memory.server.mcp.tools.declaring import Call, Handler, Tool

__all__ = ["CORE_TOOLS", "TOOLS", "Call", "Handler", "Tool"]

CORE_TOOLS = {
    "add_memory": saving.add_memory,
    "search_memories": reading.search_memories,
    "get_memories": reading.get_memories,
    "get_memory": reading.get_memory,
    "update_memory": saving.update_memory,
    "delete_memory": deleting.delete_memory,
    "delete_all_memories": deleting.delete_all_memories,
    "delete_entities": deleting.delete_entities,
    "list_entities": reading.list_entities,
}
"""What `--tools core` offers."""

TOOLS = CORE_TOOLS | {
    "give_feedback": saving.give_feedback,
    "get_project_settings": managing.get_project_settings,
    "update_project_settings": managing.update_project_settings,
    "get_event_status": managing.get_event_status,
    "list_events": managing.list_events,
    "retry_event": managing.retry_event,
    "remember_preference": personalising.remember_preference,
    "get_preferences": personalising.get_preferences,
    "observe_interaction": personalising.observe_interaction,
    "set_retention": deleting.set_retention,
}
