import type { WaitOptions } from "./listeners.js";
import { microsOf, type OperationOptions, operate } from "./operations.js";
import type { Session } from "./session.js";

/** One holder's claim to a name. Give it as a save's `lease`. */
export interface Lease {
  name: string;
  /** Tells this holder from the others. A later one's is higher. */
  fence: number;
  /** When another may take it: in milliseconds since 1970, on the hub's clock. */
  expiresAt: number;
}

/** A token may hold the names that it could write as rooms. Each operation waits for the hub's disk. */
export class Leases {
  readonly #session: Session;

  /** @internal */
  constructor(session: Session) {
    this.#session = session;
  }

  /** Takes one for some milliseconds. It is `refused` while another holds it. */
  async acquire(name: string, expiresIn: number, options?: OperationOptions): Promise<Lease> {
    return operate(
      this.#session,
      { acquire: { name, lasts_micros: microsOf(expiresIn) } },
      options,
    );
  }

  /** Keeps it for that long from now. It is `refused` if another has taken it. */
  async renew({ name, fence }: Lease, expiresIn: number, options?: WaitOptions): Promise<Lease> {
    return operate(
      this.#session,
      { renew: { name, fence, lasts_micros: microsOf(expiresIn) } },
      options,
    );
  }

  /** Gives it up, if it is still held. */
  async release({ name, fence }: Lease, options?: WaitOptions): Promise<void> {
    await operate(this.#session, { release: { name, fence } }, options);
  }
}
