// Serves the built app and the development sign-in, and passes the hub's traffic on to it.

import { type Plugin, preview } from "vite";
import type { Accounts } from "./accounts";
import { TRACKER } from "./build";

/** Hands every account's token to whoever asks, so it must never leave loopback. */
function signIn(accounts: Accounts): Plugin {
  return {
    name: "development-sign-in",
    configurePreviewServer({ middlewares }) {
      middlewares.use("/development/accounts", (request, response) => {
        // Another site could have its own name resolve to this machine.
        if (!/^(127\.0\.0\.1|localhost):\d+$/.test(request.headers.host ?? "")) {
          response.writeHead(403).end("The development sign-in is for this machine only.");
          return;
        }
        response.writeHead(200, {
          "content-type": "application/json",
          "cache-control": "no-store",
        });
        response.end(JSON.stringify(accounts));
      });
    },
  };
}

/** Gives the page's URL. */
export async function serve(port: number, hub: string, accounts: Accounts): Promise<string> {
  const server = await preview({
    root: TRACKER,
    configFile: false,
    logLevel: "silent",
    plugins: [signIn(accounts)],
    preview: {
      host: "127.0.0.1",
      port,
      // A browser keeps a store for each port, so another port would look like lost work.
      strictPort: true,
      cors: false,
      proxy: { "^/sync$": { target: hub, ws: true }, "/v1/": hub.replace("ws:", "http:") },
    },
  }).catch((error: Error) => {
    throw new Error(`${error.message}. Give another with --port.`);
  });
  return String(server.resolvedUrls?.local[0]);
}
