// One module for a hub and for its clients.

import { Later } from "syncline/rules";

export const mutators = {
  order(tx, item, who) {
    if (tx.get("closed")) throw new Later("the shop is closed", Date.now() + 100);
    const id = (tx.get("last") ?? 0) + 1;
    tx.put("last", id);
    tx.put(`orders/${id}`, `${item} for ${who.subject} of ${who.claims.org}`);
    tx.text("journal").push(`${id}😀`);
    return id;
  },
  guess(tx, _, __, { isPrediction = false }) {
    tx.put("guess", [isPrediction, tx.get("last") ?? 0]);
  },
};

export function validate({ who, now, before }) {
  if (who.claims.slow && !before("go")) throw new Later("not yet", now + 100);
}

export const rights = (claims) => ({ write: claims.org === "acme" ? ["r"] : [] });
