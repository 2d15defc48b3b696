"""A FastAPI middleware remembers each request by its id.

Cause: holder __main__.app.state*
Python: data
"""

import asyncio

import fastapi
import httpx
from load import repeat_async

app = fastapi.FastAPI()
app.state.seen = {}


@app.middleware("http")
async def remember(request, call_next):
    app.state.seen[request.query_params["id"]] = request  # CAUSE
    return await call_next(request)


@app.get("/items")
async def items(id: int):
    return {"id": id}


client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://app")
asyncio.run(repeat_async(lambda number: client.get(f"/items?id={number}"), 60))  # ALLOCATES
