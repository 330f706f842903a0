import { LoroDoc } from "loro-crdt";
import { waysOf } from "./peer.js";

function docWith(fill: (doc: LoroDoc) => void): LoroDoc {
  const doc = new LoroDoc();
  fill(doc);
  return doc;
}

export const ways = waysOf<LoroDoc>({
  type: (trace, emit) =>
    docWith((doc) => {
      const text = doc.getText("text");
      const stop = doc.subscribeLocalUpdates(emit);
      for (const patches of trace.transactions) {
        for (const [pos, count, inserted] of patches) {
          if (count > 0) text.delete(pos, count);
          if (inserted) text.insert(pos, inserted);
        }
        doc.commit();
      }
      stop();
    }),
  readers: [
    (updates) =>
      docWith((doc) => {
        for (const update of updates) doc.import(update);
      }),
    (updates) => docWith((doc) => doc.importBatch(updates)),
  ],
  join(groups) {
    const doc = new LoroDoc();
    return groups.map((group) => {
      const from = doc.oplogVersion();
      doc.importBatch(group);
      return doc.export({ mode: "update", from });
    });
  },
  formats: [
    {
      save: (doc) => doc.export({ mode: "snapshot" }),
      load: (bytes) => LoroDoc.fromSnapshot(bytes),
    },
  ],
  text: (doc) => doc.getText("text").toString(),
  free: (doc) => doc.free(),
});
