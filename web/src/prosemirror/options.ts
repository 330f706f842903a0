import type { TextAddress } from "../cells.js";
import { checkOptions, invalid, type SynclineError } from "../errors.js";
import type { Room } from "../room.js";
import type { UndoManager } from "../undo.js";

export interface SharedRichTextOptions {
  /** Shown beside this client's caret. It sets the presence field `user`. */
  user?: { name: string; color?: string };
  /** A history that the app shares with other cells. By default a cell's editors have their own. */
  undoManager?: UndoManager;
  /** Told why an edit or an undo could not be saved. By default it goes to the console. */
  onError?: (error: SynclineError) => void;
}

export function checkTarget(room: Room, text: TextAddress): void {
  if (typeof room?.watchCell !== "function") throw invalid("room must be an open room; await it");
  if (typeof text !== "string" && typeof text?.path !== "string") {
    throw invalid("text must be a cell's key, or { key, path } for a rich text in a document");
  }
}

export function checkSharing(options: SharedRichTextOptions): void {
  checkOptions(options, ["user", "undoManager", "onError"]);
  const { user, undoManager, onError } = options;
  if (user !== undefined) {
    if (typeof user?.name !== "string" || !["string", "undefined"].includes(typeof user.color)) {
      throw invalid("user must be { name, color }, with a string for each; color is optional");
    }
    checkOptions(user, ["name", "color"]);
  }
  if (undoManager !== undefined && typeof undoManager?.endGroup !== "function") {
    throw invalid("undoManager must come from room.undoManager");
  }
  if (onError !== undefined && typeof onError !== "function")
    throw invalid("onError must be a function");
}
