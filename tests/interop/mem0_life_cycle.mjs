// A program written for Mem0. It runs beside npm's mem0ai: node THIS HOST.
import assert from "node:assert/strict";
import { MemoryClient } from "mem0ai";

const client = new MemoryClient({ apiKey: process.env.MEM0_API_KEY, host: process.argv[2] });
const filters = { userId: "ines" };
const [BEES, PORTO, OBOE] = ["I keep bees behind the shed", "I live in Porto", "I play the oboe"];
const said = (...contents) => contents.map((content) => ({ role: "user", content }));
const texts = (reply) => reply.results.map((each) => each.memory);
await client.ping();

// Adding.
assert.ok((await client.add(said(BEES), { userId: "ines", metadata: { hive_count: 2 } })).eventId);
const added = await client.add(said(PORTO, OBOE), { userId: "ines", infer: false, timestamp: 1_700_000_000 });
const [porto, oboe] = added.results.map((each) => each.id);
await client.add(said("Standups are at nine"), { userId: "team/omar", agentId: "planner" });

// Searching and listing.
const [hit] = (await client.search("beekeeping", { filters: { AND: [filters] }, topK: 1 })).results;
assert.deepEqual([hit.memory, hit.userId, hit.metadata], [BEES, "ines", { hive_count: 2 }]);
assert.deepEqual(texts(await client.getAll({ filters })), [BEES, OBOE, PORTO]);
const page = await client.getAll({ filters, page: 2, pageSize: 2 });
assert.deepEqual([texts(page), page.count, page.next], [[PORTO], 3, null]);

// Changing.
const moved = await client.update(porto, { text: "I live in Braga", expirationDate: "2099-01-01" });
assert.deepEqual([moved.memory, moved.expirationDate], ["I live in Braga", "2099-01-01"]);
assert.deepEqual((await client.history(porto)).map((each) => each.newMemory), [PORTO, "I live in Braga"]);
await client.batchUpdate([{ memoryId: oboe, text: "I play the horn" }]);
assert.equal((await client.get(oboe)).memory, "I play the horn");
const rated = await client.feedback({ memoryId: hit.id, feedback: "POSITIVE", feedbackReason: "Useful" });
assert.equal(rated.feedbackReason, "Useful");

// Exports and settings.
const { id: memoryExportId } = await client.createMemoryExport({ schema: { type: "object" }, filters });
assert.equal((await client.getMemoryExport({ memoryExportId })).memories.length, 3);
assert.equal((await client.getMemoryExport({ filters })).memories.length, 3);
const settings = { customInstructions: "Keep hobbies", customCategories: [{ farm_life: "Animals" }], decay: true };
await client.updateProject(settings);
assert.deepEqual(await client.getProject({ fields: Object.keys(settings) }), settings);

// Errors.
await assert.rejects(client.deleteAll(), { name: "ValidationError" });
await assert.rejects(client.deleteAll({ userId: "ines", metadata: { a: 1 } }), { name: "ValidationError" });
await assert.rejects(client.getWebhooks(), { errorCode: "HTTP_501", message: /webhooks/ });
await assert.rejects(client.getProfile({ entityId: "team/omar" }), { errorCode: "HTTP_501", message: /profiles/ });

// Deleting.
await client.delete(oboe, { deleteLinked: true });
await assert.rejects(client.get(oboe), { name: "MemoryNotFoundError" });
await client.batchDelete([porto]);
assert.deepEqual(texts(await client.getAll({ filters })), [BEES]);
await client.deleteAll({ userId: "ines" });
const users = await client.users({ page: 1, pageSize: 1 });
assert.deepEqual([users.count, users.results[0].name, users.results[0].totalMemories], [2, "team/omar", 1]);
await client.deleteUser({ entity_id: Number(users.results[0].id), entity_type: "user" });
assert.equal((await client.users()).count, 0);
await client.add(said(BEES), { userId: "team/ines", appId: "farm" });
await client.deleteUsers();
assert.equal((await client.users()).count, 0);
console.log("complete");
