import type { WaitOptions } from "./listeners.js";
import type { Session } from "./session.js";

/** Rooms by name, or by a prefix that ends in `*`. Writing includes reading. */
export interface Rights {
  read?: string[];
  write?: string[];
}

/** A request for access, and what has become of it. */
export interface Admission {
  id: string;
  revision: number;
  state: "pending" | "approved" | "refused" | "expired" | "revoked";
  principal: string;
  rights: Rights;
  note: string;
  /** In milliseconds since 1970. */
  requestedAt: number;
  decidedBy?: string;
}

/** An admission, as an operation has left it. */
export type Decided = Pick<Admission, "id" | "revision">;

export interface OperationOptions extends WaitOptions {
  /** Repeating an operation with its id does nothing more, even after a crash. Default: random. */
  requestId?: string;
}

/** Asking for access to rooms, and deciding who gets it. Each operation waits for the hub's disk. */
export class Admissions {
  readonly #session: Session;

  /** @internal */
  constructor(session: Session) {
    this.#session = session;
  }

  /** Those that this client has requested or may decide, oldest first. */
  async list({ signal }: WaitOptions = {}): Promise<Admission[]> {
    type Listed = Admission & { requested_at: number; decided_by?: string };
    const all = await this.#session.call<Listed[]>({ method: "admissions" }, signal);
    return all.map(({ requested_at, decided_by, ...admission }) => ({
      ...admission,
      requestedAt: Math.floor(requested_at / 1000),
      decidedBy: decided_by,
    }));
  }

  /** Becomes the owner of a room that the token may write. */
  async claim(room: string, options?: OperationOptions): Promise<void> {
    await this.#operate({ claim: { room } }, options);
  }

  /** Asks whoever owns some rooms for access. Once that is approved, they sync by themselves. */
  request(rights: Rights, note = "", options?: OperationOptions): Promise<Decided> {
    return this.#operate({ request: { rights, note } }, options);
  }

  approve({ id, revision }: Decided, options?: OperationOptions): Promise<Decided> {
    return this.#operate({ approve: { id, revision } }, options);
  }

  refuse({ id, revision }: Decided, options?: OperationOptions): Promise<Decided> {
    return this.#operate({ refuse: { id, revision } }, options);
  }

  /** Ends an approved one for good, and cuts its principal's links. */
  revoke({ id, revision }: Decided, options?: OperationOptions): Promise<Decided> {
    return this.#operate({ revoke: { id, revision } }, options);
  }

  async #operate(operation: object, options: OperationOptions = {}): Promise<Decided> {
    const { requestId = crypto.randomUUID(), signal } = options;
    const request = { method: "operate", requestId, operation };
    const [id, revision] = await this.#session.call<[string, number]>(request, signal);
    return { id, revision };
  }
}
