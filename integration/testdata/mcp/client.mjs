// Connects the official TypeScript client to the server that its arguments start. Each line of
// stdin is a tool call, or {} for the list of tools, and each line of stdout is the result.
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [command, ...args] = process.argv.slice(2);
const client = new Client({ name: "vendofs-test", version: "1.0.0" });
await client.connect(new StdioClientTransport({ command, args, env: process.env }));

for await (const line of createInterface({ input: process.stdin })) {
  const call = JSON.parse(line);
  const answer = call.name ? client.callTool(call) : client.listTools();
  console.log(JSON.stringify(await answer.catch((error) => ({ thrown: error.message }))));
}
await client.close();
