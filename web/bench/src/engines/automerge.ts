import * as Automerge from "@automerge/automerge";
import { waysOf } from "./peer.js";

type Content = { text: string };

export const ways = waysOf<Automerge.Doc<Content>>({
  type(trace, emit) {
    let doc = Automerge.from({ text: "" });
    for (const change of Automerge.getAllChanges(doc)) emit(change);
    for (const patches of trace.transactions) {
      const before = doc;
      doc = Automerge.change(doc, (draft) => {
        for (const [pos, count, text] of patches) {
          Automerge.splice(draft, ["text"], pos, count, text);
        }
      });
      const change = doc === before ? undefined : Automerge.getLastLocalChange(doc);
      if (change) emit(change);
    }
    return doc;
  },
  readers: [(updates) => Automerge.applyChanges(Automerge.init<Content>(), updates)[0]],
  formats: [{ save: Automerge.save, load: (bytes) => Automerge.load<Content>(bytes) }],
  text: (doc) => doc.text,
  free: Automerge.free,
});
