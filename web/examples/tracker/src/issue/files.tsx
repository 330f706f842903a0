// Attachments. A cell names each file, whose content is a blob that a device fetches when it wants it.

import { FileText, Paperclip } from "lucide-react";
import { useCallback, useRef } from "react";
import { useQuery } from "syncline/react";
import { type Attachment, keysOf, sizeOf } from "../../rules.js";
import { useLoaded } from "../controls/loading";
import { attempt } from "../controls/toast";
import { Unsent } from "../issues/marks";
import { useProject } from "../project/context";
import { useWorkspace } from "../workspace/context";
import { download } from "./download";
import { Remove } from "./remove";

/** These cannot hold a script, as an SVG can. */
const PICTURES = /^image\/(png|jpeg|gif|webp|avif)$/;

function sizeInWords(bytes: number): string {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 1 << 20 ? `${Math.ceil(bytes / 1024)} kB` : `${(bytes / (1 << 20)).toFixed(1)} MB`;
}

function Thumbnail({ file: { type, content } }: { file: Attachment }) {
  const { room } = useProject();
  const load = useCallback(
    async (signal: AbortSignal) => {
      if (!PICTURES.test(type)) return undefined;
      const url = URL.createObjectURL(await room.blobs.get(content, { type, signal }));
      signal.addEventListener("abort", () => URL.revokeObjectURL(url));
      return url;
    },
    [room, type, content],
  );
  const { value: url } = useLoaded(load);
  return <span className="thumbnail">{url ? <img src={url} alt="" /> : <FileText />}</span>;
}

function FileView({ cell, file }: { cell: string; file: Attachment }) {
  const [{ client }, { room }] = [useWorkspace(), useProject()];
  const open = async () => {
    if (client.status().connected || (await room.blobs.has(file.content)))
      return download(room, file);
    throw new Error(`${file.name} is not on this device, and the hub is out of reach.`);
  };
  return (
    <li className="file">
      <button type="button" onClick={() => attempt(open)}>
        <Thumbnail file={file} />
        <span className="name">{file.name}</span>
        <span className="muted">{sizeInWords(sizeOf(file.content))}</span>
      </button>
      <Unsent prefix={cell} />
      <Remove cell={cell} item={file} name={file.name} />
    </li>
  );
}

export function Files({ issueId }: { issueId: string }) {
  const { room, actions } = useProject();
  const picker = useRef<HTMLInputElement>(null);
  const { rows } = useQuery<Attachment>(room, { keys: `${keysOf(issueId).files}*`, order: "at" });
  const attach = (input: HTMLInputElement) => {
    for (const file of input.files ?? []) attempt(() => actions.attach(issueId, file));
    input.value = "";
  };
  return (
    <ul className="files" aria-label="Files">
      {rows.map(({ key, value }) => (
        <FileView key={key} cell={key} file={value} />
      ))}
      <li>
        <button type="button" className="button" onClick={() => picker.current?.click()}>
          <Paperclip /> Attach files
        </button>
        <input ref={picker} type="file" multiple hidden onChange={({ target }) => attach(target)} />
      </li>
    </ul>
  );
}
