"""Lists and calls the tools of `cube mcp` with the official client (pip install mcp), and prints what came back.

Usage: mcp_client.py CUBE '[["tool", {"argument": 1}]]'
"""

import asyncio
import json
import sys

from mcp import Client, StdioServerParameters
from mcp.types import TextContent


async def main(program: str, calls: str) -> None:
    async with Client(StdioServerParameters(command=program, args=["mcp"]), read_timeout_seconds=60) as client:
        tools = [tool.name for tool in (await client.list_tools()).tools]
        answers = []
        for name, arguments in json.loads(calls):
            result = await client.call_tool(name, arguments)
            text = "".join(block.text for block in result.content if isinstance(block, TextContent))
            answers.append({"error": text} if result.is_error else result.structured_content)
    print(json.dumps({"tools": tools, "answers": answers}))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2]))
