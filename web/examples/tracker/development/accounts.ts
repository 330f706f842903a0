// The development sign-in's accounts. In production, tokens come from `syncline token` or a provider.

import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";

const ACCOUNTS = {
  admin: { name: "Admin", role: "admin", about: "Invites guests, adds projects, deletes issues" },
  member: { name: "Member", role: "member", about: "Works in every project" },
  reviewer: { name: "Reviewer", role: "member", about: "Another member, to work alongside" },
  guest: { name: "Guest", role: "guest", about: "Is invited to one project" },
  newcomer: { name: "Newcomer", role: "guest", about: "Has no invitation yet" },
};

export type Subject = keyof typeof ACCOUNTS;
export type Accounts = Record<Subject, { token: string; about: string }>;

/** Signs a token for each account, with the keys in a file that it makes if there is none. */
export function signAccounts(program: string, keys: string): Accounts {
  const syncline = (...args: string[]) =>
    execFileSync(program, args, { encoding: "utf8", stdio: "pipe" }).trim();
  if (!existsSync(keys)) syncline("keygen", keys);
  const signed = Object.entries(ACCOUNTS).map(([subject, { name, role, about }]) => {
    const claims = ["--claim", `name=${name}`, "--claim", `role=${role}`];
    const token = syncline(
      "token",
      "--keys",
      keys,
      "--subject",
      subject,
      "--ttl",
      "30d",
      ...claims,
    );
    return [subject, { token, about }];
  });
  return Object.fromEntries(signed);
}
