import type { Room } from "syncline";
import type { Attachment } from "../../rules.js";

const REVOKE_MILLISECONDS = 60_000;

/** Saves an attachment as a file. It gets no type, so that no browser runs it as a page of this site. */
export async function download(room: Room, { name, content }: Attachment): Promise<void> {
  const blob = await room.blobs.get(content, { type: "application/octet-stream" });
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), REVOKE_MILLISECONDS);
}
