FROM python:3.11-slim-bookworm

ENV MCP_MEMORY_DIR=/data \
    MCP_MEMORY_MODEL_CACHE=/opt/models \
    MCP_MEMORY_HOST=0.0.0.0 \
    MCP_MEMORY_PORT=8765 \
    PATH=/opt/venv/bin:$PATH

WORKDIR /opt/source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY mcp_memory mcp_memory
RUN python -m venv /opt/venv \
    && pip install --no-cache-dir --constraint constraints.txt .

RUN useradd --uid 10001 --create-home memory \
    && install -d -o memory -g memory -m 700 /data \
    && install -d -o memory -g memory /opt/models
USER 10001
WORKDIR /data

# One memory in a scratch store downloads the model, and shows that it runs.
RUN mcp-memory add --dir /opt/models/scratch "The image holds its model" \
    && rm -r /opt/models/scratch

VOLUME /data
EXPOSE 8765
HEALTHCHECK --interval=30s --timeout=10s --start-period=60s CMD ["python", "-I", "-c", "import http.client, os; \
    server = http.client.HTTPConnection('127.0.0.1', int(os.environ['MCP_MEMORY_PORT'])); \
    server.request('GET', '/ready'); reply = server.getresponse(); \
    print(reply.read().decode()); raise SystemExit(reply.status != 200)"]

ENTRYPOINT ["mcp-memory"]
CMD ["serve", "--http"]
