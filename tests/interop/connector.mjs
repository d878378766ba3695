// The official TypeScript client signs in, calls tools, refreshes and is revoked: node THIS MCP_URL REDIRECT_URL.
// It asks for what only a person can do by printing a line, and reads the answer.
import assert from "node:assert/strict";
import { createInterface } from "node:readline/promises";
import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";

const [url, redirectUrl] = process.argv.slice(2);
const answers = createInterface({ input: process.stdin });
const ask = (line) => (console.log(line), answers.question(""));

let kept = {};
const authProvider = {
  redirectUrl,
  clientMetadata: {
    client_name: "TypeScript client",
    redirect_uris: [redirectUrl],
    grant_types: ["authorization_code", "refresh_token"],
    token_endpoint_auth_method: "client_secret_post",
  },
  state: () => "from-typescript",
  clientInformation: () => kept.client,
  saveClientInformation: (client) => void (kept.client = client),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => void (kept.tokens = tokens),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
  discoveryState: () => kept.discovery,
  saveDiscoveryState: (discovery) => void (kept.discovery = discovery),
  redirectToAuthorization: (page) => void (kept.page = page),
  invalidateCredentials: (what) => void (what === "all" ? (kept = {}) : delete kept[what]),
};
const newTransport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });
const newClient = () => new Client({ name: "connector", version: "1" });

const refused = newTransport();
await assert.rejects(newClient().connect(refused), UnauthorizedError);
await refused.finishAuth(new URL(await ask(`consent ${kept.page}`)).searchParams);

const client = newClient();
await client.connect(newTransport());
const search = () => client.callTool({ name: "search_memories", arguments: { query: "bees", top_k: 1 } });
const best = async () => (await search()).structuredContent.results[0].memory;
assert.equal(await best(), "I keep bees");
await client.callTool({ name: "add_memory", arguments: { text: "I sell honey" } });

const first = kept.tokens;
await ask("expire");
assert.equal(await best(), "I keep bees");
assert.notEqual(kept.tokens.refresh_token, first.refresh_token);

await ask("revoke");
await assert.rejects(search(), UnauthorizedError);
await client.close();
answers.close();
console.log("complete");
