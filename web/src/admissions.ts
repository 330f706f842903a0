import { checkOptions } from "./errors.js";
import type { Lease } from "./leases.js";
import type { WaitOptions } from "./listeners.js";
import { microsOf, type OperationOptions, operate, shown } from "./operations.js";
import type { Session } from "./session.js";

/** Rooms by name, or by a prefix that ends in `*`. Writing includes reading. */
export interface Rights {
  read?: string[];
  write?: string[];
  /** Rooms, each with a prefix of the keys to read there. */
  read_keys?: [rooms: string, prefix: string][];
  /** The same to read and write. */
  write_keys?: [rooms: string, prefix: string][];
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
  /** What was asked for, if less was granted. */
  asked?: Rights;
  /** The id of the invitation that it has come of. */
  invitation?: string;
}

/** An offer of rights to whoever has its code. Times are in milliseconds since 1970. */
export interface Invitation {
  id: string;
  inviter: string;
  rights: Rights;
  note: string;
  /** How many more principals may redeem it. */
  uses: number;
  createdAt: number;
  expiresAt: number;
}

export interface InvitationOptions extends OperationOptions {
  /** For how many milliseconds it can be redeemed. Default: a week. */
  expiresIn?: number;
  /** By how many principals. Default: 1. */
  uses?: number;
  /** For the owners, such as whom it was sent to. */
  note?: string;
}

/** The answer that an operation has had. It has one of these. */
export interface Operated {
  done?: Partial<Decided>;
  invited?: Invitation & { code: string };
  admitted?: Admission;
  leased?: Lease;
  refused?: { code: string; detail: string };
}

const WEEK = 7 * 24 * 3600 * 1000;

/** An admission, as an operation has left it. */
export type Decided = Pick<Admission, "id" | "revision">;

/** Asking for access to rooms, and deciding who gets it. Each operation waits for the hub's disk. */
export class Admissions {
  readonly #session: Session;

  /** @internal */
  constructor(session: Session) {
    this.#session = session;
  }

  /** Those that this client has requested or may decide, oldest first. */
  async list({ signal }: WaitOptions = {}): Promise<Admission[]> {
    return shown(await this.#session.call({ method: "admissions" }, signal));
  }

  /** Becomes the owner of a room that the token may write. */
  async claim(room: string, options?: OperationOptions): Promise<void> {
    await this.#operate({ claim: { room } }, options);
  }

  /** Asks whoever owns some rooms for access. Once that is approved, they sync by themselves. */
  request(rights: Rights, note = "", options?: OperationOptions): Promise<Decided> {
    return this.#operate({ request: { rights, note } }, options);
  }

  /** Grants what it asks for, or with `rights` only some of that. */
  approve(
    { id, revision }: Decided,
    { rights, ...options }: OperationOptions & { rights?: Rights } = {},
  ): Promise<Decided> {
    const operation = rights
      ? { grant: { id, revision, rights: checked(rights) } }
      : { approve: { id, revision } };
    return this.#operate(operation, options);
  }

  refuse({ id, revision }: Decided, options?: OperationOptions): Promise<Decided> {
    return this.#operate({ refuse: { id, revision } }, options);
  }

  /** Ends an approved one for good, and cuts its principal's links. */
  revoke({ id, revision }: Decided, options?: OperationOptions): Promise<Decided> {
    return this.#operate({ revoke: { id, revision } }, options);
  }

  /** Makes an invitation to rooms that the token owns. Only this gives its code. */
  async invite(
    rights: Rights,
    options: InvitationOptions = {},
  ): Promise<Invitation & { code: string }> {
    const { expiresIn = WEEK, uses = 1, note = "", ...rest } = options;
    const bits = crypto.getRandomValues(new Uint8Array(16));
    const code = Array.from(bits, (byte) => byte.toString(16).padStart(2, "0")).join("");
    const invite = { code, rights: checked(rights), uses, note, lasts_micros: microsOf(expiresIn) };
    return operate(this.#session, { invite }, rest);
  }

  /** Turns one use of an invitation into an approved admission. Redeeming it again takes no other. */
  async redeem(code: string, options?: OperationOptions): Promise<Admission> {
    return operate(this.#session, { redeem: { code: String(code).trim() } }, options);
  }

  /** Ends an invitation. Those who have redeemed it stay until they are revoked. */
  async withdraw({ id }: Pick<Invitation, "id">, options?: OperationOptions): Promise<void> {
    await this.#operate({ withdraw: { id } }, options);
  }

  /** Those that this client has made or may withdraw, oldest first. */
  async invitations({ signal }: WaitOptions = {}): Promise<Invitation[]> {
    return shown(await this.#session.call({ method: "invitations" }, signal));
  }

  /** What has become of one of this principal's operations, if the hub has recorded it. */
  async lookUp(requestId: string, { signal }: WaitOptions = {}): Promise<Operated | undefined> {
    const reply = await this.#session.call({ method: "lookUp", requestId }, signal);
    return reply === "unknown" ? undefined : shown(reply);
  }

  #operate(operation: object, options?: OperationOptions): Promise<Decided> {
    return operate(this.#session, operation, options);
  }
}

function checked(rights: Rights): Rights {
  checkOptions(rights, ["read", "write", "read_keys", "write_keys"]);
  return rights;
}
