import { type Deferred, deferred } from "./listeners.js";

/** A browser cannot stop reading a socket. If the disk falls this far behind, the link starts over. */
const MOST_UNREAD_BYTES = 64 << 20;

/** One attempt to reach a hub, and then the link. */
export class Socket {
  readonly #socket: WebSocket | undefined;
  readonly #opened = deferred<void>();
  readonly #unread: Uint8Array[] = [];
  #unreadBytes = 0;
  #arrival: Deferred<void> | undefined;
  #failure: Error | undefined;

  constructor(connect: () => WebSocket) {
    try {
      this.#socket = connect();
    } catch (error) {
      // A secure page may not dial `ws:`.
      this.#opened.reject(error);
      return;
    }
    this.#socket.binaryType = "arraybuffer";
    this.#socket.onopen = () => this.#opened.resolve();
    this.#socket.onmessage = ({ data }) => this.#take(data);
    this.#socket.onerror = (event) => {
      // A browser does not tell a page why.
      this.close((event as ErrorEvent).message || "the connection to the hub has failed");
    };
    this.#socket.onclose = ({ reason }) => this.close(reason || "the hub has closed the link");
  }

  get isClosed(): boolean {
    return this.#failure !== undefined;
  }

  opened(): Promise<void> {
    return this.#opened.promise;
  }

  async next(): Promise<Uint8Array> {
    for (;;) {
      const frame = this.#unread.shift();
      this.#unreadBytes -= frame?.length ?? 0;
      if (frame) return frame;
      if (this.#failure) throw this.#failure;
      this.#arrival = deferred();
      await this.#arrival.promise;
    }
  }

  send(frame: Uint8Array<ArrayBuffer>): void {
    if (!this.#failure) this.#socket?.send(frame);
  }

  close(cause = "the link was closed"): void {
    if (this.#failure) return;
    this.#failure = new Error(cause);
    this.#opened.reject(this.#failure);
    this.#arrival?.resolve();
    this.#socket?.close();
  }

  #take(data: ArrayBuffer | string): void {
    const frame = typeof data === "string" ? new TextEncoder().encode(data) : new Uint8Array(data);
    this.#unread.push(frame);
    this.#unreadBytes += frame.length;
    this.#arrival?.resolve();
    if (this.#unreadBytes > MOST_UNREAD_BYTES) this.close("the store has fallen behind the hub");
  }
}
