// `web/size`: what a browser downloads.

import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";
import type { Figures } from "./race.js";
import type { Engine } from "./row.js";

const PACKAGES: Record<Engine, { modules: string[]; wasm?: string }> = {
  syncline: { modules: ["../dist/index.js"], wasm: "../wasm/core_bg.wasm" },
  yjs: { modules: ["yjs", "y-indexeddb", "y-websocket"] },
  loro: { modules: ["loro-crdt/web"], wasm: "node_modules/loro-crdt/web/loro_wasm_bg.wasm" },
  automerge: {
    modules: ["@automerge/automerge/slim"],
    wasm: "node_modules/@automerge/automerge/dist/automerge.wasm",
  },
};

const BENCH = new URL("..", import.meta.url);

/** One minified module for a browser, with all that these export. */
export async function bundle(...modules: string[]): Promise<Uint8Array> {
  const contents = modules.map((name) => `export * from ${JSON.stringify(name)};`).join("");
  const { outputFiles } = await build({
    stdin: { contents, resolveDir: fileURLToPath(BENCH) },
    bundle: true,
    minify: true,
    format: "esm",
    write: false,
  });
  return Buffer.concat(outputFiles.map((file) => file.contents));
}

export async function sizes(engines: Engine[]): Promise<Figures> {
  const kilobytes = (bytes: Uint8Array) => gzipSync(bytes, { level: 9 }).length / 1000;
  const figures: Figures = new Map();
  for (const engine of engines) {
    const { modules, wasm } = PACKAGES[engine];
    const script = kilobytes(await bundle(...modules));
    const binary = wasm ? kilobytes(readFileSync(new URL(wasm, BENCH))) : 0;
    console.error(`${engine}: ${script} kB of JavaScript, ${binary} kB of WebAssembly`);
    figures.set(engine, script + binary);
  }
  return figures;
}
