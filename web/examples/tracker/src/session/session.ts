// Who is signed in. The token is kept on the device, so the app opens without a network.

import { decodeJwt } from "jose";
import { type Person, personOf } from "../../rules.js";

const TOKEN = "tracker-token";

export interface Session {
  token: string;
  me: Person;
}

/** Only the hub checks a token. What it claims decides no more here than what the app offers. */
export function sessionOf(token: string): Session | undefined {
  try {
    const claims = decodeJwt(token);
    return claims.sub ? { token, me: personOf({ subject: claims.sub, claims }) } : undefined;
  } catch {
    return undefined;
  }
}

/** A tab stays with its own account, so that two can be tried side by side. A new one takes the latest. */
export function currentSession(): Session | undefined {
  const token = sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN) ?? "";
  sessionStorage.setItem(TOKEN, token);
  return sessionOf(token);
}

export function signIn({ token }: Session): void {
  for (const storage of [sessionStorage, localStorage]) storage.setItem(TOKEN, token);
  location.reload();
}

/** The person's store stays, with any changes that have yet to be sent. */
export function signOut(): void {
  localStorage.removeItem(TOKEN);
  sessionStorage.setItem(TOKEN, "");
  location.reload();
}
