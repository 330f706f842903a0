// Renders or hydrates the test app, in React's development build.

import { createElement as h, StrictMode, useLayoutEffect } from "react";
import { flushSync } from "react-dom";
import { createRoot, hydrateRoot } from "react-dom/client";
import { Client } from "syncline";
import { useActivity, useConfirmed, useQuery, useQueue } from "syncline/react";
import { App, renders, values } from "./react-app.js";

Object.assign(window, { renders, values });
// React's warnings, such as of a snapshot that is not cached, fail the test.
console.error = (...parts) => reportError(new Error(parts.join(" ")));

const container = document.body.appendChild(document.createElement("main"));
let root;

window.connect = async (options) => {
  window.client = await Client.open({ store: "notes", ...options });
  window.room = await client.room("notes");
  await room.sync();
};

/** Its effect runs after the app has rendered, and before the app has subscribed. */
function Meanwhile({ run }) {
  useLayoutEffect(() => void run?.(), [run]);
}

function tree({ isStrict, meanwhile, ...props }) {
  const app = [h(App, { key: "app", ...props }), h(Meanwhile, { key: "effect", run: meanwhile })];
  return isStrict ? h(StrictMode, null, app) : app;
}

window.render = (props) => {
  root ??= createRoot(container, { onCaughtError() {} });
  flushSync(() => root.render(props && tree(props)));
};

function Todos({ done }) {
  const { rows } = useQuery(room, { keys: "todos/*", where: { done, at: { ne: Date.now() } } });
  const { count } = useQuery(client, "*", { keys: "todos/*", limit: 0 });
  renders.push("query");
  return h("p", { id: "query" }, `${rows.map((row) => row.key)} of ${count}`);
}

window.renderQuery = (done) => {
  root ??= createRoot(container);
  flushSync(() => root.render(h(StrictMode, null, h(Todos, { done }))));
};

function Saving() {
  const { count, isComplete } = useQuery(room, { keys: "todos/*", where: { done: true } });
  const queue = useQueue(room).map(({ state }) => state);
  const text = `${isComplete ? count : "?"} done, ${useConfirmed(room, "todos/")}, [${queue}]`;
  renders.push(text);
  return h("p", { id: "saving" }, text);
}

window.renderSaving = () => {
  root ??= createRoot(container);
  flushSync(() => root.render(h(StrictMode, null, h(Saving))));
};

function Feed({ limit }) {
  const { entries, isOffline, error } = useActivity(room, { prefix: "title", limit });
  const values = entries.map((entry) => entry.changes[0].after);
  return h("p", { id: "feed" }, error?.code ?? `${values}${isOffline ? " (offline)" : ""}`);
}

window.renderFeed = (limit) => {
  root ??= createRoot(container);
  flushSync(() => root.render(h(StrictMode, null, h(Feed, { limit }))));
};

window.hydrate = (html, props) => {
  container.innerHTML = html;
  window.fromServer = container.querySelector("#cell");
  root = hydrateRoot(container, tree(props));
};

/** The watches of the room that are open. */
window.countWatches = () => {
  const open = new Set();
  for (const method of ["watch", "watchCell"]) {
    const watch = room[method].bind(room);
    room[method] = (...parameters) => {
      const stop = watch(...parameters);
      open.add(stop);
      return () => open.delete(stop) && stop();
    };
  }
  return open;
};
