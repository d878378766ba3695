# The server behind Caddy, which gets a certificate for MEMORY_DOMAIN. That name must point at this machine.
#
#   echo MEMORY_DOMAIN=memory.example.com > .env
#   docker compose run --rm memory keys create me
#   docker compose up --detach
name: mcp-memory

services:
  memory:
    build: .
    restart: unless-stopped
    environment:
      MCP_MEMORY_PUBLIC_URL: https://${MEMORY_DOMAIN:?set it to the name of this server, such as memory.example.com}
      # No port is published, so only the proxy can say whose request it passes on.
      FORWARDED_ALLOW_IPS: "*"
    volumes:
      - memories:/data
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # The store is compacted on the way out.
    stop_grace_period: 1m

  proxy:
    image: caddy:2
    restart: unless-stopped
    depends_on: [memory]
    environment:
      MEMORY_DOMAIN: ${MEMORY_DOMAIN}
      MEMORY_UPSTREAM: memory:8765
    ports: ["80:80", "443:443"]
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      - certificates:/data

volumes:
  memories:
  certificates:
