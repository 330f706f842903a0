// Components that note each of their renders. A page and the server both use them.

import { Component, createElement as h, memo } from "react";
import {
  useCell,
  useDrafts,
  useEntries,
  useKeys,
  usePresence,
  useReady,
  useRoom,
  useStatus,
  useSynced,
} from "syncline/react";

export const renders = [];
/** What each part has last rendered. */
export const values = {};

function part(id, useValue) {
  return memo((props) => {
    values[id] = useValue(props);
    renders.push(id);
    return h("p", { id }, JSON.stringify(values[id]) ?? "nothing");
  });
}

const Row = memo(({ entry: [key, value] }) => {
  renders.push(key);
  return h("li", null, `${key}=${JSON.stringify(value)};`);
});

const List = memo(({ room }) => {
  renders.push("list");
  const rows = useEntries(room, "todos/").map((entry) => h(Row, { key: entry[0], entry }));
  return h("ul", { id: "list" }, rows);
});

const PARTS = [
  part("cell", ({ room, cell }) => useCell(room, cell)),
  part("keys", ({ room }) => useKeys(room, "todos/")),
  part("connected", ({ client }) => useStatus(client, ({ connected }) => ({ connected }))),
  part("names", ({ room }) => usePresence(room, (all) => all.map(({ state }) => state.name))),
  part("drafts", ({ room }) => useDrafts(room).map(({ reason }) => reason.code)),
  List,
];

/** These change with every save or move, so only some tests have them. */
const BUSY_PARTS = [
  part("status", ({ client }) => useStatus(client)),
  part("others", ({ room }) => usePresence(room)),
  part("synced", ({ room }) => useSynced(room, "todos/")),
  part("ready", ({ room }) => {
    const { isReady, error } = useReady(room);
    return error?.code ?? isReady;
  }),
];

function Parts({ client, name, room: given, cell = "title", isBusy }) {
  const opened = useRoom(client, name);
  const room = given ?? opened;
  const parts = isBusy ? [...PARTS, ...BUSY_PARTS] : PARTS;
  return [
    h("h1", { key: "room", id: "room" }, `${name}: ${room?.name}`),
    ...parts.map((type, key) => h(type, { key, client, room, cell })),
  ];
}

export class App extends Component {
  state = {};

  static getDerivedStateFromError(error) {
    return { error };
  }

  render() {
    const { error } = this.state;
    return error ? h("p", { id: "error" }, error.code) : h(Parts, this.props);
  }
}
