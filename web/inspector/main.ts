// The hub's inspector: signing in, and choosing a room.

import { Link, type Peers } from "./link.js";
import { coalesced, element, make, Rows, say } from "./page.js";
import { Room } from "./room.js";

const MOST_ROOMS = 500;
const REFRESH_MS = 1000;

let token = new URLSearchParams(location.hash.slice(1)).get("token") ?? "";
history.replaceState(null, "", location.pathname);

let rooms = new Set<string>();
let room: Room | undefined;
let link = connect();

const roomRows = new Rows("rooms", (name: string) => {
  const button = make("button", "", name);
  button.onclick = () => choose(name);
  return make("li", "", button);
});

/** It draws at most once a frame, however fast rooms come. */
const drawRooms = coalesced(async () => {
  await new Promise(requestAnimationFrame);
  const filter = element<HTMLInputElement>("room-filter").value;
  const found = [...rooms].filter((name) => name.includes(filter)).sort();
  const rows = roomRows.show(found.slice(0, MOST_ROOMS));
  for (const [name, row] of rows) row.ariaCurrent = name === room?.name ? "true" : null;
  say("room-count", `${rows.length < rooms.size ? `${rows.length} of ` : ""}${rooms.size}`);
});

function drawPeers(peers: Peers | undefined): void {
  const rows = peers?.followers.map(({ peer, principal, is_plain, lag }) => {
    const texts = [principal || "anonymous", is_plain ? "mirror" : "replica", String(lag)];
    const cells = texts.map((text) => make("td", "", text));
    return Object.assign(make("tr", "", cells), { title: `Peer ${peer}` });
  });
  element("peers").replaceChildren(...(rows ?? []));
  say("peer-count", String(peers?.count ?? ""));
}

async function listPeers(): Promise<void> {
  const asked = room;
  const peers = asked && (await link.peers(asked.name));
  if (asked === room) drawPeers(peers);
}

function choose(name: string | undefined): void {
  room?.close();
  room = name === undefined ? undefined : new Room(name, token);
  element("room").hidden = element("room-peers").hidden = !room;
  element("hint").hidden = !!room;
  drawRooms();
  drawPeers(undefined);
  listPeers();
}

function connect(): Link {
  const made: Link = new Link(token, {
    needsToken() {
      element("login").hidden = false;
    },
    entered() {
      say("status", "Connected");
    },
    listed(names) {
      rooms = names;
      drawRooms();
    },
    ended(reason, isRefused) {
      say("status", reason ? `Disconnected: ${reason}` : "Reconnecting…");
      if (isRefused) {
        rooms = new Set();
        choose(undefined);
        return;
      }
      setTimeout(() => {
        if (link === made) link = connect();
      }, REFRESH_MS);
    },
  });
  return made;
}

element("room-filter").oninput = drawRooms;
element("login").onsubmit = (event) => {
  event.preventDefault();
  token = element<HTMLInputElement>("token").value.trim();
  link.close();
  link = connect();
  choose(room?.name);
};
setInterval(() => {
  link.ping();
  if (document.hidden) return;
  room?.refresh();
  listPeers();
}, REFRESH_MS);
