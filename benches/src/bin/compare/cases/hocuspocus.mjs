// Hocuspocus with its defaults: no persistence, and broadcasts batched per turn of the event loop.
import { Server } from "@hocuspocus/server";

const server = new Server({ address: "127.0.0.1", port: 0, quiet: true, stopOnSignals: false });
await server.listen();
console.log(`ws://127.0.0.1:${server.address.port}`);
process.stdin.on("end", () => process.exit()).resume();
