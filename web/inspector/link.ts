// A native JSON link, which lists the rooms and their peers.

export interface Peers {
  count: number;
  followers: { peer: number; principal: string; is_plain: boolean; lag: number }[];
}

interface Reply {
  later?: { wait_micros: number };
  rooms?: { rooms: string[]; more: boolean };
  followers?: Peers;
}

interface Frame {
  features?: string[];
  Authenticated?: object;
  Unauthorized?: { fault: string };
  Reply?: { nonce: number; reply: Reply };
  RoomAdded?: { room: string };
  Heartbeat?: { directory?: number };
}

export interface Listener {
  needsToken(): void;
  entered(): void;
  listed(rooms: Set<string>): void;
  ended(reason: string, isRefused: boolean): void;
}

const TOKENS = "syncline-tokens-v1";

const HANDSHAKE = {
  protocol_id: "lazily-ipc",
  protocol_major_version: 1,
  codec: "json",
  max_frame_size: 2 ** 26,
  ordered_reliable: true,
  peer_id: 0,
  session_id: "syncline",
  features: ["syncline-rooms-v1", TOKENS],
};

export class Link {
  readonly #socket = new WebSocket(new URL(".", location.href).href.replace(/^http/, "ws"));
  readonly #replies = new Map<number, (reply: Reply) => void>();
  #rooms = new Set<string>();
  #nonce = 0;
  #isRefused = false;
  /** How often the list of rooms has changed. There is none until the link is let in. */
  #serial: number | undefined;

  constructor(
    readonly token: string,
    readonly listener: Listener,
  ) {
    this.#socket.onopen = () => this.#send(HANDSHAKE);
    this.#socket.onmessage = ({ data }) => this.#take(JSON.parse(data));
    this.#socket.onclose = ({ reason }) => listener.ended(reason, this.#isRefused);
  }

  close(): void {
    this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
  }

  ping(): void {
    if (this.#serial !== undefined) this.#send({ Ping: { nonce: 0 } });
  }

  async peers(room: string): Promise<Peers | undefined> {
    if (this.#serial === undefined) return undefined;
    return (await this.#ask({ followers: { room } })).followers;
  }

  #send(frame: object): void {
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(frame));
  }

  #take(frame: Frame): void {
    if (frame.features?.includes(TOKENS)) {
      const token = this.token;
      this.listener.needsToken();
      this.#send(token ? { Authenticate: { request: 1, token } } : { Ping: { nonce: 0 } });
    } else if (frame.features || frame.Authenticated) {
      this.listener.entered();
      this.#list(0);
    } else if (frame.Unauthorized) {
      this.#isRefused = frame.Unauthorized.fault !== "unchecked";
    } else if (frame.Reply) {
      this.#replies.get(frame.Reply.nonce)?.(frame.Reply.reply);
      this.#replies.delete(frame.Reply.nonce);
    } else if (frame.RoomAdded) {
      this.#serial = (this.#serial ?? 0) + 1;
      this.listener.listed(this.#rooms.add(frame.RoomAdded.room));
    } else if (frame.Heartbeat && (frame.Heartbeat.directory ?? 0) !== this.#serial) {
      this.#list(frame.Heartbeat.directory ?? 0);
    }
  }

  async #ask(question: object): Promise<Reply> {
    const reply = await new Promise<Reply>((resolve) => {
      this.#replies.set(++this.#nonce, resolve);
      this.#send({ Ask: { nonce: this.#nonce, question } });
    });
    const later = reply.later;
    if (!later) return reply;
    await new Promise((resolve) => setTimeout(resolve, later.wait_micros / 1000));
    return this.#ask(question);
  }

  async #list(serial: number): Promise<void> {
    this.#serial = serial;
    const before = new Set(this.#rooms);
    const listed: string[] = [];
    for (let hasMore = true; hasMore; ) {
      const page = (await this.#ask({ rooms: { prefix: "", after: listed.at(-1) } })).rooms;
      listed.push(...(page?.rooms ?? []));
      hasMore = page?.more ?? false;
    }
    this.#rooms = new Set([...listed, ...[...this.#rooms].filter((name) => !before.has(name))]);
    this.listener.listed(this.#rooms);
  }
}
