import * as Y from "yjs";
import { waysOf } from "./peer.js";

function docWith(fill: (doc: Y.Doc) => void): Y.Doc {
  const doc = new Y.Doc();
  fill(doc);
  return doc;
}

function applyEach(doc: Y.Doc, updates: Uint8Array[]): void {
  for (const update of updates) Y.applyUpdate(doc, update);
}

export const ways = waysOf<Y.Doc>({
  type: (trace, emit) =>
    docWith((doc) => {
      const text = doc.getText("text");
      doc.on("update", emit);
      for (const patches of trace.transactions) {
        doc.transact(() => {
          for (const [pos, count, inserted] of patches) {
            if (count > 0) text.delete(pos, count);
            if (inserted) text.insert(pos, inserted);
          }
        });
      }
    }),
  readers: [
    (updates) => docWith((doc) => applyEach(doc, updates)),
    (updates) => docWith((doc) => Y.transact(doc, () => applyEach(doc, updates), null, false)),
  ],
  // Through a document, which joins the keystrokes. `mergeUpdates` would only string them together.
  join(groups) {
    const joined: Uint8Array[] = [];
    const doc = docWith((doc) => doc.on("update", (update) => joined.push(update)));
    for (const group of groups) doc.transact(() => applyEach(doc, group));
    return joined;
  },
  formats: [
    { save: Y.encodeStateAsUpdate, load: (bytes) => docWith((doc) => Y.applyUpdate(doc, bytes)) },
    {
      save: Y.encodeStateAsUpdateV2,
      load: (bytes) => docWith((doc) => Y.applyUpdateV2(doc, bytes)),
    },
  ],
  text: (doc) => doc.getText("text").toString(),
  free: (doc) => doc.destroy(),
});
